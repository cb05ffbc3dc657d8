package mounter

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

const (
	// recheckTimeout is short, since the engine's log waits meanwhile.
	recheckTimeout = 2 * time.Second
	// recheckInterval is how long one listing answers for all denials.
	recheckInterval = 10 * time.Second
)

// denials finds out whether it is the keys themselves that the store denies. The answer to a HEAD never says, and Ceph's
// answers need not either, so the engine alone would blame the keys' rights.
type denials struct {
	session *session
	mu      sync.Mutex
	checked time.Time
	// meaning is empty if the keys are in order, or if that is not known.
	meaning string
}

// notify passes on an engine's notice, with the real cause in place of a bare denial.
func (d *denials) notify(notice protocol.Notice) {
	if what, _, denied := strings.Cut(notice.Message, engine.Denied); denied {
		if meaning := d.recheck(); meaning != "" {
			notice.Message = what + meaning
		}
	}
	d.session.reporter.notify(notice)
}

func (d *denials) recheck() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.checked) < recheckInterval {
		return d.meaning
	}
	ctx, cancel := context.WithTimeout(context.Background(), recheckTimeout)
	defer cancel()
	_, err := d.session.openBucket(ctx).Probe(ctx, d.session.volume.Prefix)
	d.checked, d.meaning = time.Now(), ""
	if failure, ok := errors.AsType[*store.Error](err); ok && failure.Refusal.OfKeys() {
		d.meaning = engine.Meaning(failure.Refusal)
	}
	return d.meaning
}
