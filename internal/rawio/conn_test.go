package rawio

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func connected(t *testing.T) (near, far Conn) {
	g := NewWithT(t)
	listener, err := ListenOnLoopback()
	g.Expect(err).NotTo(HaveOccurred())
	defer func() { _ = listener.Close() }()
	dialed, err := net.Dial("tcp", listener.Addr().String())
	g.Expect(err).NotTo(HaveOccurred())
	accepted, err := listener.Accept()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { _, _ = dialed.Close(), accepted.Close() })
	return NewConn(dialed.(*net.TCPConn)), accepted.(Conn)
}

func TestAWriteLargerThanTheSocketsBuffersArrivesWhole(t *testing.T) {
	g := NewWithT(t)
	near, far := connected(t)
	sent := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	written := make(chan int, 1)
	go func() {
		n, _ := near.Write(sent)
		written <- n
		_ = near.CloseWrite()
	}()
	g.Expect(far.Read(nil)).To(BeZero(), "an empty read is not the end")
	got, err := io.ReadAll(far)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(bytes.Equal(got, sent)).To(BeTrue())
	g.Expect(<-written).To(Equal(len(sent)))
}

func TestErrorsAreThoseOfAnOrdinaryConnection(t *testing.T) {
	for name, fault := range map[string]struct {
		cause func(near, far Conn) error
		is    error
	}{
		"deadline": {func(near, _ Conn) error { return near.SetDeadline(time.Unix(1, 0)) }, os.ErrDeadlineExceeded},
		"closed":   {func(near, _ Conn) error { return near.Close() }, net.ErrClosed},
		"reset":    {func(_, far Conn) error { _ = far.SetLinger(0); return far.Close() }, syscall.ECONNRESET},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			near, far := connected(t)
			g.Expect(fault.cause(near, far)).To(Succeed())
			_, err := near.Read(make([]byte, 1))
			g.Expect(err).To(And(MatchError(fault.is), HaveField("Op", "read"), HaveField("Timeout()", name == "deadline")))

			_, ours := near.Write([]byte("x"))
			_, ordinary := near.TCPConn.Write([]byte("x"))
			g.Expect(ours).To(MatchError(ordinary.Error()))
		})
	}
}
