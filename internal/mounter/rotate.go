package mounter

import (
	"context"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// forgetKeysPause comes between two tries to reach an engine that is starting, paused or stuck.
const forgetKeysPause = time.Second

func (s *session) updateCredentials(credentials protocol.Credentials) {
	if !s.signIn.update(credentials) {
		return
	}
	go func() {
		for !s.forgetKeys() {
			select {
			case <-s.done:
				return
			case <-time.After(forgetKeysPause):
			}
		}
	}()
}

// forgetKeys reports whether the engine will fetch the new keys, and sign with them.
func (s *session) forgetKeys() bool {
	running := s.engine.Load()
	if running == nil {
		return false
	}
	keeper, keeps := running.Dialect.(engine.KeyKeeper)
	if !keeps {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	err := keeper.ForgetKeys(ctx)
	if err != nil {
		s.config.Log.Info("The engine has not taken the new keys yet", "reason", s.signIn.redact(err.Error()))
	}
	return err == nil
}
