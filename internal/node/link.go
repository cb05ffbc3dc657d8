package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/lifecycle"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// emptyDirs is where the kubelet keeps a pod's emptyDir volumes, under that pod's directory.
const emptyDirs = "volumes/kubernetes.io~empty-dir"

// links is the lifecycle.Mounters of one mount. A goroutine for each mount pod keeps it connected.
type links struct {
	ctx    context.Context //nolint:containedctx // It is the mount's lifetime.
	plugin *Plugin
	post   func(lifecycle.Event)
	// volume returns the label of the mount's volume, which is known before any pod is followed.
	volume func() string
	// followed ends each goroutine.
	followed map[types.UID]context.CancelFunc
	// These limit the events that a mount pod can cause. Lost files have their own, so that
	// routine notices cannot crowd them out.
	notices, losses *rate.Limiter

	lock     sync.Mutex
	last     lifecycle.Session
	sessions map[lifecycle.Session]*session
}

// session is one connection to a mounter.
type session struct {
	conn *protocol.Conn
	// outbox keeps requests in order, and keeps a mounter that does not read from blocking the mount.
	outbox chan outgoing
}

type outgoing struct {
	request protocol.Request
	file    *os.File
}

func newLinks(ctx context.Context, plugin *Plugin, post func(lifecycle.Event), volume func() string) *links {
	return &links{
		ctx: ctx, plugin: plugin, post: post, volume: volume, followed: map[types.UID]context.CancelFunc{}, sessions: map[lifecycle.Session]*session{},
		notices: rate.NewLimiter(rate.Every(10*time.Second), 20), losses: rate.NewLimiter(rate.Every(3*time.Second), 20),
	}
}

func (l *links) Follow(pods []types.UID) {
	for pod, cancel := range l.followed {
		if !slices.Contains(pods, pod) {
			cancel()
			delete(l.followed, pod)
		}
	}
	for _, pod := range pods {
		if l.followed[pod] == nil {
			var ctx context.Context
			ctx, l.followed[pod] = context.WithCancel(l.ctx)
			go l.connect(ctx, pod)
		}
	}
}

func (l *links) Send(id lifecycle.Session, request protocol.Request, file *os.File) {
	l.lock.Lock()
	defer l.lock.Unlock()
	if s := l.sessions[id]; s != nil {
		select {
		case s.outbox <- outgoing{request, file}:
			return
		default:
			_ = s.conn.Close()
		}
	}
	_ = file.Close()
}

func (l *links) connect(ctx context.Context, pod types.UID) {
	since, told := time.Now(), ""
	for ctx.Err() == nil {
		conn, err := dialMounter(l.plugin.dirs.pods, pod)
		if err == nil {
			var heard bool
			if heard, err = l.converse(ctx, pod, conn); heard {
				since, told = time.Now(), ""
			}
		} else if diskGone(l.plugin.dirs.pods, pod) {
			err = lifecycle.ErrPodGone
		}
		if ctx.Err() == nil && err.Error() != told {
			told = err.Error()
			l.post(lifecycle.Unlinked{Pod: pod, Err: err})
		}
		// Poll, as a directory that does not exist yet cannot be watched. Poll fast at first, since a mount is waiting.
		pause := min(max(time.Since(since)/100, 10*time.Millisecond), time.Second)
		select {
		case <-time.After(max(pause, l.plugin.redials.Reserve().Delay())):
		case <-ctx.Done():
		}
	}
}

// diskGone reports whether a mount pod's disk is known to be absent. Its socket is no guide: that
// is in memory, and so is missing after a reboot.
func diskGone(podsDir string, pod types.UID) bool {
	_, err := os.Lstat(filepath.Join(podsDir, string(pod), emptyDirs, names.ScratchVolume))
	return errors.Is(err, fs.ErrNotExist)
}

// converse reads reports until the connection ends, and reports whether a state came.
func (l *links) converse(ctx context.Context, pod types.UID, conn *protocol.Conn) (heard bool, err error) {
	id, closeSession := l.open(conn)
	defer closeSession()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	volume, metrics := l.volume(), l.plugin.metrics.volumes
	defer metrics.hold(volume)()
	// A mount pod is not trusted, and must not be able to flood the plugin.
	limiter := rate.NewLimiter(200, 200)
	for {
		report, err := conn.ReadReport()
		if err == nil {
			err = limiter.Wait(ctx)
		}
		if err != nil {
			return heard, err
		}
		if report.State != nil {
			heard = true
			l.post(lifecycle.Reported{Pod: pod, Session: id, State: *report.State})
		}
		if report.Usage != nil {
			metrics.add(volume, *report.Usage)
		}
		if report.Notice != nil && l.limiterFor(report.Notice.Kind).Allow() {
			l.post(lifecycle.Noticed(*report.Notice))
		}
	}
}

func (l *links) limiterFor(kind protocol.NoticeKind) *rate.Limiter {
	if kind == protocol.UploadFailed {
		return l.losses
	}
	return l.notices
}

// open starts a session. It returns the function that ends it.
func (l *links) open(conn *protocol.Conn) (lifecycle.Session, func()) {
	s := &session{conn: conn, outbox: make(chan outgoing, 16)}
	go func() {
		// Each descriptor is closed, sent or not, or its connection would wait for an engine for ever.
		for out := range s.outbox {
			if conn.SendRequest(out.request, out.file) != nil {
				_ = conn.Close()
			}
			_ = out.file.Close()
		}
	}()
	l.lock.Lock()
	defer l.lock.Unlock()
	l.last++
	id := l.last
	l.sessions[id] = s
	return id, func() {
		l.lock.Lock()
		defer l.lock.Unlock()
		delete(l.sessions, id)
		close(s.outbox)
		_ = conn.Close()
	}
}

// dialMounter connects to the socket in a mount pod's emptyDir. The pod can put anything at that
// name, so no symlink is followed; going through /proc also lifts the limit on the path's length.
func dialMounter(podsDir string, pod types.UID) (*protocol.Conn, error) {
	pods, err := os.Open(podsDir) //nolint:gosec // It is the kubelet's directory.
	if err != nil {
		return nil, err
	}
	defer func() { _ = pods.Close() }()
	path := filepath.Join(string(pod), emptyDirs, names.SocketVolume, names.SocketFile)
	fd, err := unix.Openat2(int(pods.Fd()), path, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if errors.Is(err, unix.ENOSYS) {
		// Before Linux 5.6. The last component is the only one that the pod can change, and
		// connecting to a symlink that is open this way fails.
		fd, err = unix.Openat(int(pods.Fd()), path, unix.O_PATH|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the mounter's socket: %w", err)
	}
	defer func() { _ = unix.Close(fd) }()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: handover.FDPath(fd)})
	if err != nil {
		var errno unix.Errno
		if errors.As(err, &errno) {
			err = errno // Without the descriptor's number, so that the same fault reads the same.
		}
		return nil, fmt.Errorf("connecting to the mounter: %w", err)
	}
	return protocol.NewConn(conn), nil
}
