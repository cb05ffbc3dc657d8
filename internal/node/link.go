package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// link is the plugin's side of the conversation with one mount pod. A goroutine keeps it connected.
type link struct {
	cancel context.CancelFunc
	// session is nil while the mounter cannot be reached; err and down then say why and since when.
	session *session
	err     error
	down    time.Time
}

// session is one connection to a mounter, from its first report on.
type session struct {
	conn  *protocol.Conn
	state protocol.State
	// outbox keeps requests in order, and keeps a mounter that does not read from blocking the mount.
	outbox chan outgoing
	// credentials are the last that were sent.
	credentials *protocol.Credentials
	released    bool
}

type outgoing struct {
	request protocol.Request
	file    *os.File
}

// session returns the live session with a mount pod, or nil.
func (m *mount) session(pod types.UID) *session {
	if l := m.links[pod]; l != nil {
		return l.session
	}
	return nil
}

// keepLinks keeps a link to the assigned mount pod and to each that is not known to have ended.
func (m *mount) keepLinks(ctx context.Context) {
	wanted := map[types.UID]bool{}
	for uid := range m.Pods {
		wanted[uid] = true
	}
	if pod := m.assignedPod(); pod != nil {
		wanted[pod.UID] = true
	}
	for uid, l := range m.links {
		if !wanted[uid] {
			l.cancel()
			delete(m.links, uid)
		}
	}
	for uid := range wanted {
		if m.links[uid] == nil {
			linkCtx, cancel := context.WithCancel(ctx)
			l := &link{cancel: cancel, down: m.now}
			m.links[uid] = l
			go m.connect(linkCtx, l, uid)
		}
	}
}

func (m *mount) closeLinks() {
	for _, l := range m.links {
		l.cancel()
	}
}

// connect runs apart from the mount's goroutine, and touches l only through post.
func (m *mount) connect(ctx context.Context, l *link, pod types.UID) {
	since, told := time.Now(), ""
	for ctx.Err() == nil {
		conn, err := dialMounter(m.plugin.dirs.pods, pod)
		if err == nil {
			var heard bool
			if heard, err = m.converse(ctx, l, conn); heard {
				since, told = time.Now(), ""
			}
		}
		if ctx.Err() == nil && err.Error() != told {
			told = err.Error()
			m.post(func() {
				if l.session != nil {
					l.down = m.now
				}
				l.session, l.err = nil, err
			})
		}
		// Nothing announces a socket in a directory that is not there yet, and a mount waits on this.
		pause := min(max(time.Since(since)/100, 10*time.Millisecond), time.Second)
		select {
		case <-time.After(max(pause, m.plugin.redials.Reserve().Delay())):
		case <-ctx.Done():
		}
	}
}

// converse reads reports until the connection ends, and reports whether any came.
func (m *mount) converse(ctx context.Context, l *link, conn *protocol.Conn) (heard bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &session{conn: conn, outbox: make(chan outgoing, 16)}
	go s.write(ctx)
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
		heard = true
		m.post(func() {
			if report.State != nil {
				l.session, l.err, s.state = s, nil, *report.State
			}
			if report.Notice != nil {
				m.relay(*report.Notice)
			}
		})
	}
}

// send queues a request, and takes over file. If it cannot be sent the session ends, and the next
// one begins with the mounter's state.
func (s *session) send(request protocol.Request, file *os.File) {
	select {
	case s.outbox <- outgoing{request, file}:
	default:
		_ = file.Close()
		_ = s.conn.Close()
	}
}

func (s *session) write(ctx context.Context) {
	defer func() { _ = s.conn.Close() }()
	stop := context.AfterFunc(ctx, func() { _ = s.conn.Close() })
	defer stop()
	for {
		select {
		case out := <-s.outbox:
			err := s.conn.SendRequest(out.request, out.file)
			_ = out.file.Close()
			if err != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// gone reports whether the pod's socket has been removed, as it is with the pod's volumes.
func (l *link) gone() bool { return l.session == nil && errors.Is(l.err, fs.ErrNotExist) }

// dialMounter connects to the socket in a mount pod's emptyDir. The pod can put anything at that
// name, so no symlink is followed; going through /proc also lifts the limit on the path's length.
func dialMounter(podsDir string, pod types.UID) (*protocol.Conn, error) {
	pods, err := os.Open(podsDir) //nolint:gosec // It is the kubelet's directory.
	if err != nil {
		return nil, err
	}
	defer func() { _ = pods.Close() }()
	path := filepath.Join(string(pod), "volumes/kubernetes.io~empty-dir", names.SocketVolume, names.SocketFile)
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
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d", fd)})
	if err != nil {
		var errno unix.Errno
		if errors.As(err, &errno) {
			err = errno // Without the descriptor's number, so that the same fault reads the same.
		}
		return nil, fmt.Errorf("connecting to the mounter: %w", err)
	}
	return protocol.NewConn(conn), nil
}
