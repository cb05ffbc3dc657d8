package relay

import (
	"cmp"
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// port is a non-blocking descriptor that moves one whole message in each call.
//
// It does not tell Go's scheduler of its system calls. One that copies 128 KiB lasts long enough to pass
// for blocked, and the threads that the scheduler would then wake cost more than the copy.
type port struct {
	io.Closer
	conn syscall.RawConn
}

func newPort(fd int, name string) port {
	file := os.NewFile(uintptr(fd), name)
	conn, _ := file.SyscallConn() // It fails only for an invalid descriptor.
	return port{file, conn}
}

func (p port) read(buffer []byte) (int, error) { return transfer(p.conn.Read, unix.SYS_READ, buffer) }

func (p port) write(message []byte) error {
	_, err := transfer(p.conn.Write, unix.SYS_WRITE, message)
	return err
}

func transfer(whenReady func(func(fd uintptr) bool) error, call uintptr, data []byte) (int, error) {
	var n uintptr
	var errno unix.Errno
	err := whenReady(func(fd uintptr) bool {
		for errno = unix.EINTR; errno == unix.EINTR; {
			n, _, errno = unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)))
		}
		return errno != unix.EAGAIN
	})
	switch {
	case errno != 0:
		return 0, cmp.Or(err, error(errno))
	case n == 0:
		return 0, cmp.Or(err, io.EOF)
	}
	return int(n), nil
}
