package mounter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// pause is whether a session's engine is kept from its workloads.
type pause struct {
	wanted atomic.Bool
	mu     sync.Mutex
	// limit is set while the engine is paused.
	limit *time.Timer
}

// setPaused works in the background, since a frozen engine does not answer. The latest wish counts.
func (s *session) setPaused(wanted bool) {
	s.pause.wanted.Store(wanted)
	go func() {
		s.pause.mu.Lock()
		defer s.pause.mu.Unlock()
		running, wanted := s.engine.Load(), s.pause.wanted.Load()
		switch {
		case running == nil || wanted == (s.pause.limit != nil):
			return
		case wanted:
			if err := running.Pause(running.Lifetime()); err != nil {
				s.config.Log.Error(err, "Could not pause the engine")
				return
			}
			s.pause.limit = time.AfterFunc(protocol.MaxPause, func() { s.setPaused(false) })
		default:
			s.pause.limit.Stop()
			s.pause.limit = nil
			running.Resume()
		}
		s.config.Log.Info("Changed the engine's pause", "paused", wanted)
		s.reporter.edit(s, func(state *protocol.State) { state.Paused = wanted && state.Phase == protocol.Serving })
	}()
}
