package rawio

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
)

// Buffer holds the most that one system call moves. splice(2) would save the copy, but its pipes
// count against a quota that the mount pod shares with every process of its uid on the node.
type Buffer [256 << 10]byte

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// TakeBuffer lends a buffer.
func TakeBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Return gives it back.
func (b *Buffer) Return() { buffers.Put(b) }

// Conn is a TCP connection whose Read and Write are this package's.
type Conn struct {
	*net.TCPConn
	raw syscall.RawConn
}

// NewConn takes over an open connection.
func NewConn(conn *net.TCPConn) Conn {
	raw, _ := conn.SyscallConn() // It fails only for a connection that was never open.
	return Conn{conn, raw}
}

// Read implements net.Conn.
func (c Conn) Read(buffer []byte) (int, error) {
	n, err := Read(c.raw, buffer)
	return n, c.describe("read", err)
}

// Write implements net.Conn.
func (c Conn) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		var n int
		n, err = Write(c.raw, data[written:])
		written += n
	}
	return written, c.describe("write", err)
}

// ReadFrom implements io.ReaderFrom. An HTTP client sends a request's body with it.
func (c Conn) ReadFrom(from io.Reader) (int64, error) {
	buffer := TakeBuffer()
	defer buffer.Return()
	return io.CopyBuffer(struct{ io.Writer }{c}, from, buffer[:])
}

// describe gives an error the form that it has in package net, by which HTTP clients decide on a retry.
func (c Conn) describe(operation string, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	if waiting, ok := errors.AsType[*net.OpError](err); ok {
		err = waiting.Err
	}
	return &net.OpError{Op: operation, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

// Listener accepts connections as Conns.
type Listener struct{ *net.TCPListener }

// ListenOnLoopback listens on a free port.
func ListenOnLoopback() (Listener, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	return Listener{listener}, err
}

// Accept implements net.Listener.
func (l Listener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return NewConn(conn), nil
}
