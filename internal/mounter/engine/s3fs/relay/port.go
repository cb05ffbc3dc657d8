package relay

import (
	"io"
	"os"
	"syscall"

	"github.com/mountpoint-operator/mountpoint-operator/internal/rawio"
)

// port is a non-blocking descriptor that moves one whole message in each call.
type port struct {
	io.Closer
	conn syscall.RawConn
}

func newPort(fd int, name string) port {
	file := os.NewFile(uintptr(fd), name)
	conn, _ := file.SyscallConn() // It fails only for an invalid descriptor.
	return port{file, conn}
}

func (p port) read(buffer []byte) (int, error) { return rawio.Read(p.conn, buffer) }

func (p port) write(message []byte) error {
	_, err := rawio.Write(p.conn, message)
	return err
}
