package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const (
	// stallTimeout is how long uploads may stand still, once no workload is left, before they are given up.
	stallTimeout = time.Minute
	// quietPeriod separates the two idle readings that show that no close is still on its way to the engine.
	quietPeriod = 25 * time.Millisecond
	// releaseTimeout is how long a released mounter that cannot be reached is remembered.
	releaseTimeout = 30 * time.Second
)

// drainState follows a connection's uploads.
type drainState struct {
	// began is when the wait began, and progressed when an upload last moved.
	began, progressed time.Time
	// quiet is since when the kernel has had no request waiting.
	quiet time.Time
	// ask is the last question to the mounter, put to askedOf at asked.
	ask     uint64
	asked   time.Time
	askedOf *session
	uploads protocol.Uploads

	// unused is true once no process has a file open on a retiring connection.
	unused       bool
	checking     bool
	nextUseCheck time.Time
}

// uploadsQueued asks c's mounter about uploads, and reports true until it has said that none is queued.
func (m *mount) uploadsQueued(c *connection) bool {
	return !m.answeredSince(c, m.starts.moveWanted) || c.drain.uploads.Pending > 0
}

// answeredSince keeps asking c's mounter about uploads, and reports whether the figures at hand
// were read after the given time.
func (m *mount) answeredSince(c *connection, since time.Time) bool {
	d, s := &c.drain, m.session(c.Pod)
	if d.began.IsZero() {
		d.began, d.progressed = m.now, m.now
	}
	interval := min(max(m.now.Sub(d.began)/10, quietPeriod), 500*time.Millisecond)
	m.wakeIn(interval)
	if m.report(c) == nil {
		return false
	}
	answered := d.askedOf == s && s.state.Uploads.Asked == d.ask
	if now := s.state.Uploads; answered {
		if now.Progress != d.uploads.Progress || now.Pending < d.uploads.Pending {
			d.progressed = m.now
		}
		d.uploads = now
		if !d.asked.Before(since) && now.Pending == 0 {
			return true
		}
	}
	if d.askedOf != s || m.now.Sub(d.asked) >= time.Second && !answered || m.now.Sub(d.asked) >= interval && answered {
		if answered || d.askedOf != s {
			d.ask, d.askedOf = uint64(m.now.UnixNano()), s //nolint:gosec // It only has to differ from the last.
		}
		d.asked = m.now
		s.send(protocol.Request{Ask: d.ask}, nil)
	}
	return false
}

// flushed reports whether all that was written through c is in the store.
func (m *mount) flushed(c *connection) bool {
	if m.ReadOnly && !m.staying() {
		return true
	}
	d := &c.drain
	// A file closed by another thread, or an empty one, is uploaded after its close has returned,
	// while the kernel waits for the answer to its release.
	waiting, err := fuse.Waiting(c.Device)
	if err != nil {
		m.log.Error(err, "Cannot count a connection's requests")
	}
	if err != nil || waiting > 0 {
		d.quiet = time.Time{}
	} else if d.quiet.IsZero() {
		d.quiet = m.now
	}
	// The queue must be read after the last release has reached it.
	since := m.now.Add(time.Hour)
	if !d.quiet.IsZero() {
		since = d.quiet.Add(quietPeriod)
	}
	queueEmpty := m.answeredSince(c, since)
	return !m.now.Before(since) && (queueEmpty || !m.cachesWrites())
}

// stalled reports whether c's uploads have stood still for so long that they are to be given up.
func (m *mount) stalled(c *connection) bool {
	return !c.drain.began.IsZero() && m.due(c.drain.progressed.Add(stallTimeout))
}

// giveUp aborts c, so that its workloads can end, and names what is lost.
func (m *mount) giveUp(c *connection) {
	what := "files that were still being uploaded may be lost"
	if files := c.drain.uploads.Names; len(files) > 0 && m.oneNamespace() {
		what = fmt.Sprintf("these uploads are lost: %s", strings.Join(files, ", "))
	}
	if !m.ReadOnly {
		m.warn(names.ReasonUploadsLost, "was cut off, as its pods have ended and nothing has reached the store for %.0f s; %s", stallTimeout.Seconds(), what)
	}
	m.log.Info("Aborting a stalled connection", "connection", c.Source, "pending", c.drain.uploads.Pending)
	m.abort(c)
}

// resumable reports whether the dead engine left a write cache that its mount pod can still upload.
func (m *mount) resumable() bool {
	c := m.Current
	if c == nil || !c.Dead || m.gaveUp {
		return false
	}
	pod, l := m.Pods[c.Pod], m.links[c.Pod]
	return pod != nil && pod.Unflushed && !pod.Released && (l == nil || !l.gone())
}

// drained reports whether the last target may go: every upload has ended, or is given up. It is
// also what frees workloads that cannot end because they are blocked on a stalled engine.
func (m *mount) drained() bool {
	c := m.Current
	if c == nil {
		return true
	}
	if !m.overdue() {
		if m.starts.moveWanted.IsZero() {
			c.drain = drainState{}
		}
		return false
	}
	if c.Dead {
		if c.drain.began.IsZero() {
			c.drain.began, c.drain.progressed = m.now, m.now
		}
		return !m.resumable() || m.plugin.api.tearingDown() || m.stalled(c)
	}
	if m.flushed(c) {
		c.drain.progressed = m.now
		return true
	}
	if m.stalled(c) {
		m.giveUp(c)
		m.gaveUp = true
		return true
	}
	return false
}

// retire ends each earlier connection once it is replaced everywhere, no file is open on it, and
// its uploads are done.
func (m *mount) retire() {
	m.Retiring = slices.DeleteFunc(m.Retiring, func(c *connection) bool {
		if overdue := m.overdue(); !overdue && !m.abandoned(c) {
			c.drain.began = time.Time{}
			return false
		}
		switch {
		case m.flushed(c) && (c.drain.unused || !m.staying()):
			m.abort(c)
		case m.overdue() && m.stalled(c):
			m.giveUp(c)
		}
		return c.Dead
	})
}

// abandoned reports whether c is mounted in no workload, and no process uses it.
func (m *mount) abandoned(c *connection) bool {
	d := &c.drain
	replaced := m.Current.alive() && (m.sweeps.clean == m.Current.Source ||
		len(m.sweeps.left) > 0 && !slices.ContainsFunc(m.sweeps.left, func(o handover.Outcome) bool { return o.Old == c.Source }))
	if !replaced {
		d.unused = false
		return false
	}
	if !d.unused && !d.checking && m.due(d.nextUseCheck) {
		d.checking = true
		m.later(func() func() {
			began := time.Now()
			inUse, err := m.plugin.host.InUse(c.Device)
			cost := time.Since(began)
			return func() {
				d.checking, d.unused, d.quiet = false, err == nil && !inUse, time.Time{}
				d.nextUseCheck = m.now.Add(max(time.Second, 20*cost))
			}
		})
	}
	return d.unused
}

// release ends what no workload needs any more: the connection, then the mounters.
func (m *mount) release() {
	idle := len(m.Targets) == 0 && len(m.publishes) == 0 && len(m.Retiring) == 0 && !m.expected() && m.plugin.api.synced.Load()
	if idle && len(m.connections()) > 0 && m.drained() {
		for _, c := range m.connections() {
			m.abort(c)
		}
		m.Current, m.Starting, m.Handover, m.Nested = nil, nil, nil, nil
		m.sweeps, m.starts, m.gaveUp = sweepState{}, startState{}, false
	}
	if idle && len(m.connections()) == 0 && m.Credentials != nil {
		m.Credentials, m.unsaved = nil, true
	}
	assigned := m.assignedPod()
	for uid, pod := range m.Pods {
		serves := slices.ContainsFunc(m.connections(), func(c *connection) bool { return c.Pod == uid })
		awaited := !idle && (m.object == nil || assigned != nil && assigned.UID == uid)
		if !pod.Released && !serves && !awaited {
			pod.Released, m.unsaved = true, true
			m.log.Info("Releasing a mounter", "pod", pod.Name)
			if assigned != nil && assigned.UID == uid {
				m.status.releasedPod = uid
			}
			if pod.Unflushed {
				m.warn(names.ReasonUploadsLost, "lost the write cache in mount pod %s; files that rclone had not yet uploaded may be lost", pod.Name)
			}
		}
		if l := m.links[uid]; pod.Released && l != nil {
			// A mounter that restarts before it has read this is told again.
			if s := l.session; s != nil && !s.released {
				s.released = true
				s.send(protocol.Request{Release: true}, nil)
			} else if s == nil && (l.gone() || m.due(l.down.Add(releaseTimeout))) {
				delete(m.Pods, uid)
				m.unsaved = true
			}
		}
	}
}
