package mounter

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// These specs need no root, so a pipe stands in for the FUSE descriptor and no engine gets to
// start. Those in test/engines have real ones.
var _ = Describe("A mounter", func() {
	var (
		config    Config
		conn      *protocol.Conn
		terminate context.CancelFunc
		ended     chan error
	)
	connect := func() {
		Eventually(func() error {
			socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(config.SocketDir, names.SocketFile)})
			conn = protocol.NewConn(socket)
			return err
		}).Should(Succeed())
		DeferCleanup(func(conn *protocol.Conn) { _ = conn.Close() }, conn)
	}
	next := func() protocol.State {
		GinkgoHelper()
		for {
			report, err := conn.ReadReport()
			Expect(err).NotTo(HaveOccurred())
			if report.State.Phase != protocol.Starting {
				return *report.State
			}
		}
	}
	start := func() {
		var ctx context.Context
		ctx, terminate = context.WithCancel(context.Background())
		ended = make(chan error, 1)
		go func(config Config, ended chan<- error) { ended <- Run(ctx, config) }(config, ended)
		DeferCleanup(terminate)
		connect()
		Expect(next().Phase).To(Equal(protocol.Idle))
	}
	release := func() {
		Expect(conn.SendRequest(protocol.Request{Release: true}, nil)).To(Succeed())
		Eventually(ended).Should(Receive(Succeed()))
	}
	mount := func(key string) protocol.State {
		GinkgoHelper()
		reader, writer, err := os.Pipe()
		Expect(err).NotTo(HaveOccurred())
		Expect(conn.SendRequest(protocol.Request{Mount: &protocol.Mount{
			Key: key, Connection: "for-" + key, Credentials: protocol.Credentials{NodeRole: true},
			Source: v1alpha1.MountSource{Attributes: map[string]string{"bucketName": "bucket"}},
		}}, writer)).To(Succeed())
		Expect(writer.Close()).To(Succeed())
		state := next()
		Expect(io.ReadAll(reader)).To(BeEmpty())
		Expect(reader.Close()).To(Succeed())
		Expect(state).To(And(HaveField("Phase", protocol.Exited), HaveField("Connection", "for-"+key)))
		return state
	}

	BeforeEach(func() {
		dir := GinkgoT().TempDir()
		config = Config{SocketDir: dir, ScratchDir: dir, Environ: []string{"AWS_EC2_METADATA_DISABLED=true"}, Output: GinkgoWriter, Log: GinkgoLogr, AbandonAfter: time.Hour}
	})

	It("tells each new connection its state, and answers an Ask in any phase", func() {
		start()
		Expect(conn.SendRequest(protocol.Request{Ask: 1}, nil)).To(Succeed())
		Expect(next().Uploads.Asked).To(BeEquivalentTo(1))
		failed := mount("a")
		Expect(failed.Exit.Cause).To(HavePrefix("no credentials are configured"))
		old := conn
		connect()
		Expect(next()).To(Equal(failed))
		Expect(old.ReadReport()).Error().To(MatchError(io.EOF))
		Expect(conn.SendRequest(protocol.Request{Ask: 2}, nil)).To(Succeed())
		Expect(next()).To(And(HaveField("Phase", protocol.Exited), HaveField("Uploads.Asked", uint64(2))))
		release()
	})

	It("never serves a second key, even after a restart", func() {
		start()
		mount("a")
		release()
		start()
		Expect(mount("b").Exit.Cause).To(ContainSubstring("belongs to mount a"))
		Expect(mount("a").Exit.Cause).NotTo(ContainSubstring("belongs"))
		release()
	})

	It("says that the kernel dropped a descriptor, and takes the next", func() {
		start()
		// At the limit of open files the kernel drops a descriptor as it does for SELinux.
		var limit syscall.Rlimit
		Expect(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)).To(Succeed())
		DeferCleanup(syscall.Setrlimit, syscall.RLIMIT_NOFILE, &limit)
		Expect(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max})).To(Succeed())
		Expect(conn.SendRequest(protocol.Request{Mount: &protocol.Mount{Key: "a", Connection: "dropped"}}, os.Stdin)).To(Succeed())
		Expect(next()).To(And(HaveField("Connection", "dropped"), HaveField("Exit.Cause", protocol.ErrDescriptorDropped.Error())))

		Expect(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)).To(Succeed())
		Expect(mount("a").Exit.Cause).To(HavePrefix("no credentials are configured"))
		release()
	})

	It("fails at its node's shutdown, so as to be started again, but only once the plugin has gone", func() {
		Expect(os.WriteFile(filepath.Join(config.SocketDir, "served"), nil, 0o600)).To(Succeed())
		nodeEnds := make(chan struct{})
		config.NodeEnds = nodeEnds
		start()
		close(nodeEnds)
		terminate()
		Consistently(ended, 300*time.Millisecond).ShouldNot(Receive())
		Expect(conn.Close()).To(Succeed())
		Eventually(ended, 10*time.Second).Should(Receive(MatchError(errShutdown)))
	})

	It("terminates at once if it has never served", func() {
		start()
		mount("a")
		terminate()
		Eventually(ended).Should(Receive(Succeed()))
	})

	It("waits for its release once it has served, though not for ever without an engine", func() {
		Expect(os.WriteFile(filepath.Join(config.SocketDir, "served"), nil, 0o600)).To(Succeed())
		start()
		terminate()
		Consistently(ended, 300*time.Millisecond).ShouldNot(Receive())
		release()
		config.AbandonAfter = time.Millisecond
		start()
		terminate()
		Eventually(ended).Should(Receive(Succeed()))
	})

	DescribeTable("outlives a request to terminate until rclone's files are known to be sent", func(leave func(record string) error, want protocol.Verdict) {
		record := filepath.Join(config.ScratchDir, "rclone", "vfsMeta", "store", "file")
		Expect(os.MkdirAll(filepath.Dir(record), 0o700)).To(Succeed())
		Expect(leave(record)).To(Succeed())
		config.AbandonAfter = time.Millisecond
		start()
		terminate()
		Consistently(ended, 1200*time.Millisecond).ShouldNot(Receive())
		Expect(conn.SendRequest(protocol.Request{Ask: 1}, nil)).To(Succeed())
		uploads := next().Uploads
		Expect(uploads.Verdict()).To(Equal(want))
		Expect(uploads.Pending).To(Equal(1), "an older plugin reads only this")
		release()

		start()
		terminate()
		Expect(os.Remove(record)).To(Succeed())
		Eventually(ended).Should(Receive(Succeed()))
	},
		Entry("one is unsent", func(record string) error { return os.WriteFile(record, []byte(`{"Dirty": true}`), 0o600) }, protocol.UploadsPending),
		Entry("a record cannot be read", func(record string) error { return os.Symlink(record, record) }, protocol.UploadsUnknown),
	)

	It("has a driver for each engine, which finds leftovers if the engine queues writes", func() {
		for _, traits := range volume.Engines() {
			Expect(drivers[traits.Name].New).NotTo(BeNil())
			Expect(drivers[traits.Name].Leftovers != nil).To(Equal(traits.QueuesWrites))
		}
	})
})

var _ = Describe("Notices", func() {
	It("are limited, and a flood of refusals does not hide a lost upload", func() {
		r := newReporter()
		for i := range 100 {
			r.notify(protocol.Notice{Kind: protocol.Refused, Message: "the same", File: fmt.Sprint(i)})
		}
		Expect(r.queue).To(HaveLen(1))
		for i := range 100 {
			r.notify(protocol.Notice{Kind: protocol.Refused, Message: fmt.Sprint(i)})
		}
		r.notify(protocol.Notice{Kind: protocol.UploadFailed})
		Expect(r.queue).To(And(HaveLen(maxNotices), ContainElement(HaveField("Notice.Kind", protocol.UploadFailed))))
	})

	It("name each lost file, and past their limit say that there are more", func() {
		r := newReporter()
		for i := range 100 {
			r.notify(protocol.Notice{Kind: protocol.UploadFailed, Message: "the same", File: fmt.Sprint(i)})
		}
		Expect(r.queue).To(ContainElements(HaveField("Notice.File", "1"), HaveField("Notice.File", "2"), HaveField("Notice.Message", HavePrefix("more files"))))
	})
})
