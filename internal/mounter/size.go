package mounter

import (
	"context"
	"strings"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/guard"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/sizelimit"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// emptyFileTimeout is short, as the engine's log is not read meanwhile.
const emptyFileTimeout = 10 * time.Second

// newLimit returns nil unless the volume has enforceSize.
func (s *session) newLimit() *sizelimit.Limit {
	if s.volume == nil || !s.volume.EnforceSize {
		return nil
	}
	return sizelimit.New(sizelimit.Config{
		Ask:     func(token string) { s.reporter.edit(s, func(state *protocol.State) { state.Recount = token }) },
		Refused: func(message string) { s.reporter.notify(protocol.Notice{Kind: protocol.Refused, Message: message}) },
	})
}

func (s *session) guardedSize() *guard.Size {
	if s.limit != nil {
		s.size = &guard.Size{Volume: s.volume, Limit: s.limit}
	}
	return s.size
}

func (s *session) refusalArrived(key string, closed bool) {
	if closed {
		s.storeEmpty(key)
	}
	s.size.Settle(key)
}

// storeEmpty makes a file that a program has closed without a write, and whose upload the guard has refused.
// No call was left to fail, and the file takes no room. An object of that name is kept.
func (s *session) storeEmpty(key string) {
	file := strings.TrimPrefix(key, s.volume.Prefix)
	if key == "" {
		s.reporter.notify(protocol.Notice{Kind: protocol.UploadFailed, Message: "an empty file was not stored although its close had succeeded: the volume is full"})
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), emptyFileTimeout)
	defer cancel()
	class, _ := s.volume.Options.Get("storage-class")
	bucket, made := s.openBucket(ctx), false
	_, err := bucket.Probe(ctx, s.volume.Prefix)
	if err == nil {
		made, err = bucket.CreateEmpty(ctx, key, class)
	}
	switch {
	case err != nil:
		s.config.Log.Info("An empty file was not stored", "file", file, "reason", s.signIn.redact(err.Error()))
		s.reporter.notify(protocol.Notice{Kind: protocol.UploadFailed, File: file,
			Message: "an empty file was not stored although its close had succeeded: the store did not take it; see the mount pod's log"})
	case !made:
		s.reporter.notify(protocol.Notice{Kind: protocol.Refused, File: file,
			Message: "a file was not emptied, and is as it was: the volume is full; delete the file instead"})
	}
}
