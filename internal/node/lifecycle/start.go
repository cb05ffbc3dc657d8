package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const (
	startTimeout = 90 * time.Second
	// An engine that crashes more than crashLimit times in crashWindow is backed off.
	crashLimit  = 5
	crashWindow = time.Minute
	maxBackoff  = 8 * time.Second
)

// startState paces the starts of engines.
type startState struct {
	// failure is why the last start failed, and failures counts those in a row.
	failure  error
	failures int
	crashes  []time.Time
	// notBefore is the earliest time of the next repair or move.
	notBefore time.Time
}

// startEngine gives the mount a live connection, if it has none and needs one.
func (d *decision) startEngine() {
	current, starting := d.current(), d.starting()
	switch {
	case current.is(connServing):
		d.dropStarting()
	case starting != nil && current != nil && starting.pod != current.pod && d.pods[current.pod].holdsFiles():
		d.dropStarting() // It was to take over from an engine that has since died with files in its queue.
	case starting != nil:
		if !starting.ready.IsZero() {
			d.promote(starting)
		}
	default:
		if p := d.choosePod(); p != nil && d.engineDue(p) {
			d.launch(p, connStarting)
		}
	}
}

// choosePod returns the mount pod for the next engine, or nil if that one cannot take a descriptor now.
func (d *decision) choosePod() *pod {
	ready := func(p *pod) bool { return p.reachable() && p.state != podReleased && d.liveOn(p) == nil }
	var last *pod
	if c := d.current(); c != nil {
		last = d.pods[c.pod]
	}
	p := d.pinnedPod()
	switch {
	case last == nil && d.holdersInDoubt():
		return nil
	case p != nil:
	case ready(d.assigned()):
		p = d.assigned()
	default:
		p = last // The pod that served is at hand, and needs no controller.
	}
	if !ready(p) {
		return nil
	}
	return p
}

// pinnedPod returns the pod with unsent files that must run the next engine, or nil. An engine in
// another pod would not see those files, and their upload would later overwrite newer ones.
func (d *decision) pinnedPod() *pod {
	c := d.current()
	if c != nil && d.pods[c.pod].holdsFiles() {
		return d.pods[c.pod]
	}
	waiting := func(p *pod) bool { return p.holdsFiles() && d.liveOn(p) == nil }
	if p := d.findPod(func(p *pod) bool { return waiting(p) && p.reachable() }); p != nil || c != nil {
		return p
	}
	return d.findPod(waiting)
}

// holdersInDoubt reports whether several pods may hold files, as after a reboot, and one has yet to say.
func (d *decision) holdersInDoubt() bool {
	silent := d.findPod(func(p *pod) bool { return p.holdsFiles() && !p.survey.answers(p.orphaned) })
	return silent != nil && d.findPod(func(p *pod) bool { return p != silent && p.holdsFiles() }) != nil
}

// engineDue returns true if an engine should start in p now, and otherwise asks for a decision when one may.
func (d *decision) engineDue(p *pod) bool {
	first := d.current() == nil
	switch {
	case d.tearingDown() && !p.holdsFiles():
		return false
	case first && len(d.publishes) > 0:
		return true
	case d.credentials == nil && !d.canResolve():
		return false
	case d.state == Repairing, d.state == Draining && d.staying():
		return d.await(d.starts.notBefore)
	case p.holdsFiles():
		return d.worthResuming(p) && d.await(d.starts.notBefore)
	default:
		// Starting before the kubelet asks takes the engine's start out of the pod's. It is tried once.
		return d.state == Starting
	}
}

// worthResuming is true if p has reported unsent files, or has not ruled them out within a second.
func (d *decision) worthResuming(p *pod) bool {
	return p.leftovers == protocol.UploadsPending || d.await(p.linked.Add(time.Second)) && d.await(p.orphaned.Add(time.Second))
}

// resumeUploads starts an engine, which no workload sees, in each earlier pod that holds unsent files.
func (d *decision) resumeUploads() {
	for p := range inOrder(d.pods) {
		switch c := d.liveOn(p); {
		case c.is(connResuming) && !c.ready.IsZero():
			c.state = connFlushing
			p.setLeftovers(protocol.Uploads{})
			d.wakeAt(d.now)
		case c == nil && p.holdsFiles() && p.reachable() && d.current().is(connServing) && d.worthResuming(p) && d.await(p.resumeAt):
			d.launch(p, connResuming)
		}
	}
}

// launch mounts a new connection and sends it to p's mounter. It first has the credentials read afresh.
func (d *decision) launch(p *pod, state connState) {
	if !d.resolved && d.canResolve() {
		d.do(d.resolve())
		return
	}
	// A repair makes do with the last good credentials.
	if d.credentials == nil || d.refresh.err != nil && d.current() == nil {
		d.startFailed(p, state, d.refresh.err)
		return
	}
	if !d.awaitLease(p, state) {
		return
	}
	d.latest = d.latest.Next()
	c := &connection{state: state, source: d.latest, pod: p.uid, podName: p.name, started: d.now, session: p.session}
	d.connections = append(d.connections, c)
	p.state, p.credentials = podInService, d.forMounter()
	d.do(startEngine{source: c.source, readOnly: d.readOnly, session: p.session, pod: p.name, mount: protocol.Mount{
		Key: d.name, Connection: c.source.String(), Source: d.source, Credentials: *p.credentials,
		TakesOver: state == connStarting && d.toCrossFrom() != "",
	}})
}

// checkStart marks c as ready once its engine has listed the bucket and answered the kernel.
func (d *decision) checkStart(c *connection, exit *protocol.Exit) {
	switch said := d.mounterOf(c); {
	case exit != nil && exit.Cause != "":
		d.noteFailure(*exit)
		d.failStart(c, problem.Read(names.ReasonMountFailed, exit.Cause, exit.Fix))
	case d.pods[c.pod].session != c.session:
		d.failStart(c, fmt.Errorf("mount pod %s ended while its engine was starting", c.podName))
	case exit != nil, d.await(c.started.Add(startTimeout)):
		d.failStart(c, problem.New(names.ReasonMountFailed, "the engine in mount pod %s did not start", c.podName).WithFix(problem.Admin, "see that pod's log"))
	case said != nil && said.Phase == protocol.Serving && c.answered():
		if c.ready.IsZero() {
			c.ready = d.now
		}
	default:
		c.ready = time.Time{}
		d.probe(c)
	}
}

func (d *decision) failStart(c *connection, err error) {
	state := c.state
	d.end(c)
	d.startFailed(d.pods[c.pod], state, err)
}

func (d *decision) startFailed(p *pod, state connState, err error) {
	d.do(logFailure{"An engine did not start", err})
	if state == connResuming {
		p.resumeAt = d.now.Add(maxBackoff)
		d.wakeAt(p.resumeAt)
		return
	}
	d.starts.failure = err
	d.starts.failures++
	d.starts.notBefore = d.now.Add(backoff(d.starts.failures, 250*time.Millisecond))
	d.wakeAt(d.starts.notBefore)
	switch {
	case len(d.targets) > 0:
		d.do(count{RepairFailed})
	case d.needed():
		d.do(count{MountFailed})
		d.warn(cannotMount(err))
	}
	if !d.current().is(connServing) {
		for _, call := range d.publishes {
			d.do(reply{call.Reply, status.Error(codes.FailedPrecondition, err.Error())})
		}
		d.publishes = nil
	}
}

func (d *decision) dropStarting() {
	if c := d.starting(); c != nil {
		d.end(c)
	}
}

// promote makes c the current connection. Its engine has taken over whatever its pod held.
func (d *decision) promote(c *connection) {
	old := d.current()
	if from := d.toCrossFrom(); from != c.pod {
		c.crossing.from = from
	}
	c.state = connServing
	d.pods[c.pod].setLeftovers(protocol.Uploads{})
	d.starts.failure, d.starts.failures = nil, 0
	d.wakeAt(d.now)
	if old == nil {
		return
	}
	d.beginHandover(old, c)
	if old.state == connDead {
		d.forget(old)
	} else {
		old.state = connReplaced
	}
}

// noteCrash backs off an engine that keeps crashing.
func (d *decision) noteCrash() {
	d.starts.crashes = append(d.recentCrashes(), d.now)
	if over := len(d.starts.crashes) - crashLimit; over > 0 {
		d.starts.notBefore = d.now.Add(backoff(over, time.Second))
	}
}

func (d *decision) recentCrashes() []time.Time {
	return slices.DeleteFunc(slices.Clone(d.starts.crashes), func(t time.Time) bool { return d.reached(t.Add(crashWindow)) })
}
