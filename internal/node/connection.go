package node

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const (
	probeInterval = 5 * time.Second
	// unlinkedProbeInterval applies when the mounter cannot tell of its engine's end.
	unlinkedProbeInterval = 200 * time.Millisecond
	// unresponsiveAfter is how long a probe may go unanswered before the engine is reported.
	unresponsiveAfter = 10 * time.Second
)

// connection is one FUSE connection, served by one run of an engine.
type connection struct {
	Source  handover.Source `json:"source"`
	Device  uint64          `json:"device"`
	Pod     types.UID       `json:"pod"`
	PodName string          `json:"podName"`
	Started time.Time       `json:"started"`
	// Dead is true once the connection has ended and its directory is removed.
	Dead bool `json:"dead,omitempty"`
	// Cause is the mounter's account of that, if it gave one.
	Cause string `json:"cause,omitempty"`

	// probing is when the unanswered probe began, and probed when the last one ended.
	probing, probed time.Time
	// hungUp is when a probe found the connection ended.
	hungUp time.Time
	// sent is the session that carried the descriptor, if this process sent it.
	sent     *session
	sweeping bool
	drain    drainState
}

func (c *connection) alive() bool { return c != nil && !c.Dead }

func (c *connection) answered() bool { return !c.probed.IsZero() && c.hungUp.IsZero() }

func (m *mount) dir(c *connection) string { return m.plugin.dirs.connection(c.Source) }

// report returns what c's mounter says of it, or nil if it says nothing.
func (m *mount) report(c *connection) *protocol.State {
	if s := m.session(c.Pod); s != nil && s.state.Connection == c.Source.String() {
		return &s.state
	}
	return nil
}

func (m *mount) unresponsive(c *connection) bool {
	return c.alive() && !c.probing.IsZero() && m.due(c.probing.Add(unresponsiveAfter))
}

// checkConnections notices the end of engines that have served.
func (m *mount) checkConnections() {
	if c := m.Current; c.alive() {
		if exit, ended := m.ended(c); ended {
			m.bury(c, exit)
			m.noteCrash(c, exit)
		}
	}
	m.Retiring = slices.DeleteFunc(m.Retiring, func(c *connection) bool {
		exit, ended := m.ended(c)
		if ended {
			m.bury(c, exit)
		}
		return ended
	})
}

// ended reports whether c's engine has ended. Only its mounter or the kernel can say so: a closed
// socket alone proves nothing.
func (m *mount) ended(c *connection) (protocol.Exit, bool) {
	state := m.report(c)
	if state != nil && state.Phase == protocol.Exited {
		if state.Exit != nil {
			return *state.Exit, true
		}
		return protocol.Exit{}, true
	}
	if !c.hungUp.IsZero() {
		// The kernel knows first. Give a mounter that is there, or may be, a moment to say why.
		l := m.links[c.Pod]
		silent := l != nil && state == nil && (l.session != nil || l.err != nil)
		return protocol.Exit{}, silent || m.due(c.hungUp.Add(time.Second))
	}
	interval := probeInterval
	if state == nil {
		interval = unlinkedProbeInterval
	}
	if c.probing.IsZero() && m.due(c.probed.Add(interval)) {
		m.probe(c)
	}
	return protocol.Exit{}, false
}

func (m *mount) probe(c *connection) {
	c.probing = m.now
	dir := m.dir(c)
	m.later(func() func() {
		err := fuse.Probe(dir)
		return func() {
			c.probing, c.probed = time.Time{}, m.now
			if fuse.IsDead(err) {
				c.hungUp = m.now
			}
		}
	})
}

// bury removes a connection that ended by itself.
func (m *mount) bury(c *connection, exit protocol.Exit) {
	c.Cause = exit.Cause
	if pod := m.Pods[c.Pod]; pod != nil && m.cachesWrites() {
		pod.Unflushed = true
		if state := m.report(c); state != nil && state.Phase == protocol.Exited {
			pod.Unflushed, pod.Files = state.Uploads.Pending > 0, state.Uploads.Names
		}
	}
	m.abort(c)
}

// abort ends c. Where it is still mounted, it fails every access.
func (m *mount) abort(c *connection) {
	if err := fuse.Abort(m.dir(c)); err != nil {
		m.log.Error(err, "Cannot unmount a connection", "connection", c.Source)
	}
	c.Dead, m.unsaved = true, true
}

// cachesWrites reports whether the engine uploads files after their close, from a cache in its pod.
func (m *mount) cachesWrites() bool {
	return m.Source.Engine == v1alpha1.EngineRclone && !m.ReadOnly
}

func (m *mount) noteFailure(exit protocol.Exit) {
	cause := exit.Cause
	if cause == "" {
		cause = "the mount pod's container ended"
	}
	m.LastFailure = &v1alpha1.EngineFailure{Time: metav1.NewTime(m.now).Rfc3339Copy(), Cause: cause, LastLines: exit.LastLines}
	m.unsaved = true
}

// dropUnfinished undoes what an earlier plugin began and did not finish.
func (m *mount) dropUnfinished() {
	if m.Starting != nil {
		m.abort(m.Starting) // Nothing uses a connection before it is Current.
		m.Starting = nil
	}
	table, err := handover.OwnTable()
	if err != nil {
		m.log.Error(err, "Cannot check the targets")
		return
	}
	for path := range m.Targets {
		if table.At(path) == nil {
			delete(m.Targets, path)
			m.unsaved = true
		}
	}
}
