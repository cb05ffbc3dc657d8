package lifecycle

import (
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	// settleTimeout is how long a live move waits for a moment at which the write cache is empty.
	settleTimeout = 10 * time.Second
	// recheckTimeout is how long a ready new engine waits for the old one to report its queue. Then the new one is ended.
	recheckTimeout = 2 * time.Second
)

// successor returns the assigned pod if it can take over from the live engine, and otherwise nil.
func (d *decision) successor() *pod {
	p := d.assigned()
	if !p.reachable() || p.uid == d.current().pod || p.holdsFiles() || d.tearingDown() || d.current().crossing.from != "" {
		return nil
	}
	if c := d.liveOn(p); c != nil && !c.is(connStarting) {
		return nil
	}
	return p
}

// move hands the workloads over to the successor. They will wait for the old engine's queue (see
// crossing), so that is read before the new engine starts, and again before it takes over.
func (d *decision) move() {
	from, to, next := d.pods[d.current().pod], d.successor(), d.starting()
	switch {
	case next != nil && next.pod != to.uid:
		d.dropStarting()
		d.wakeAt(d.now)
	case next == nil && d.await(d.starts.notBefore):
		if d.settled(from, later(d.entered, d.starts.notBefore)) {
			d.launch(to, connStarting)
		} else {
			d.delayMove(from)
		}
	case next == nil || next.ready.IsZero():
	case d.settled(from, next.ready):
		d.promote(next)
	case from.survey.answers(next.ready) || d.await(next.ready.Add(recheckTimeout)):
		// End the new engine and try later. The wait can be long.
		d.dropStarting()
		d.starts.notBefore = d.now.Add(time.Second)
		d.wakeAt(d.starts.notBefore)
	default:
		d.ask(from, next.ready)
	}
}

// settled reports whether p has said, since the given time, that its queue allows a move. A busy
// queue is never empty, so after a while it is enough that every file leaves it promptly.
func (d *decision) settled(p *pod, since time.Time) bool {
	uploads := p.survey.uploadsSince(since)
	return !d.queuesWrites() || uploads == protocol.UploadsNone ||
		uploads == protocol.UploadsPending && p.survey.answer.Lingering == 0 && d.reached(d.entered.Add(settleTimeout))
}

func (d *decision) delayMove(from *pod) {
	d.ask(from, d.entered)
	// A busy queue is accepted at settleTimeout, and its answer gets a second to come.
	d.await(d.entered.Add(settleTimeout))
	if d.moveDelayed || !d.await(d.entered.Add(settleTimeout+time.Second)) {
		return
	}
	silent := from.survey.uploadsSince(d.now.Add(-settleTimeout)) == protocol.UploadsUnknown
	switch program := volume.Traits(d.source.Engine).Program; {
	case silent:
		d.warn(problem.New(names.ReasonMoveDelayed, "stays on mount pod %s until %s says whether it has stored its files", from.name, program).
			WithFix(problem.Admin, "if this lasts, see that pod's log"))
	case from.survey.answer.Lingering > 0:
		d.warn(problem.New(names.ReasonMoveDelayed, "stays on mount pod %s until %s has stored its files, which upload slowly or keep changing%s",
			from.name, program, d.fileList(from.survey.answer.Names)))
	default:
		return
	}
	d.moveDelayed = true
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
