package relay

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// This file has the few parts of the FUSE protocol, version 7.19, that the relay reads or writes.

type opcode uint32

const (
	opLookup  opcode = 1
	opGetattr opcode = 3
	opSetattr opcode = 4
	opSymlink opcode = 6
	opMknod   opcode = 8
	opMkdir   opcode = 9
	opUnlink  opcode = 10
	opRmdir   opcode = 11
	opRename  opcode = 12
	opLink    opcode = 13
	opOpen    opcode = 14
	opRead    opcode = 15
	opWrite   opcode = 16
	opRelease opcode = 18
	opFsync   opcode = 20
	opFlush   opcode = 25
	opInit    opcode = 26
	opCreate  opcode = 35
)

const (
	// maxMessage is the size of libfuse's own buffer: 128 KiB of data and a page for the headers.
	maxMessage = 132 << 10

	initAtomicTruncate = 1 << 3
	setSize            = 1 << 3
	setTimes           = 1<<4 | 1<<5
	writeFromCache     = 1 << 0
	syncData           = 1 << 0
)

var order = binary.NativeEndian

// request is a message from the kernel: a header of 40 bytes, and the operation's arguments.
type request []byte

func (r request) opcode() opcode { return opcode(order.Uint32(r[4:])) }
func (r request) unique() uint64 { return order.Uint64(r[8:]) }
func (r request) node() uint64   { return order.Uint64(r[16:]) }

func (r request) setUID(uid uint32) { order.PutUint32(r[24:], uid) }
func (r request) setGID(gid uint32) { order.PutUint32(r[28:], gid) }

func (r request) clearInitFlag(flag uint32) { order.PutUint32(r[52:], order.Uint32(r[52:])&^flag) }

// opensToWrite is for an open or a create.
func (r request) opensToWrite() bool { return order.Uint32(r[40:])&unix.O_ACCMODE != unix.O_RDONLY }

// name is for a look-up.
func (r request) name() string { return unix.ByteSliceToString(r[40:]) }

// newName is for a create.
func (r request) newName() string { return unix.ByteSliceToString(r[56:]) }

// handle is for a read, write, flush, fsync or release.
func (r request) handle() uint64 { return order.Uint64(r[40:]) }

// syncsOnlyData is for an fsync.
func (r request) syncsOnlyData() bool { return order.Uint32(r[48:])&syncData != 0 }

// offset and length are for a read or a write.
func (r request) offset() uint64          { return order.Uint64(r[48:]) }
func (r request) setOffset(offset uint64) { order.PutUint64(r[48:], offset) }
func (r request) length() uint64          { return uint64(order.Uint32(r[56:])) }

// appends and fromCache are for a write.
func (r request) appends() bool   { return order.Uint32(r[72:])&unix.O_APPEND != 0 && !r.fromCache() }
func (r request) fromCache() bool { return order.Uint32(r[60:])&writeFromCache != 0 }

// newSize is for a setattr.
func (r request) newSize() (size uint64, resizes bool) {
	return order.Uint64(r[56:]), order.Uint32(r[40:])&setSize != 0
}

// newRequest makes one from root, with arguments of 64 bits each. Two of 32 bits share one, the first in its low half.
func newRequest(op opcode, unique, node uint64, arguments ...uint64) request {
	r := order.AppendUint32(nil, uint32(40+8*len(arguments)))
	r = order.AppendUint32(r, uint32(op))
	for _, field := range append([]uint64{unique, node, 0, 0}, arguments...) {
		r = order.AppendUint64(r, field)
	}
	return r
}

// reply is a message from the engine: a header of 16 bytes, and the result.
type reply []byte

func newReply(unique uint64, errno unix.Errno) reply {
	r := make(reply, 16)
	order.PutUint32(r, 16)
	order.PutUint64(r[8:], unique)
	r.setErrno(errno)
	return r
}

// writtenReply says that a write has taken that many bytes.
func writtenReply(unique, length uint64) reply {
	r := append(newReply(unique, 0), make([]byte, 8)...)
	order.PutUint32(r, uint32(len(r)))
	order.PutUint32(r[16:], uint32(length))
	return r
}

func (r reply) errno() unix.Errno         { return unix.Errno(-order.Uint32(r[4:])) }
func (r reply) setErrno(errno unix.Errno) { order.PutUint32(r[4:], -uint32(errno)) }
func (r reply) unique() uint64            { return order.Uint64(r[8:]) }

func (r reply) openedHandle() uint64  { return order.Uint64(r[16:]) }
func (r reply) written() uint64       { return uint64(order.Uint32(r[16:])) }
func (r reply) attributeSize() uint64 { return order.Uint64(r[40:]) }

func (r reply) created() (node, handle uint64) { return order.Uint64(r[16:]), order.Uint64(r[144:]) }
