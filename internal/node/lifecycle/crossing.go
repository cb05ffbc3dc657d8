package lifecycle

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const (
	// pauseTimeout is how long the workloads stay with the old engine if the new one is not paused. An older mounter never does that.
	pauseTimeout = protocol.MaxPause
	// closeAllowance is how long a file that was being written at the swap has, once the old engine has answered, to reach the old queue.
	closeAllowance = 250 * time.Millisecond
)

// crossing takes the workloads from a live engine that queues writes to the current one.
//
// The new engine does not see the old one's queue. A workload that changed one of those files again
// would start from an older version, and one of the two uploads would be lost. So the new engine is
// paused from before the swap until the old one has stored the files that were closed by then.
type crossing struct {
	// from is the old engine's pod. It is empty if there is no crossing.
	from  types.UID
	step  crossingStep
	since time.Time
	// counted is when the old connection's requests were last counted. returned is when those from
	// before the swap had been answered, and seen is when its queue was first read after that.
	counted, returned, seen time.Time
	warned                  bool
}

type crossingStep int

const (
	crossingDue crossingStep = iota
	crossingStaging
	crossingStaged
	crossingPausing
	crossingSwapping
	crossingFlushing
)

func (x *crossing) enter(step crossingStep, now time.Time) { x.step, x.since = step, now }

// toCrossFrom returns the pod of a live engine that workloads may still have, if it queues writes.
func (d *decision) toCrossFrom() types.UID {
	if c := d.current(); c != nil && c.crossing.from != "" {
		return c.crossing.from // The current engine has died halfway.
	} else if c.is(connServing) && d.queuesWrites() {
		return c.pod
	}
	return ""
}

// cross advances c's crossing, and reports whether there is none left.
func (d *decision) cross(c *connection, plan handover.Plan) bool {
	x, to, said := &c.crossing, d.pods[c.pod], d.mounterOf(c)
	paused := said != nil && said.Paused
	switch {
	case x.from == "":
		if paused && d.await(c.resumed.Add(time.Second)) {
			c.resumed = d.now
			d.do(send{to.session, protocol.Request{Resume: true}})
		}
		return true
	case said == nil:
	case x.step == crossingDue && paused: // An earlier plugin got that far.
		x.enter(crossingFlushing, d.now)
		d.wakeAt(d.now)
	case x.step == crossingDue && c.answered():
		x.enter(crossingStaging, d.now)
		d.do(stage{plan, d.now})
	case x.step == crossingStaged:
		x.enter(crossingPausing, d.now)
		d.await(x.since.Add(pauseTimeout))
		d.do(send{to.session, protocol.Request{Pause: true}})
	case x.step == crossingPausing && (paused || d.await(x.since.Add(pauseTimeout))):
		x.enter(crossingSwapping, d.now)
		d.do(commit{c.source})
	case x.step == crossingSwapping && d.await(x.since.Add(protocol.MaxPause)), // A path leads through a hung file system.
		x.step == crossingFlushing && (!paused || d.sentClosedFiles(x)):
		c.crossing = crossing{}
		d.wakeAt(d.now)
	}
	return false
}

// sentClosedFiles reports whether the old engine has stored the files that were closed before the swap.
func (d *decision) sentClosedFiles(x *crossing) bool {
	from := d.pods[x.from]
	if from == nil || !d.held(from) {
		return true
	}
	if old := d.liveOn(from); old.retiring() {
		s, verdict := &from.survey, protocol.UploadsUnknown
		if d.callersReturned(x, old) {
			verdict = s.uploadsSince(x.returned.Add(closeAllowance))
		}
		if verdict == protocol.UploadsPending && x.seen.IsZero() {
			x.seen = d.now
		}
		// A file that is still open stays pending. One that was in the queue then would linger by now.
		if verdict == protocol.UploadsNone ||
			verdict == protocol.UploadsPending && s.answer.Lingering == 0 && s.answerAsked.After(x.seen.Add(protocol.LingerAfter)) {
			return true
		}
		d.ask(from, x.since)
	} else {
		x.seen = time.Time{} // The next engine there knows nothing of what lingers.
	}
	if !x.warned && d.await(x.since.Add(2*settleTimeout)) {
		x.warned = true
		d.warn(problem.New(names.ReasonMoveDelayed,
			"keeps its callers waiting until mount pod %s has stored its files, for at most %.0f s; if one of them is changed after that and before its upload, a change is lost%s",
			from.name, protocol.MaxPause.Seconds(), d.fileList(from.survey.answer.Names)))
	}
	return false
}

// callersReturned waits for a moment at which the old engine has no request, since a caller that
// waits for a listing there is yet to write. Open files can keep it busy for ever, so that has a limit.
func (d *decision) callersReturned(x *crossing, old *connection) bool {
	switch {
	case !x.returned.IsZero():
	case old.lastIdle.After(x.since) || d.await(x.since.Add(settleTimeout)):
		x.returned = d.now
	case d.await(x.counted.Add(quietPeriod)):
		x.counted = d.now
		d.await(x.counted.Add(quietPeriod))
		d.do(countRequests{old.source, old.device})
	}
	return !x.returned.IsZero()
}

type stage struct {
	plan  handover.Plan
	since time.Time
}

func (a stage) perform(l *Loop) Event {
	l.Apart(func() Event {
		l.logError(l.Kernel.Stage(a.plan, a.since), "Cannot prepare a move")
		return crossed{a.plan.Current, crossingStaged}
	})
	return nil
}

type commit struct{ source handover.Source }

func (a commit) perform(l *Loop) Event {
	l.Apart(func() Event {
		l.Kernel.Commit(a.source)
		return crossed{a.source, crossingFlushing}
	})
	return nil
}

// crossed says that a crossing has reached a step.
type crossed struct {
	source handover.Source
	step   crossingStep
}

func (e crossed) apply(d *decision) {
	if c := d.connection(e.source); c != nil {
		c.crossing.enter(e.step, d.now)
	}
}
