package lifecycle

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const (
	probeInterval = 5 * time.Second
	// unlinkedProbeInterval applies when the mounter cannot tell of its engine's end.
	unlinkedProbeInterval = 200 * time.Millisecond
	// unresponsiveAfter is how long the kernel may wait for an engine before that is taken for frozen.
	unresponsiveAfter = 10 * time.Second
)

// connState is where a connection is in its life. A mount has at most one that is starting, and
// at most one that is serving or dead, which is called the current one.
type connState string

const (
	// connStarting will become the current connection once its engine answers.
	connStarting connState = "starting"
	// connResuming is starting only to send the files that an earlier engine left in its pod.
	connResuming connState = "resuming"
	// connServing is what the workloads have, or are being given.
	connServing connState = "serving"
	// connDead has ended, but the workloads have no other yet.
	connDead connState = "dead"
	// connReplaced has a successor, and may still be mounted in a workload.
	connReplaced connState = "replaced"
	// connDetached is mounted in no workload, but a process may still have a file open on it.
	connDetached connState = "detached"
	// connFlushing is used by nobody, and ends when its uploads have.
	connFlushing connState = "flushing"
)

// connection is one FUSE connection, served by one run of an engine.
type connection struct {
	state   connState
	source  handover.Source
	device  uint64
	pod     types.UID
	podName string
	started time.Time
	// session carried the descriptor to the mounter.
	session Session
	// ready is when a starting engine had both listed the bucket and answered the kernel.
	ready time.Time
	// cause is the mounter's account of why a dead connection ended, if it gave one.
	cause string

	// probing is when the unanswered probe began, and probed when the last one ended.
	probing, probed time.Time
	// hungUp is when a probe found that the connection had ended.
	hungUp time.Time

	sized    sentUsage
	crossing crossing
	// resumed is when its mounter was last told to end a pause.
	resumed time.Time

	// queue is how many reads the kernel was last told to hand the engine at once. It is 0 until it is first told.
	queue    int
	sweeping bool
	// checkingUse is true while the node is searched for open files. nextUseCheck paces that.
	checkingUse  bool
	nextUseCheck time.Time
	flush        flushWatch
	// lastIdle is when the kernel last counted no request.
	lastIdle time.Time
}

func (c *connection) is(states ...connState) bool {
	return c != nil && slices.Contains(states, c.state)
}

// retiring reports whether c lives on for its open files and uploads alone.
func (c *connection) retiring() bool { return c.is(connReplaced, connDetached, connFlushing) }

func (c *connection) answered() bool { return !c.probed.IsZero() && c.hungUp.IsZero() }

func (m *Mount) findConnection(match func(*connection) bool) *connection {
	if i := slices.IndexFunc(m.connections, match); i >= 0 {
		return m.connections[i]
	}
	return nil
}

func (m *Mount) connection(source handover.Source) *connection {
	return m.findConnection(func(c *connection) bool { return c.source == source })
}

func (m *Mount) current() *connection {
	return m.findConnection(func(c *connection) bool { return c.is(connServing, connDead) })
}

func (m *Mount) starting() *connection {
	return m.findConnection(func(c *connection) bool { return c.is(connStarting) })
}

// liveOn returns the connection that p's engine serves or is about to. A mounter runs one engine at a time.
func (m *Mount) liveOn(p *pod) *connection {
	return m.findConnection(func(c *connection) bool { return c.pod == p.uid && c.state != connDead })
}

// mounterOf returns what c's mounter says of it, or nil if it says nothing.
func (m *Mount) mounterOf(c *connection) *protocol.State {
	if p := m.pods[c.pod]; p.reachable() && p.report.Connection == c.source.String() {
		return &p.report
	}
	return nil
}

func (d *decision) unresponsive(c *connection) bool {
	return c.is(connServing) && !c.probing.IsZero() && d.reached(c.probing.Add(unresponsiveAfter))
}

// checkConnections notices the engines that have ended, and those that have started or failed to.
func (d *decision) checkConnections() {
	for _, c := range slices.Clone(d.connections) {
		switch exit := d.exitOf(c); {
		case c.is(connDead):
		case c.is(connStarting, connResuming):
			d.checkStart(c, exit)
		case exit != nil:
			d.bury(c, *exit)
		default:
			d.probe(c)
		}
	}
}

// exitOf returns how c's engine ended, or nil if it may still run. Only its mounter or the kernel
// can say so: a closed socket alone proves nothing.
func (d *decision) exitOf(c *connection) *protocol.Exit {
	p, said := d.pods[c.pod], d.mounterOf(c)
	if said != nil && said.Phase == protocol.Exited {
		return cmp.Or(said.Exit, &protocol.Exit{})
	}
	// The kernel knows first. A mounter that is there, or may be, gets a second to say why.
	mayStillSay := said != nil || !p.reachable() && p.linkErr == nil
	if c.hungUp.IsZero() || mayStillSay && !d.reached(c.hungUp.Add(time.Second)) {
		return nil
	}
	return &protocol.Exit{}
}

// probe asks the kernel, from time to time, whether c's engine answers.
func (d *decision) probe(c *connection) {
	interval := probeInterval
	if d.mounterOf(c) == nil {
		interval = unlinkedProbeInterval
	}
	switch {
	case !c.hungUp.IsZero():
		d.await(c.hungUp.Add(time.Second))
	case !c.probing.IsZero():
		d.await(c.probing.Add(unresponsiveAfter))
	case d.await(c.probed.Add(interval)):
		c.probing = d.now
		d.await(c.probing.Add(unresponsiveAfter))
		d.do(probe{c.source})
	}
}

// bury deals with an engine that has served and has ended by itself.
func (d *decision) bury(c *connection, exit protocol.Exit) {
	said, inHand := d.mounterOf(c), c.is(connServing) && d.needed()
	d.noteFailure(exit)
	if c.is(connServing) {
		c.cause = exit.Cause
		d.noteCrash()
	} else {
		d.pods[c.pod].resumeAt = d.now.Add(time.Second)
	}
	d.drainCrashes++
	d.interrupt(c)
	switch p := d.pods[c.pod]; {
	case d.queuesWrites() && said != nil && said.Phase == protocol.Exited:
		p.setLeftovers(said.Uploads)
	case !d.queuesWrites() && !inHand && d.state != Kept:
		// A running workload may never get an error for these uploads, so report them as lost.
		d.lose(p.survey.answer.Names, "lost its engine in mount pod %s, which was finishing its work: %s; files that were still being uploaded may be lost",
			c.podName, d.lastFailure.Cause)
	}
}

// interrupt ends a connection without a positive answer about its uploads. Queued files stay in its pod.
func (d *decision) interrupt(c *connection) {
	if p := d.pods[c.pod]; d.queuesWrites() && !c.is(connStarting, connResuming, connDead) {
		p.leftovers, p.files, p.orphaned = protocol.UploadsUnknown, p.survey.answer.Names, d.now
	}
	d.end(c)
}

// end aborts c. The current connection is remembered as dead, as it stays mounted and fails every access.
func (d *decision) end(c *connection) {
	if c.state != connDead {
		d.do(abort{c.source})
	}
	if c.is(connServing, connDead) {
		c.state = connDead
	} else {
		d.forget(c)
	}
}

func (d *decision) forget(c *connection) {
	d.connections = slices.DeleteFunc(d.connections, func(other *connection) bool { return other == c })
}

func (d *decision) noteFailure(exit protocol.Exit) {
	d.lastFailure = &v1alpha1.EngineFailure{
		Time: metav1.NewTime(d.now).Rfc3339Copy(), Cause: cmp.Or(exit.Cause, "the mount pod's container ended"), LastLines: exit.LastLines,
		OutOfMemory: exit.OutOfMemory,
	}
}
