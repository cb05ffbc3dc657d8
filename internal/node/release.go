package node

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/internal/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// releaseTimeout is how long a released mounter that cannot be reached is remembered.
const releaseTimeout = 30 * time.Second

// retire ends each earlier connection once it is replaced everywhere, no file is open on it, and
// its uploads are done.
func (m *mount) retire() {
	m.Retiring = slices.DeleteFunc(m.Retiring, func(c *connection) bool {
		if !m.overdue() && !m.abandoned(c) {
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
		m.sweeps, m.starts, m.move, m.gaveUp = sweepState{}, startState{}, moveState{}, false
	}
	if idle && len(m.connections()) == 0 && m.Credentials != nil {
		m.Credentials, m.unsaved = nil, true
	}
	for uid, pod := range m.Pods {
		if !pod.Released && !m.needsPod(uid, idle) {
			m.releasePod(uid, pod)
		}
		if pod.Released {
			m.dismiss(uid)
		}
	}
}

// needsPod reports whether a mount pod serves a connection, or may be asked to.
func (m *mount) needsPod(uid types.UID, idle bool) bool {
	assigned := m.assignedPod()
	return slices.ContainsFunc(m.connections(), func(c *connection) bool { return c.Pod == uid }) ||
		!idle && (m.object == nil || assigned != nil && assigned.UID == uid)
}

func (m *mount) releasePod(uid types.UID, pod *servedPod) {
	if assigned := m.assignedPod(); assigned != nil && assigned.UID == uid {
		m.status.releasedPod = uid
	}
	pod.Released, m.unsaved = true, true
	m.log.Info("Releasing a mounter", "pod", pod.Name)
	if pod.Unflushed {
		m.warn(names.ReasonUploadsLost, "lost the write cache in mount pod %s; files that rclone had not yet uploaded may be lost%s", pod.Name, m.fileList(pod.Files))
	}
}

// dismiss tells a released mounter to exit, again if it restarts, and forgets it once it has.
func (m *mount) dismiss(uid types.UID) {
	switch l := m.links[uid]; {
	case l == nil:
	case l.session != nil && !l.session.released:
		l.session.released = true
		l.session.send(protocol.Request{Release: true}, nil)
	case l.session == nil && (l.gone() || m.due(l.down.Add(releaseTimeout))):
		delete(m.Pods, uid)
		m.unsaved = true
	}
}
