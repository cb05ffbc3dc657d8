package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A message is one line of JSON on a stream socket. A descriptor travels with the first byte of its Mount.
const (
	// maxRequest leaves room for a large CA bundle.
	maxRequest  = 4 << 20
	maxReport   = 256 << 10
	sendTimeout = 5 * time.Second
	readSize    = 4096
	maxFiles    = 2
)

// ErrVersion means that the peer speaks another version of the protocol.
var ErrVersion = errors.New("unsupported protocol version")

// ErrDescriptorDropped means that the kernel did not deliver a Mount's descriptor.
var ErrDescriptorDropped = errors.New("the kernel dropped the FUSE descriptor on its way to the mount pod, most likely because SELinux denied it; " +
	`run "ausearch -m avc" on the node, and check that the node plugin's pod has the node's /dev/fuse as a hostPath volume`)

// Conn is either end of a connection. Any number of goroutines can send, and one can read.
// After any error but ErrDescriptorDropped it is of no further use.
type Conn struct {
	socket  *net.UnixConn
	sending sync.Mutex
	unread  []byte

	fileMu sync.Mutex
	// files are descriptors whose Mounts have not been read yet. One read can end a Mount and start the next.
	// A nil stands for one that the kernel dropped.
	files  []*os.File
	closed bool
}

// NewConn takes over a stream socket.
func NewConn(socket *net.UnixConn) *Conn { return &Conn{socket: socket} }

// Close ends the connection, and interrupts a read.
func (c *Conn) Close() error {
	c.fileMu.Lock()
	defer c.fileMu.Unlock()
	c.closed = true
	for _, file := range c.files {
		_ = file.Close()
	}
	c.files = nil
	return c.socket.Close()
}

// SendRequest sends a request, and with a Mount its descriptor. The caller still has to close file.
func (c *Conn) SendRequest(request Request, file *os.File) error {
	request.Version = Version
	line, err := json.Marshal(request)
	if err != nil {
		return err
	}
	if file == nil {
		return c.send(line, maxRequest, nil)
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) { sendErr = c.send(line, maxRequest, unix.UnixRights(int(fd))) })
	return errors.Join(err, sendErr)
}

// SendReport sends a report, with its text cut to what the reader keeps.
func (c *Conn) SendReport(report Report) error {
	report = report.sanitized()
	report.Version = Version
	line, err := json.Marshal(report)
	if err != nil {
		return err
	}
	return c.send(line, maxReport, nil)
}

func (c *Conn) send(line []byte, limit int, rights []byte) error {
	if len(line) > limit {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", len(line), limit)
	}
	line = append(line, '\n')
	c.sending.Lock()
	defer c.sending.Unlock()
	if err := c.socket.SetWriteDeadline(time.Now().Add(sendTimeout)); err != nil {
		return err
	}
	n, _, err := c.socket.WriteMsgUnix(line, rights, nil)
	if err == nil && n < len(line) {
		_, err = c.socket.Write(line[n:])
	}
	if err != nil {
		// Half a line may be out. What the peer has already sent can still be read.
		_ = c.socket.CloseWrite()
	}
	return err
}

// ReadRequest waits for a request. The file is the descriptor sent with a Mount, and otherwise nil.
// With ErrDescriptorDropped it still returns the request.
func (c *Conn) ReadRequest() (Request, *os.File, error) {
	line, err := c.readLine(maxRequest, true)
	if err != nil {
		return Request{}, nil, err
	}
	var request Request
	err = json.Unmarshal(line, &request)
	if err := checked(err, request.Version); err != nil {
		return Request{}, nil, err
	}
	c.fileMu.Lock()
	defer c.fileMu.Unlock()
	if request.Mount == nil || len(c.files) == 0 {
		return request, nil, nil
	}
	file := c.files[0]
	if c.files = c.files[1:]; file == nil {
		return request, nil, ErrDescriptorDropped
	}
	return request, file, nil
}

// ReadReport waits for a report. A mounter is not trusted, so all its text is made printable and short.
func (c *Conn) ReadReport() (Report, error) {
	line, err := c.readLine(maxReport, false)
	if err != nil {
		return Report{}, err
	}
	var report Report
	err = json.Unmarshal(line, &report)
	if err := checked(err, report.Version); err != nil {
		return Report{}, err
	}
	return report.sanitized(), nil
}

// checked leaves out the decoder's own words, which can quote the message.
func checked(decodeErr error, version int) error {
	switch {
	case decodeErr != nil:
		return errors.New("the peer sent a malformed message")
	case version != Version:
		return fmt.Errorf("%w: the peer speaks %d, and this program %d", ErrVersion, version, Version)
	}
	return nil
}

func (c *Conn) readLine(limit int, keepFile bool) ([]byte, error) {
	for searched := 0; ; {
		if i := bytes.IndexByte(c.unread[searched:], '\n'); i >= 0 && searched+i <= limit {
			line := c.unread[:searched+i]
			c.unread = bytes.Clone(c.unread[searched+i+1:])
			return line, nil
		}
		if searched = len(c.unread); searched > limit {
			return nil, fmt.Errorf("the peer sent a message of more than %d bytes", limit)
		}
		if err := c.fill(keepFile); err != nil {
			return nil, err
		}
	}
}

// fill reads once. Without room for control messages, the kernel closes any descriptor that was sent.
func (c *Conn) fill(keepFile bool) error {
	var control []byte
	if keepFile {
		control = make([]byte, unix.CmsgSpace(4))
	}
	data := make([]byte, readSize)
	n, controlLen, flags, _, err := c.socket.ReadMsgUnix(data, control)
	if controlLen > 0 {
		c.keep(descriptors(control[:controlLen])...)
	} else if keepFile && flags&unix.MSG_CTRUNC != 0 {
		c.keep(nil)
	}
	if errors.Is(err, io.EOF) || err == nil && n == 0 {
		return io.EOF
	}
	if err != nil {
		return err
	}
	c.unread = append(c.unread, data[:n]...)
	return nil
}

func descriptors(control []byte) (files []*os.File) {
	messages, _ := unix.ParseSocketControlMessage(control)
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "/dev/fuse"))
		}
	}
	return files
}

func (c *Conn) keep(files ...*os.File) {
	c.fileMu.Lock()
	defer c.fileMu.Unlock()
	for _, file := range files {
		if c.closed || len(c.files) == maxFiles {
			_ = file.Close()
			continue
		}
		c.files = append(c.files, file)
	}
}
