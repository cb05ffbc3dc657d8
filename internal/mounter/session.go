package mounter

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/guard"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/sizelimit"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store/access"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const askTimeout = 10 * time.Second

// session is one Mount: an engine on one FUSE connection, and the servers that it needs.
type session struct {
	config   Config
	reporter *reporter
	memory   *memory
	mount    protocol.Mount
	// volume is nil if the Mount's source is invalid.
	volume  *volume.Volume
	network *access.Network
	signIn  *signIn
	// limit is nil without enforceSize, and size unless the store guard applies it.
	limit *sizelimit.Limit
	size  *guard.Size

	cancel context.CancelFunc
	// done is closed once the engine is gone.
	done   chan struct{}
	engine atomic.Pointer[engine.Engine]
	// asked is the latest unanswered Ask, and asking is held while one is being answered.
	asked  atomic.Uint64
	asking chan struct{}
	pause  pause
	// closers are run when the engine is gone.
	closers []func() error
}

// startSession ends the previous session first, since the two would share a cache.
func startSession(m *mounter, mount protocol.Mount, fuse *os.File, previous *session) *session {
	ctx, cancel := context.WithCancel(context.Background())
	s := &session{
		config: m.config, reporter: m.reporter, memory: m.memory, mount: mount,
		cancel: cancel, done: make(chan struct{}), asking: make(chan struct{}, 1),
	}
	var invalid error
	s.volume, invalid = volume.Parse(mount.Source)
	s.network = access.NewNetwork(access.NewSettings(m.config.Environ, mount.Credentials.Env, s.volume))
	s.signIn = newSignIn(s.network, m.reporter.notify)
	s.signIn.update(mount.Credentials)
	m.reporter.begin(s, mount.Connection)
	s.limit = s.newLimit()
	m.config.Log.Info("Mounting", "volume", mount.Source.VolumeName, "connection", mount.Connection, "identity", mount.Credentials.Description)
	go func() {
		defer close(s.done)
		defer cancel()
		previous.end()
		exit := protocol.Exit{}
		if invalid != nil {
			exit.Cause = invalid.Error()
		} else {
			exit = s.run(ctx, fuse)
		}
		_ = fuse.Close()
		s.finish(exit)
	}()
	return s
}

// run returns once no engine is running.
func (s *session) run(ctx context.Context, fuse *os.File) protocol.Exit {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	probe := newProbe(s)
	running, failure := s.start(ctx, probe, fuse)
	if failure != nil {
		return *failure
	}
	if err := s.memory.recordServing(); err != nil {
		s.config.Log.Error(err, "Could not record that the mount is served")
	}
	s.engine.Store(running)
	s.reporter.edit(s, func(state *protocol.State) { state.Phase = protocol.Serving })
	s.config.Log.Info("Serving", "connection", s.mount.Connection)
	go s.checkPrefix(ctx, probe)
	go s.checkVersion(ctx, running)
	select {
	case <-ctx.Done():
		running.Kill()
	case <-running.Done():
	}
	s.engine.Store(nil)
	return running.Exit()
}

func (s *session) finish(exit protocol.Exit) {
	exit.Cause, exit.Fix = s.signIn.redact(exit.Cause), s.signIn.redact(exit.Fix)
	left, err := leftovers(s.engineConfig())
	s.reporter.edit(s, func(state *protocol.State) {
		state.Phase, state.Exit = protocol.Exited, &exit
		state.Paused = false
		state.Uploads = updated(state.Uploads, left, err, state.Uploads.Asked)
	})
	s.config.Log.Info("The engine is not running", "connection", s.mount.Connection, "cause", exit.Cause)
	for _, closeOne := range s.closers {
		_ = closeOne()
	}
	s.signIn.close()
	s.network.Close()
}

// end kills the engine and waits for it. There may be no session.
func (s *session) end() {
	if s != nil {
		s.cancel()
		<-s.done
	}
}

// running is true from the Mount until the engine is gone. There may be no session.
func (s *session) running() bool {
	if s == nil {
		return false
	}
	select {
	case <-s.done:
		return false
	default:
		return true
	}
}

func (s *session) engineConfig() engine.Config {
	config := s.config.forEngine()
	config.Volume, config.Redact, config.Notify = s.volume, s.signIn.redact, (&denials{session: s}).notify
	config.TakesOver = s.mount.TakesOver
	config.Count = s.reporter.count
	config.OneFile = func(one bool) { s.reporter.edit(s, func(state *protocol.State) { state.OneFile = one }) }
	config.Limit, config.RefusalArrived = s.limit, s.refusalArrived
	return config
}

// ask answers in the background, since a frozen engine does not. Of several waiting, the latest is answered.
func (s *session) ask(number uint64) {
	s.asked.Store(number)
	go func() {
		s.asking <- struct{}{}
		defer func() { <-s.asking }()
		number := s.asked.Swap(0)
		if number == 0 {
			return
		}
		running := s.engine.Load()
		uploads, err := s.readUploads(running)
		s.reporter.edit(s, func(state *protocol.State) {
			if running != nil && state.Phase == protocol.Exited {
				// The engine has ended meanwhile, and what it has left on disk is the later news.
				state.Uploads.Asked = number
				return
			}
			state.Uploads = updated(state.Uploads, uploads, err, number)
		})
	}()
}

func (s *session) readUploads(running *engine.Engine) (protocol.Uploads, error) {
	if running == nil {
		return leftovers(s.engineConfig())
	}
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	return running.Dialect.Uploads(ctx)
}

// updated returns the figures to report after a look. A failed look keeps the last ones, so that
// no plugin takes it for progress, and never says 0.
func updated(last, read protocol.Uploads, err error, asked uint64) protocol.Uploads {
	if err != nil {
		read = last
		read.Unknown, read.Pending, read.Lingering = err.Error(), max(last.Pending, 1), max(last.Lingering, 1)
	}
	read.Progress, read.Asked = max(read.Progress, last.Progress), asked
	return read
}

// checkPrefix tells of an empty prefix, since a mistyped one mounts as an empty directory.
func (s *session) checkPrefix(ctx context.Context, probe *probe) {
	if s.volume.Prefix == "" || s.mount.Source.Provisioned {
		return
	}
	select {
	case <-probe.start(ctx):
	case <-ctx.Done():
		return
	}
	if probe.err == nil && probe.empty {
		s.reporter.notify(protocol.Notice{Kind: protocol.EmptyPrefix, Message: fmt.Sprintf(
			"the prefix %.200q of bucket %.200q held no object when it was mounted, so the volume began as an empty directory; if you expected files, check the prefix's spelling and letter case",
			s.volume.Prefix, s.volume.Bucket)})
	}
}
