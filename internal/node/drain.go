package node

import (
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const (
	// stallTimeout is how long uploads may stand still, once no workload is left, before they are given up.
	stallTimeout = time.Minute
	// quietPeriod separates the two idle readings that show that no close is still on its way to the engine.
	quietPeriod = 25 * time.Millisecond
)

// drainState follows a connection's uploads.
type drainState struct {
	// began is when the wait began, and progressed when an upload last moved.
	began, progressed time.Time
	// quiet is since when the kernel has had no request waiting.
	quiet time.Time
	// ask is the last question to the mounter, put to askedOf at asked, and last repeated then.
	ask             uint64
	asked, repeated time.Time
	askedOf         *session
	uploads         protocol.Uploads
	// final is true while the wait is the one after the last workload's end.
	final bool

	// unused is true once no process has a file open on a retiring connection.
	unused       bool
	checking     bool
	nextUseCheck time.Time
}

// emptySince keeps asking c's mounter about uploads, and reports whether it found none pending
// after the given time.
func (m *mount) emptySince(c *connection, since time.Time) bool {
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
	switch {
	case d.askedOf != s || answered && m.now.Sub(d.asked) >= interval:
		d.ask, d.askedOf, d.asked = uint64(m.now.UnixNano()), s, m.now
	case answered || m.now.Sub(d.repeated) < time.Second:
		return false
	}
	d.repeated = m.now
	s.send(protocol.Request{Ask: d.ask}, nil)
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
	queueEmpty := m.emptySince(c, since)
	return !m.now.Before(since) && (queueEmpty || !m.cachesWrites())
}

// stalled reports whether c's uploads have stood still for so long that they are to be given up.
func (m *mount) stalled(c *connection) bool {
	return !c.drain.began.IsZero() && m.due(c.drain.progressed.Add(stallTimeout))
}

// giveUp aborts c, so that its workloads can end, and names what is lost.
func (m *mount) giveUp(c *connection) {
	what := "files that were still being uploaded may be lost"
	if files := m.fileList(c.drain.uploads.Names); files != "" {
		what = "these uploads are lost" + files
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
		if c.drain.final || m.move.wanted.IsZero() {
			c.drain = drainState{}
		}
		return false
	}
	if !c.drain.final {
		// Time spent waiting for a move does not count towards giving up.
		c.drain = drainState{final: true, began: m.now, progressed: m.now}
	}
	if c.Dead {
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
