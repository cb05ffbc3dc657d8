// Package rawio reads and writes non-blocking descriptors without telling Go's scheduler of the system calls.
//
// The mounter passes on one small message at a time, and is idle between them. An ordinary call would wake the
// runtime's monitor thread for each message, and one that copies 128 KiB lasts long enough to pass for blocked.
// The threads that then run cost more than the message.
package rawio

import (
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Read waits until there is something to read, and makes one call.
func Read(conn syscall.RawConn, buffer []byte) (int, error) {
	n, err := transfer(conn.Read, unix.SYS_READ, "read", buffer)
	if n == 0 && err == nil && len(buffer) > 0 {
		return 0, io.EOF
	}
	return n, err
}

// Write waits until there is room, and makes one call. A stream may take only a part of the data.
func Write(conn syscall.RawConn, data []byte) (int, error) {
	return transfer(conn.Write, unix.SYS_WRITE, "write", data)
}

func transfer(whenReady func(func(fd uintptr) bool) error, call uintptr, name string, data []byte) (int, error) {
	var n uintptr
	var errno unix.Errno
	err := whenReady(func(fd uintptr) bool {
		for errno = unix.EINTR; errno == unix.EINTR; {
			n, _, errno = unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)))
		}
		return errno != unix.EAGAIN
	})
	switch {
	case err != nil:
		return 0, err
	case errno != 0:
		return 0, os.NewSyscallError(name, errno)
	}
	return int(n), nil
}
