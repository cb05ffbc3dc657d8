package protocol

import (
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"unicode"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"
)

func pair(g Gomega, cleanUp func(func())) (a, b *Conn) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	g.Expect(err).NotTo(HaveOccurred())
	end := func(fd int) *Conn {
		file := os.NewFile(uintptr(fd), "socket")
		socket, err := net.FileConn(file)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(file.Close()).To(Succeed())
		unixSocket, _ := socket.(*net.UnixConn)
		conn := NewConn(unixSocket)
		cleanUp(func() { _ = conn.Close() })
		return conn
	}
	return end(fds[0]), end(fds[1])
}

var _ = ginkgo.Describe("A connection", func() {
	var plugin, mounter *Conn
	ginkgo.BeforeEach(func() { plugin, mounter = pair(Default, ginkgo.GinkgoT().Cleanup) })

	// sendPipe sends a pipe's writing end. The reading end gives EOF once every copy of that is closed.
	sendPipe := func(from *Conn, request Request) *os.File {
		reader, writer, err := os.Pipe()
		Expect(err).NotTo(HaveOccurred())
		ginkgo.DeferCleanup(reader.Close)
		Expect(from.SendRequest(request, writer)).To(Succeed())
		Expect(writer.Close()).To(Succeed())
		return reader
	}

	ginkgo.It("keeps each descriptor with its Mount", func() {
		Expect(plugin.SendRequest(Request{Ask: 1}, nil)).To(Succeed())
		long := Credentials{CA: strings.Repeat("x", 3*readSize)}
		pipes := []*os.File{sendPipe(plugin, Request{Mount: &Mount{Key: "a", Credentials: long}}), sendPipe(plugin, Request{Mount: &Mount{Key: "b"}})}
		request, file, err := mounter.ReadRequest()
		Expect(request, file, err).To(Equal(Request{Version: Version, Ask: 1}))
		for i, key := range []string{"a", "b"} {
			request, file, err := mounter.ReadRequest()
			Expect(err).NotTo(HaveOccurred())
			Expect(file.WriteString(request.Mount.Key)).Error().NotTo(HaveOccurred())
			Expect(file.Close()).To(Succeed())
			Expect(io.ReadAll(pipes[i])).To(BeEquivalentTo(key))
		}
	})

	ginkgo.It("closes a descriptor that a mounter sends, and one that came without a Mount", func() {
		pipe := sendPipe(mounter, Request{})
		Expect(plugin.ReadReport()).Error().NotTo(HaveOccurred())
		Expect(io.ReadAll(pipe)).To(BeEmpty())

		pipe = sendPipe(plugin, Request{Ask: 1})
		_, file, err := mounter.ReadRequest()
		Expect(file, err).To(BeNil())
		Expect(mounter.Close()).To(Succeed())
		Expect(io.ReadAll(pipe)).To(BeEmpty())
	})

	ginkgo.It("keeps large messages from several senders apart", func() {
		var senders sync.WaitGroup
		for range 4 {
			senders.Go(func() {
				_ = plugin.SendRequest(Request{Credentials: &Credentials{CA: strings.Repeat("x", 1<<20)}}, nil)
			})
		}
		for range 4 {
			request, _, err := mounter.ReadRequest()
			Expect(request.Credentials.CA, err).To(HaveLen(1 << 20))
		}
		senders.Wait()
	})

	ginkgo.It("ignores new fields, and refuses another version", func() {
		Expect(mounter.send([]byte(`{"version":1,"later":{},"state":{"phase":"Idle","more":1}}`+"\n"+`{"version":2}`), maxReport, nil)).To(Succeed())
		Expect(plugin.ReadReport()).To(HaveField("State.Phase", Idle))
		Expect(plugin.ReadReport()).Error().To(MatchError(ErrVersion))
	})

	ginkgo.It("makes a report's text printable and short", func() {
		Expect(mounter.send([]byte(`{"version":1,"notice":{"message":"a\u001b[2J\nb\u202e","file":"`+strings.Repeat("é", 5000)+`"}}`), maxReport, nil)).To(Succeed())
		Expect(plugin.ReadReport()).To(HaveField("Notice", Equal(&Notice{Message: "a [2J b ", File: strings.Repeat("é", 248) + "..."})))
	})

	ginkgo.It("gives up on an endless report, and tells the end of the stream", func() {
		go func() { _, _ = mounter.socket.Write(make([]byte, 2*maxReport)) }()
		Expect(plugin.ReadReport()).Error().To(MatchError(ContainSubstring("more than")))
		a, b := pair(Default, ginkgo.GinkgoT().Cleanup)
		Expect(a.Close()).To(Succeed())
		Expect(b.ReadReport()).Error().To(MatchError(io.EOF))
	})
})

// FuzzRead sends any bytes to both readers.
func FuzzRead(f *testing.F) {
	f.Add([]byte(`{"version":1,"state":{"phase":"Exited","exit":{"cause":"a\n","lastLines":["\u0000"]},"uploads":{"pending":-1,"names":["\t"]}}}` + "\n"))
	f.Add([]byte(`{"version":1,"notice":{"kind":"Refused","message":"\ud800"}}` + "\n" + `{"version":1,"mount":{"source":{"fsGroup":0}}}` + "\n{"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		g := NewWithT(t)
		feed := func() *Conn {
			sender, receiver := pair(g, t.Cleanup)
			go func() {
				_, _ = sender.socket.Write(stream)
				_ = sender.Close()
			}()
			return receiver
		}
		for conn := feed(); ; {
			request, file, err := conn.ReadRequest()
			if g.Expect(file).To(BeNil()); err != nil {
				break
			}
			g.Expect(request.Version).To(Equal(Version))
		}
		for conn := feed(); ; {
			report, err := conn.ReadReport()
			if err != nil {
				break
			}
			for _, text := range texts(report) {
				g.Expect(len(text)).To(BeNumerically("<=", maxSentence))
				g.Expect(strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })).To(BeFalse())
			}
		}
	})
}

func texts(report Report) (all []string) {
	if notice := report.Notice; notice != nil {
		all = append(all, string(notice.Kind), notice.Message, notice.File)
	}
	if state := report.State; state != nil {
		all = append(append(all, state.Connection, string(state.Phase)), state.Uploads.Names...)
		if state.Exit != nil {
			all = append(append(all, state.Exit.Cause), state.Exit.LastLines...)
		}
	}
	return all
}
