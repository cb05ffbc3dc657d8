package lifecycle

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const (
	// For eagerPeriod after a handover or a publish, containers may be starting with the old
	// connection or with nested mounts, so sweeps come every eagerInterval.
	eagerPeriod   = 10 * time.Second
	eagerInterval = 250 * time.Millisecond
	retryInterval = 2 * time.Second
	idleInterval  = 30 * time.Second
	// stuckAfter is how long a place must resist replacement before it is reported.
	stuckAfter = 3 * time.Second
)

// sweepState paces the sweeps, which replace old connections and note nested mounts.
type sweepState struct {
	last       time.Time
	eagerUntil time.Time
	// urgent is true when the next sweep should come at once, with a fresh look at the node.
	urgent bool
	// clean is the current connection, if the last sweep found nothing to replace.
	clean handover.Source
	// stuck are the places that the last sweep could not replace.
	stuck []stuckPlace
}

type stuckPlace struct {
	handover.Outcome
	since    time.Time
	reported bool
}

// handoverCause says why the current connection replaced the one before it.
type handoverCause struct {
	// Repair is false if that connection was still alive.
	Repair bool `json:"repair,omitempty"`
	// Text is empty if only the status of Pod, the mount pod that served it, can tell.
	Text        string    `json:"text,omitempty"`
	Pod         string    `json:"pod"`
	Since       time.Time `json:"since"`
	OutOfMemory bool      `json:"outOfMemory,omitempty"`
}

// beginHandover notes why next replaces old, and has the sweeps start at once.
func (d *decision) beginHandover(old, next *connection) {
	d.sweeps = sweepState{urgent: true, eagerUntil: d.now.Add(eagerPeriod)}
	if len(d.targets) == 0 {
		return
	}
	cause := &handoverCause{Repair: old.state == connDead, Text: old.cause, Pod: old.podName, Since: old.started}
	cause.OutOfMemory = old.cause != "" && d.lastFailure != nil && d.lastFailure.OutOfMemory
	if p := d.assigned(); p != nil && p.uid != old.pod && p.uid == next.pod && d.Object.Spec.MountPod.Cause != "" {
		if cause.Text != "" {
			cause.Text += ", and "
		}
		cause.Text += d.Object.Spec.MountPod.Cause
		cause.OutOfMemory = cause.OutOfMemory || protocol.SaysOutOfMemory(d.Object.Spec.MountPod.Cause)
	}
	d.handover = cause
}

func (d *decision) sweepInterval(c *connection, declared handover.Declared) time.Duration {
	unseen := !d.nested.Knows(declared)
	switch {
	case !d.reached(d.sweeps.eagerUntil) && (unseen || c.source.Generation > 1):
		return eagerInterval
	case unseen || d.sweeps.clean != c.source || len(d.nested) > 0:
		// A nested mount can drop off at any time.
		return retryInterval
	default:
		return idleInterval
	}
}

// sweep starts the next sweep when it is due.
func (d *decision) sweep() {
	c := d.current()
	plan := handover.Plan{Memory: d.nested, Declared: handover.Declared{}}
	for _, old := range d.connections {
		if old.retiring() {
			plan.Live = append(plan.Live, old.source)
		}
	}
	for _, t := range d.targets {
		plan.Declared[t.workload.UID] = t.workload.NestedMounts
	}
	if !c.is(connServing) {
		return
	}
	if plan.Current = c.source; !d.cross(c, plan) || !c.answered() || c.sweeping || len(d.targets)+len(plan.Live) == 0 {
		return
	}
	if c.source.Generation == 1 && d.sweeps.last.IsZero() && !d.sweeps.urgent {
		// A first connection has nothing to replace, and no container yet.
		d.sweeps.last, d.sweeps.clean = d.now, c.source
	}
	interval, since := d.sweepInterval(c, plan.Declared), d.now
	if !d.sweeps.urgent && !d.await(d.sweeps.last.Add(interval)) {
		return
	}
	if !d.sweeps.urgent && d.sweeps.clean == c.source {
		since = d.now.Add(-interval / 2) // Any recent snapshot will do.
	}
	c.sweeping, d.sweeps.urgent = true, false
	d.do(sweep{plan, since})
}

// finishSweep takes what a sweep for the current connection has found.
func (d *decision) finishSweep(c *connection, result SweepResult) {
	d.nested, d.sweeps.clean = result.Memory, handover.Source{}
	if len(result.Outcomes) == 0 {
		d.sweeps.clean = c.source
	}
	for _, old := range d.connections {
		// If the sweep found it mounted anywhere, a file may have been opened on it, so check its use again.
		found := slices.ContainsFunc(result.Outcomes, func(o handover.Outcome) bool { return o.Old == old.source })
		if old.retiring() && found {
			old.state = connReplaced
		} else if old.is(connReplaced) {
			old.state = connDetached
		}
	}
	var stuck []stuckPlace
	for _, o := range result.Outcomes {
		if o.Err != nil {
			stuck = append(stuck, d.trackStuck(c, o))
		} else if w := d.listed(o.Pod); w != nil && o.Old == c.source && !o.SubPath {
			d.tell(*w, problem.New(names.ReasonMountRepaired,
				"was repaired at %q in container %q: a volume mounted inside it had dropped off, as happens when its mount point cannot be looked up in the store", o.Path, o.Container))
		}
	}
	d.sweeps.stuck = stuck
	if d.handover != nil && !slices.ContainsFunc(stuck, func(s stuckPlace) bool { return !s.reported }) {
		d.announce(c, *d.handover)
		d.handover = nil
	}
}

// trackStuck reports a place that has resisted replacement for stuckAfter.
func (d *decision) trackStuck(c *connection, o handover.Outcome) stuckPlace {
	place := stuckPlace{Outcome: o, since: d.now}
	for _, was := range d.sweeps.stuck {
		if was.Pod == o.Pod && was.Container == o.Container && was.Path == o.Path {
			place.since, place.reported = was.since, was.reported
		}
	}
	if place.reported || !d.reached(place.since.Add(stuckAfter)) {
		return place
	}
	place.reported = true
	p := problem.New(names.ReasonRepairImpossible, "cannot be repaired on the node: %v", o.Err)
	if o.Container != "" {
		p = problem.New(names.ReasonRepairImpossible, "cannot be repaired at %q in container %q: %v", o.Path, o.Container, o.Err)
	}
	switch {
	case o.Old == c.source:
		p.Cause += "; it is being retried, and meanwhile writes that could go astray are refused"
	case d.connection(o.Old) != nil:
		p = p.WithFix(problem.User, "the old mount pod keeps serving it there until the pod is recreated")
	default:
		p = p.WithFix(problem.User, "it stays broken there until the pod is recreated")
	}
	d.do(count{RepairImpossible})
	d.do(logFailure{"Cannot replace a mount", p})
	for _, w := range d.audience() {
		if d.concerns(o, w) {
			d.tell(w, p)
		}
	}
	return place
}

// concerns reports whether a place is in w's containers, or is one of its volumes on the node.
func (d *decision) concerns(o handover.Outcome, w v1alpha1.Workload) bool {
	return o.Pod == w.UID || o.Pod == "" && PodOfPath(d.PodsDir, o.Path) == w.UID
}

// PodOfPath returns the pod in whose directory under podsDir a path lies, or "".
func PodOfPath(podsDir, path string) types.UID {
	rest, inside := strings.CutPrefix(path, podsDir+"/")
	if !inside {
		return ""
	}
	uid, _, _ := strings.Cut(rest, "/")
	return types.UID(uid)
}

// announce tells the workloads that the handover has reached them.
func (d *decision) announce(c *connection, cause handoverCause) {
	news := handedOver{cause: cause, podName: c.podName, failure: d.lastFailure}
	news.audience = slices.DeleteFunc(d.audience(), func(w v1alpha1.Workload) bool {
		return !d.hasTarget(w.UID) || slices.ContainsFunc(d.sweeps.stuck, func(s stuckPlace) bool { return d.concerns(s.Outcome, w) })
	})
	if cause.Repair {
		d.repairs++
		d.do(count{RepairDone})
	}
	if cause.Text == "" {
		d.do(lookUpFate{news})
	} else {
		news.apply(d)
	}
}

// handedOver is a finished handover whose cause is known.
type handedOver struct {
	cause    handoverCause
	podName  string
	audience []v1alpha1.Workload
	// failure is the one that led to it.
	failure *v1alpha1.EngineFailure
}

func (e handedOver) apply(d *decision) {
	reason := names.ReasonMountRepaired
	p := problem.New(reason, "was repaired: %s", e.cause.Text).WithFix(problem.User, "files that were open must be opened again")
	switch {
	case !e.cause.Repair:
		reason = names.ReasonMountMoved
		p = problem.New(reason, "was moved to mount pod %s: %s; files that were open finish on the old one", e.podName, e.cause.Text)
	case e.cause.OutOfMemory:
		p = problem.New(names.ReasonEngineOutOfMemory, "%s; %s", strings.TrimSuffix(p.Cause, "; "+protocol.FixOutOfMemory), p.Fix).
			WithFix(problem.Admin, protocol.FixOutOfMemory)
	}
	for _, w := range e.audience {
		d.tellAs(reason, w, p)
	}
	if e.cause.Repair && e.failure != nil && e.failure == d.lastFailure {
		d.lastFailure = e.failure.DeepCopy()
		d.lastFailure.Cause, d.lastFailure.OutOfMemory = e.cause.Text, e.cause.OutOfMemory
	}
}
