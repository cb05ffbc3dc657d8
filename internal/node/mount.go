package node

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// mount drives one S3Mount. One goroutine owns it and never blocks: whatever may wait for an
// engine, a mounter or the API server runs apart, and posts its result back. Each step compares
// what is with what should be, so it does not matter which event woke it.
type mount struct {
	mountRecord
	plugin *Plugin
	log    logr.Logger
	// unsaved is true when the record has changed since it was written.
	unsaved bool

	// These hold for one step. object is nil if the S3Mount is gone or not yet seen.
	object *v1alpha1.S3Mount
	now    time.Time
	next   time.Time

	links       map[types.UID]*link
	publishes   []*publishCall
	unpublishes []*unpublishCall
	// departed are workloads that have been unpublished, but that the spec may still list.
	departed map[types.UID]bool
	// gaveUp is true after a stalled connection was aborted, until a new workload comes.
	gaveUp bool

	// These limit the events that a mount pod can cause. Lost files have their own, so that
	// routine notices cannot crowd them out.
	notices, losses *rate.Limiter

	starts  startState
	move    moveState
	sweeps  sweepState
	refresh refreshState
	status  statusState
}

func newMount(plugin *Plugin, record mountRecord) *mount {
	m := &mount{
		mountRecord: record, plugin: plugin, log: plugin.log.WithValues("mount", record.Name),
		links: map[types.UID]*link{}, departed: map[types.UID]bool{},
		notices: rate.NewLimiter(rate.Every(10*time.Second), 20), losses: rate.NewLimiter(rate.Every(3*time.Second), 20),
	}
	// An earlier plugin may have died in mid-handover.
	m.sweeps.eagerUntil = time.Now().Add(eagerPeriod)
	return m
}

func (m *mount) run(ctx context.Context, wake <-chan struct{}) {
	defer m.closeLinks()
	m.now = time.Now()
	m.dropUnfinished()
	for ctx.Err() == nil {
		m.step(ctx)
		if m.finished() && m.plugin.mounts.leave(m.Name) {
			return
		}
		timer := time.NewTimer(time.Until(m.next))
		select {
		case <-wake:
		case <-timer.C:
		case <-ctx.Done():
		}
		timer.Stop()
	}
}

func (m *mount) step(ctx context.Context) {
	inbox := m.plugin.mounts.takeInbox(m.Name)
	m.now = time.Now()
	m.next = m.now.Add(time.Minute)
	m.object = m.plugin.api.mount(ctx, m.Name)
	if m.object != nil && m.empty() {
		m.Source = m.object.Spec.Source
		// The mounter reports a source that does not parse.
		parsed, err := volume.Parse(m.Source)
		m.ReadOnly = m.Source.ReadOnly || (err == nil && parsed.ReadOnly)
		m.Repairs = max(m.Repairs, m.object.Status.Repairs)
	}
	for _, work := range inbox {
		work(m)
	}

	m.followWorkloads()
	m.checkConnections()
	m.refreshCredentials()
	m.unpublish()
	m.start()
	m.publish()
	m.sweep()
	m.retire()
	m.release()
	m.keepLinks(ctx)

	if err := m.persist(); err != nil {
		m.log.Error(err, "Cannot save the mount's record")
		m.wakeIn(time.Second)
	}
	m.writeStatus(ctx)
}

// persist saves the record if it has changed, and lets other goroutines see the change.
func (m *mount) persist() error {
	m.plugin.mounts.update(m.Name, m.summary())
	if !m.unsaved {
		return nil
	}
	err := m.save(m.plugin.dirs.state)
	m.unsaved = err != nil
	return err
}

// later runs work apart, and then what it returns on the mount's goroutine.
func (m *mount) later(work func() func()) {
	go func() {
		finish := work()
		m.post(finish)
	}()
}

// post runs work on this mount's goroutine. It is dropped if that has ended.
func (m *mount) post(work func()) {
	m.plugin.mounts.post(m.Name, func(running *mount) {
		if running == m {
			work()
		}
	})
}

func (m *mount) wakeIn(delay time.Duration) { m.wakeAt(m.now.Add(delay)) }

func (m *mount) wakeAt(when time.Time) {
	if when.Before(m.next) {
		m.next = when
	}
}

// due reports whether the time has come, and otherwise asks for a step then.
func (m *mount) due(when time.Time) bool {
	if m.now.Before(when) {
		m.wakeAt(when)
		return false
	}
	return true
}

func (m *mount) finished() bool {
	return m.object == nil && m.plugin.api.synced.Load() && m.empty() && !m.unsaved &&
		len(m.publishes) == 0 && len(m.unpublishes) == 0
}

func (m *mount) summary() summary {
	s := summary{phase: m.phase(), inUse: m.inUse(), volumeID: m.Source.VolumeHandle, readOnly: map[string]bool{}}
	if m.Current.alive() {
		s.family, s.dir = m.Current.Source.Family, m.dir(m.Current)
	}
	for path, t := range m.Targets {
		s.readOnly[path] = t.ReadOnly
	}
	return s
}

// backoff doubles from first with each failure after the first, up to limit.
func backoff(failures int, first, limit time.Duration) time.Duration {
	return min(first<<min(max(failures-1, 0), 16), limit)
}
