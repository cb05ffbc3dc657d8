package lifecycle

import (
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// Observation is what a decision may know, apart from the mount itself and the time.
type Observation struct {
	// Synced is true once the API server has answered. Until then both objects are nil.
	Synced bool
	// Object and Cluster are nil if they are gone. They must not be changed.
	Object  *v1alpha1.S3Mount
	Cluster *v1alpha1.MountpointCluster

	MountNamespace string
	// PodsDir is the kubelet's directory of pods.
	PodsDir        string
	CanMoveBeneath bool

	// Events are what has happened since the last decision, in order.
	Events []Event
}

// Decision is what follows from an observation.
type Decision struct {
	Mount Mount
	// Actions are performed in order, once Mount is saved.
	Actions []Action
	// Status is what the S3Mount should show. It is the zero value if there is no S3Mount.
	Status  v1alpha1.S3MountStatus
	Summary Summary
	// Wake is when to decide again if nothing happens.
	Wake time.Time
	// Finished is true when the S3Mount is gone and nothing is left of it on the node.
	Finished bool
}

// decision is the work space of one call of Decide.
type decision struct {
	Mount
	Observation
	now, wake time.Time
	actions   []Action
	// resolved is true if the credentials were read for this very decision.
	resolved bool
}

// Decide returns the next state of a mount, and what to do about it. It changes none of its
// arguments. It compares what is with what should be, so it can be called at any time.
func Decide(mount Mount, seen Observation, now time.Time) Decision {
	d := &decision{Mount: mount.clone(), Observation: seen, now: now, wake: now.Add(time.Minute)}
	d.followObject()
	for _, event := range seen.Events {
		event.apply(d)
	}
	d.checkConnections()
	d.followAssignment()
	d.checkPods()
	d.refreshCredentials()
	d.passUsage()

	d.enter(d.nextState())
	d.drain()
	switch d.state {
	case Starting, Failed, Repairing:
		d.startEngine()
	case Moving:
		d.move()
	case Serving:
		d.dropStarting()
	case Draining, Holding, Unmounted:
		d.startEngine() // Unsent files are worth an engine even when no workload is left.
		d.unmount()
	case Kept:
		d.unmount()
	}
	d.prepareReading()
	d.resumeUploads()
	d.unpublish()
	d.publish()
	d.sweep()
	d.releasePods()

	if next := d.nextState(); next != d.state {
		d.enter(next)
		d.wakeAt(now)
	}
	status := d.report()
	return Decision{
		Mount: d.Mount, Actions: d.actions, Status: status, Summary: d.summary(), Wake: d.wake,
		Finished: d.Synced && d.Object == nil && d.empty() && len(d.publishes) == 0,
	}
}

// nextState holds every transition of a mount.
func (d *decision) nextState() State {
	current, needed := d.current(), d.needed()
	switch {
	case !needed && current != nil && d.state == Kept:
		return Kept
	case !needed && (current != nil || d.findPod((*pod).holdsFiles) != nil):
		if d.state == Holding || d.state == Draining && d.stalled() {
			return Holding
		}
		return Draining
	case current == nil && d.starts.failure != nil && d.starting() == nil:
		return Failed
	case current == nil && needed:
		return Starting
	case current == nil:
		return Unmounted
	case current.state == connDead:
		return Repairing
	case d.successor() != nil:
		return Moving
	default:
		return Serving
	}
}

func (d *decision) enter(state State) {
	if state == d.state {
		return
	}
	d.state, d.entered, d.moveDelayed = state, d.now, false
	if state == Draining {
		d.progressed, d.drainCrashes = d.now, 0 // Time spent in other states does not count towards a stall.
	}
}

// followObject takes over what the S3Mount says, so that it is known without the API server.
func (d *decision) followObject() {
	if d.Object == nil {
		return
	}
	if d.empty() {
		d.setSource(d.Object.Spec.Source)
		d.repairs = max(d.repairs, d.Object.Status.Repairs)
	}
	if !d.adopted {
		d.adopted = true
		d.adoptHeldPods()
	}
	d.followWorkloads()
}

// tearingDown reports whether the operator has begun to remove the driver. A MountpointCluster
// that is simply gone had its finalizer taken off by hand, and leaves a working driver.
func (d *decision) tearingDown() bool { return d.Cluster != nil && d.Cluster.TearingDown() }

// forcedDown reports whether a forced teardown has stopped waiting for this mount.
func (d *decision) forcedDown() bool {
	return d.Object == nil && d.tearingDown() && names.TeardownForced(d.Cluster.Annotations)
}

func (d *decision) do(action Action) { d.actions = append(d.actions, action) }

func (d *decision) reached(when time.Time) bool { return !d.now.Before(when) }

// wakeAt asks for another decision at the given time, unless that has passed.
func (d *decision) wakeAt(when time.Time) {
	if !when.Before(d.now) && when.Before(d.wake) {
		d.wake = when
	}
}

// await asks for another decision at the given time. It returns true if that time has come already.
func (d *decision) await(when time.Time) bool {
	if !d.reached(when) {
		d.wakeAt(when)
	}
	return d.reached(when)
}

// backoff doubles from first with each failure after the first, up to maxBackoff.
func backoff(failures int, first time.Duration) time.Duration {
	return min(first<<min(max(failures-1, 0), 16), maxBackoff)
}
