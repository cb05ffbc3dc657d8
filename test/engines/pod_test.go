package engines

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// pod is a mounter, and the node plugin's side of its socket. Its volume has a new bucket.
type pod struct {
	bucket      string
	source      v1alpha1.MountSource
	credentials protocol.Credentials
	takesOver   bool
	// dir is the latest mount.
	dir string
	log *gbytes.Buffer

	root         string
	abandonAfter time.Duration
	conn         *protocol.Conn
	terminate    context.CancelFunc
	ended        chan struct{}
	counter      uint64

	mu       sync.Mutex
	latest   protocol.State
	received []protocol.Notice
	used     protocol.Usage
}

func newPod(engine v1alpha1.Engine, options ...string) *pod {
	GinkgoHelper()
	p := &pod{bucket: store.NewBucket(), root: GinkgoT().TempDir(), log: gbytes.NewBuffer(), abandonAfter: time.Hour}
	p.source = v1alpha1.MountSource{
		Engine: engine, Attributes: map[string]string{"bucketName": p.bucket},
		MountOptions: append([]string{"allow-delete", "allow-overwrite"}, options...),
		S3:           v1alpha1.S3Spec{Endpoint: store.Endpoint, ForcePathStyle: true},
	}
	p.credentials = protocol.Credentials{Description: "Secret test/keys", Keys: &protocol.Keys{ID: store.AccessKey, Secret: store.SecretKey}}
	Expect(os.Chmod(p.root, 0o755)).To(Succeed())
	Expect(os.Mkdir(filepath.Join(p.root, "cache"), 0o700)).To(Succeed())
	p.run()
	DeferCleanup(func() {
		p.release()
		Expect(string(p.log.Contents())).NotTo(ContainSubstring(store.SecretKey))
	})
	return p
}

// run starts the mounter, as a start or restart of its container would.
func (p *pod) run() {
	GinkgoHelper()
	var ctx context.Context
	ctx, p.terminate = context.WithCancel(context.Background())
	ended := make(chan struct{})
	p.ended = ended
	go func() {
		defer GinkgoRecover()
		defer close(ended)
		Expect(mounter.Run(ctx, mounter.Config{
			SocketDir: p.root, ScratchDir: p.root, CacheDir: filepath.Join(p.root, "cache"), UserAgent: "test",
			Environ: []string{"AWS_EC2_METADATA_DISABLED=true"}, Output: io.MultiWriter(GinkgoWriter, p.log), Log: GinkgoLogr,
			AbandonAfter: p.abandonAfter,
		})).To(Succeed())
	}()
	var socket *net.UnixConn
	Eventually(func() (err error) {
		socket, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(p.root, names.SocketFile)})
		return err
	}).WithPolling(time.Millisecond).Should(Succeed())
	p.conn = protocol.NewConn(socket)
	go p.receive(p.conn)
}

func (p *pod) receive(conn *protocol.Conn) {
	for {
		report, err := conn.ReadReport()
		if err != nil {
			return
		}
		p.mu.Lock()
		switch {
		case report.State != nil:
			p.latest = *report.State
		case report.Usage != nil:
			p.used = p.used.Plus(*report.Usage)
		default:
			p.received = append(p.received, *report.Notice)
		}
		p.mu.Unlock()
	}
}

func (p *pod) release() {
	GinkgoHelper()
	_ = p.conn.SendRequest(protocol.Request{Release: true}, nil)
	Eventually(p.ended).Should(BeClosed())
	_ = p.conn.Close()
}

func (p *pod) state() protocol.State {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latest
}

func (p *pod) usage() protocol.Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}

func (p *pod) notices() []protocol.Notice {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.received)
}

// tryMount makes a FUSE connection as the plugin does, and waits for the engine's start to end either way.
func (p *pod) tryMount() protocol.State {
	GinkgoHelper()
	p.counter++
	connection := fmt.Sprint("mount-", p.counter)
	p.dir = filepath.Join(p.root, connection)
	Expect(os.Mkdir(p.dir, 0o755)).To(Succeed())
	var options fuse.Options
	if parsed, err := volume.Parse(p.source); err == nil {
		options = fuse.Options{OpenToAll: parsed.OpenToAll(), RequestSize: parsed.Reading.RequestSize()}
	}
	device, _, err := fuse.Mount(connection, p.dir, options)
	Expect(err).NotTo(HaveOccurred())
	dir := p.dir
	DeferCleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	begun := time.Now()
	Expect(p.conn.SendRequest(protocol.Request{Mount: &protocol.Mount{
		Key: "key", Connection: connection, Source: p.source, Credentials: p.credentials, TakesOver: p.takesOver,
	}}, device)).To(Succeed())
	Expect(device.Close()).To(Succeed())
	Eventually(p.state).WithPolling(2 * time.Millisecond).Should(
		And(HaveField("Connection", connection), Not(HaveField("Phase", protocol.Starting))))
	AddReportEntry("from Mount to "+string(p.state().Phase), time.Since(begun), ReportEntryVisibilityFailureOrVerbose)
	return p.state()
}

func (p *pod) mount() {
	GinkgoHelper()
	state := p.tryMount()
	Expect(state.Phase).To(Equal(protocol.Serving), "%+v", state.Exit)
}

// cause mounts a volume that must fail.
func (p *pod) cause() string {
	GinkgoHelper()
	state := p.tryMount()
	Expect(state.Phase).To(Equal(protocol.Exited))
	Expect(p.statfs()).To(MatchError(unix.ENOTCONN), "a copy of the descriptor is still open")
	return state.Exit.Cause
}

func (p *pod) statfs() error { return unix.Statfs(p.dir, &unix.Statfs_t{}) }

func (p *pod) sendCredentials() {
	GinkgoHelper()
	Expect(p.conn.SendRequest(protocol.Request{Credentials: &p.credentials}, nil)).To(Succeed())
}

func (p *pod) ask() protocol.Uploads {
	GinkgoHelper()
	p.counter++
	Expect(p.conn.SendRequest(protocol.Request{Ask: p.counter}, nil)).To(Succeed())
	Eventually(p.state).WithPolling(2 * time.Millisecond).Should(HaveField("Uploads.Asked", p.counter))
	return p.state().Uploads
}

func (p *pod) progress() uint64 { return p.ask().Progress }

// shell prepares a script that starts in the mount. Files are used by other processes only,
// since this one has to stay free to serve the engine.
func (p *pod) shell(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", `cd "$0"; `+script, p.dir)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	return cmd
}

func (p *pod) try(script string) (string, error) {
	out, err := p.shell(script).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

func (p *pod) sh(script string) string {
	GinkgoHelper()
	out, err := p.try(script)
	Expect(err).NotTo(HaveOccurred())
	return out
}

func (p *pod) object(key string) func() ([]byte, error) {
	return func() ([]byte, error) { return store.Get(p.bucket, key) }
}

func (p *pod) signal(signal unix.Signal) {
	GinkgoHelper()
	pid, _ := strconv.Atoi(p.enginePid())
	Expect(unix.Kill(pid, signal)).To(Succeed())
}

// enginePid finds this pod's engine: the child of this process that works in the pod's directory.
func (p *pod) enginePid() string {
	GinkgoHelper()
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for _, child := range strings.Fields(string(children)) {
			if cwd, _ := os.Readlink("/proc/" + child + "/cwd"); cwd == filepath.Join(p.root, "run") {
				return child
			}
		}
	}
	Fail("no engine is running")
	return ""
}

func notice(kind protocol.NoticeKind, text string) OmegaMatcher {
	return ContainElement(And(HaveField("Kind", kind), HaveField("Message", ContainSubstring(text))))
}
