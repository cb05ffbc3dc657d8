// Package mounter is the process in a mount pod. It takes a FUSE descriptor from the node plugin,
// runs an engine on it, and reports on that engine until the plugin releases it.
package mounter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// Config says where a mounter keeps its files, and where it writes.
type Config struct {
	SocketDir  string
	ScratchDir string
	CacheDir   string
	// Environ is the mount pod's own environment.
	Environ   []string
	UserAgent string
	// Output gets the engine's log.
	Output io.Writer
	Log    logr.Logger
	// NodeEnds is closed, along with the request to terminate, when the node shuts down.
	NodeEnds <-chan struct{}
	// AbandonAfter is how long a terminated mounter that has served, and now has neither an engine
	// nor unsent files, still waits to be released.
	AbandonAfter time.Duration
}

func (c Config) forEngine() engine.Config {
	return engine.Config{
		RunDir: filepath.Join(c.ScratchDir, "run"), ScratchDir: c.ScratchDir, CacheDir: c.CacheDir,
		UserAgent: c.UserAgent, Output: c.Output,
	}
}

// mounter is owned by the goroutine of Run.
type mounter struct {
	config   Config
	memory   *memory
	reporter *reporter
	requests chan received
	// current is the latest session, running or not.
	current *session
	last    lastUploads
}

type received struct {
	protocol.Request
	fuse *os.File
	// dropped is why a Mount has no descriptor, if the kernel told.
	dropped error
}

// Run serves the socket until the plugin releases the mounter. The end of ctx is a request to
// terminate, which a mounter ignores while a workload may need it or a file may be unsent.
func Run(ctx context.Context, config Config) error {
	m := &mounter{config: config, reporter: newReporter(), requests: make(chan received)}
	var err error
	if m.memory, err = recall(config.SocketDir); err != nil {
		return err
	}
	listener, err := listen(filepath.Join(config.SocketDir, names.SocketFile))
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer func() {
		stop()
		_ = listener.Close()
		m.current.end()
		m.reporter.close()
	}()
	go m.accept(running, listener)
	config.Log.Info("Waiting for the node plugin")
	return m.serve(ctx)
}

func listen(path string) (*net.UnixListener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the node plugin: %w", err)
	}
	return listener, os.Chmod(path, 0o600)
}

func (m *mounter) serve(ctx context.Context) error {
	terminate := ctx.Done()
	var recheck <-chan time.Time
	var lastNeeded time.Time
	for {
		select {
		case request := <-m.requests:
			if request.Release {
				m.config.Log.Info("Released")
				return nil
			}
			m.handle(request)
			continue
		case <-terminate:
			m.config.Log.Info("Asked to terminate")
			terminate, recheck, lastNeeded = nil, time.Tick(time.Second), time.Now()
		case <-recheck:
		}
		if m.mayShutDown() {
			return errShutdown
		}
		if m.current.running() {
			lastNeeded = time.Now()
		} else if m.abandoned(time.Since(lastNeeded)) {
			return nil
		}
	}
}

// abandoned reports whether a terminated mounter that has been without an engine for so long may exit.
func (m *mounter) abandoned(idle time.Duration) bool {
	if m.memory.hasServed() && idle <= m.config.AbandonAfter {
		return false
	}
	// The pod's disk goes with the pod, so only a release gives files up.
	left, err := leftovers(m.config.forEngine())
	return err == nil && left.Pending == 0
}

func (m *mounter) handle(request received) {
	switch {
	case request.Mount != nil:
		m.mount(*request.Mount, request.fuse, request.dropped)
	case request.Credentials != nil && m.current != nil:
		m.current.updateCredentials(*request.Credentials)
	case request.Size != nil && m.current != nil && m.current.limit != nil:
		m.current.limit.Update(*request.Size)
	case (request.Pause || request.Resume) && m.current != nil:
		m.current.setPaused(request.Pause)
	case request.Ask != 0 && m.current != nil:
		m.current.ask(request.Ask)
	case request.Ask != 0:
		// Files can be left from before the container restarted.
		left, err := leftovers(m.config.forEngine())
		m.reporter.edit(nil, func(state *protocol.State) { state.Uploads = updated(state.Uploads, left, err, request.Ask) })
	}
}

func (m *mounter) mount(mount protocol.Mount, fuse *os.File, dropped error) {
	err := cmp.Or(dropped, errors.New("the node plugin sent no FUSE descriptor"))
	if fuse != nil {
		err = m.memory.claim(mount.Key)
	}
	if err != nil {
		// This request is not ours to serve, so it must not disturb the engine that is.
		_ = fuse.Close()
		m.config.Log.Error(err, "Refused a mount", "key", mount.Key)
		m.reporter.refuse(protocol.State{Connection: mount.Connection, Phase: protocol.Exited, Exit: &protocol.Exit{Cause: err.Error()}})
		return
	}
	m.current = startSession(m, mount, fuse, m.current)
}

func (m *mounter) accept(ctx context.Context, listener *net.UnixListener) {
	for ctx.Err() == nil {
		socket, err := listener.AcceptUnix()
		if err != nil {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		conn := protocol.NewConn(socket)
		m.reporter.attach(conn)
		go m.receive(ctx, conn)
	}
}

func (m *mounter) receive(ctx context.Context, conn *protocol.Conn) {
	defer m.reporter.detach(conn)
	for {
		request, fuse, err := conn.ReadRequest()
		if err != nil && !errors.Is(err, protocol.ErrDescriptorDropped) {
			if !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
				m.config.Log.Info("Dropped the node plugin's connection", "reason", err.Error())
			}
			return
		}
		select {
		case m.requests <- received{Request: request, fuse: fuse, dropped: err}:
		case <-ctx.Done():
			_ = fuse.Close()
			return
		}
	}
}
