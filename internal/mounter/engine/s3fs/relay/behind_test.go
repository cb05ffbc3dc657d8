package relay

import (
	"math"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"
)

const testNode, testHandle = 2, 7

// ends plays the kernel and the engine, to hold a write back or fail it as s3fs cannot be made to.
type ends struct {
	*WithT
	kernel, engine *os.File
}

// withWriteBehind returns once the kernel has the answer to a write that the engine has not answered.
func withWriteBehind(t *testing.T) (ends, request) {
	g := NewWithT(t)
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK, 0)
	g.Expect(err).NotTo(HaveOccurred())
	fuse := os.NewFile(uintptr(pair[1]), "fuse")
	r, engine, err := Start(Config{
		MaxSize: math.MaxUint64, Room: func() uint64 { return math.MaxUint64 }, Tell: func(Trouble) {}, LookingUp: func(string) {},
	}, fuse)
	g.Expect(err).NotTo(HaveOccurred())
	e := ends{g, os.NewFile(uintptr(pair[0]), "kernel"), engine}
	// A read that would wait for ever fails instead.
	g.Expect(e.kernel.SetDeadline(time.Now().Add(time.Minute))).To(Succeed())
	g.Expect(unix.SetsockoptTimeval(int(engine.Fd()), unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 60})).To(Succeed())
	t.Cleanup(func() { r.Close(); _, _, _ = fuse.Close(), e.kernel.Close(), engine.Close() })
	<-r.takeTurn(testNode, func(f *file) { r.addHandle(f, testHandle, true) })

	e.send(e.kernel, append(newRequest(opWrite, 1, testNode, testHandle, 0, leastBehind, 0, 0), make([]byte, leastBehind)...))
	e.Expect(reply(e.receive(e.kernel)).written()).To(BeEquivalentTo(leastBehind))
	return e, e.receive(e.engine)
}

func (e ends) send(to *os.File, message []byte) { e.Expect(to.Write(message)).To(Equal(len(message))) }

func (e ends) receive(from *os.File) []byte {
	buffer := make([]byte, maxMessage)
	n, err := from.Read(buffer)
	e.Expect(err).NotTo(HaveOccurred())
	return buffer[:n]
}

func TestNothingOvertakesAWriteThatWasAnswered(t *testing.T) {
	for _, op := range []opcode{opLookup, opGetattr, opRead, opRename, opFsync, opOpen} {
		e, write := withWriteBehind(t)
		e.send(e.kernel, newRequest(op, 2, testNode, testHandle, 0, 0))
		e.Consistently(func() int {
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(e.engine.Fd()), Events: unix.POLLIN}}, 0)
			return ready
		}, 50*time.Millisecond).Should(BeNumerically("<=", 0), "opcode %d", op)
		e.send(e.engine, writtenReply(write.unique(), leastBehind))
		e.Expect(request(e.receive(e.engine)).opcode()).To(Equal(op))
	}
}

func TestTheHealthProbeWaitsForNoWrite(t *testing.T) {
	const opStatfs opcode = 17
	e, _ := withWriteBehind(t)
	e.send(e.kernel, newRequest(opStatfs, 2, 1))
	e.Expect(request(e.receive(e.engine)).opcode()).To(Equal(opStatfs))
}

func TestAWriteThatFailsAfterItsAnswerFailsTheClose(t *testing.T) {
	for errno, answer := range map[unix.Errno]reply{unix.ENOSPC: newReply(1, unix.ENOSPC), unix.EIO: writtenReply(1, leastBehind/2)} {
		e, _ := withWriteBehind(t)
		e.send(e.kernel, newRequest(opFlush, 2, testNode, testHandle, 0, 0))
		e.send(e.engine, answer)
		mark := request(e.receive(e.engine))
		e.Expect(mark.opcode()).To(Equal(opSetattr), "the mark that keeps the copy from being stored")
		e.send(e.engine, newReply(mark.unique(), 0))
		e.Expect(e.receive(e.kernel)).To(BeEquivalentTo(newReply(2, errno)))
	}
}
