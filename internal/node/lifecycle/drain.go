package lifecycle

import (
	"slices"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// stallTimeout is how long uploads may stand still, once every workload has ended, before the
// workloads are let go.
const stallTimeout = time.Minute

// After maxDrainCrashes crashes in one drain, only a stored file counts as progress.
const maxDrainCrashes = 2

// flushWatch follows the kernel's count of the requests that a connection's engine has not answered.
// A file that is empty, or was closed by another thread, is uploaded during such a request.
type flushWatch struct {
	began, counted time.Time
	// quiet is the first reading of an unbroken run without a request. lastQuiet is the latest such reading.
	quiet, lastQuiet time.Time
}

// ending reports whether no workload will write again, so that every connection is to be flushed.
func (m *Mount) ending() bool { return m.state == Draining || m.state == Holding }

// drain follows the uploads of each connection that is to end. It ends the retiring ones that are
// done, and breaks a stall.
func (d *decision) drain() {
	for _, c := range slices.Clone(d.connections) {
		d.checkUse(c)
		if toEnd := c.is(connFlushing) || d.ending() && c.is(connServing, connReplaced, connDetached); !toEnd {
			c.flush = flushWatch{}
			continue
		}
		if c.retiring() && d.flushed(c) && (c.is(connFlushing) || !d.staying()) {
			d.end(c)
			continue
		}
		if c.flush.began.IsZero() {
			c.flush.began = d.now
		}
		if d.await(c.flush.counted.Add(d.pace(c.flush.began))) {
			c.flush.counted = d.now
			d.do(countRequests{c.source, c.device})
		}
		d.ask(d.pods[c.pod], c.flush.began)
	}
	switch {
	case !d.ending():
	case d.state == Holding && d.stalled():
		d.progressed = d.now
		d.breakStall()
	case d.stored():
		d.progressed = d.now
	default:
		d.await(d.progressed.Add(stallTimeout))
	}
}

// checkUse looks for processes that still have a file open on a detached connection.
func (d *decision) checkUse(c *connection) {
	if c.is(connDetached) && !c.checkingUse && d.await(c.nextUseCheck) {
		c.checkingUse = true
		d.do(checkUse{c.source, c.device})
	}
}

// flushed reports whether all that was written through c is in the store.
func (d *decision) flushed(c *connection) bool {
	if d.state == Kept || d.readOnly && d.ending() && !d.staying() {
		return true
	}
	// The queue must be read after the last close has reached it.
	settled := c.flush.quiet.Add(quietPeriod)
	if c.flush.quiet.IsZero() || c.flush.lastQuiet.Before(settled) {
		return false
	}
	return !d.queuesWrites() || d.pods[c.pod].survey.uploadsSince(settled) == protocol.UploadsNone
}

// stored reports whether everything that was written to the mount is in the store.
func (d *decision) stored() bool {
	return d.findPod((*pod).holdsFiles) == nil &&
		d.findConnection(func(c *connection) bool { return (c.is(connServing) || c.retiring()) && !d.flushed(c) }) == nil
}

// drained reports whether nothing would be lost with the current connection and every mount pod.
func (d *decision) drained() bool {
	return d.stored() && d.findConnection((*connection).retiring) == nil
}

func (d *decision) stalled() bool { return d.reached(d.progressed.Add(stallTimeout)) && !d.stored() }

// breakStall aborts each connection on which callers are stuck, so that their pods can end. Queued
// files stay on their mount pod's disk for the next engine. Without a queue, what is in flight is lost.
func (d *decision) breakStall() {
	for _, c := range slices.Clone(d.connections) {
		if !c.is(connServing) && !c.retiring() || d.flushed(c) {
			continue
		}
		blocked := d.reached(c.flush.began.Add(unresponsiveAfter)) && d.reached(c.flush.lastQuiet.Add(unresponsiveAfter))
		switch {
		case !d.queuesWrites():
			d.lose(d.pods[c.pod].survey.answer.Names, "was cut off, as its pods have ended and nothing has reached the store for %.0f s; files that were still being uploaded may be lost",
				stallTimeout.Seconds())
			d.end(c)
		case blocked:
			d.interrupt(c)
		}
	}
}

// idle reports whether no workload has the mount or is about to.
func (d *decision) idle() bool {
	return d.Synced && len(d.targets) == 0 && !d.needed()
}

// unmount ends the last connection of an idle mount once its uploads are stored, unless the mount is to be kept.
func (d *decision) unmount() {
	if !d.idle() || !d.drained() {
		return
	}
	if d.keeps() {
		d.dropStarting()
		d.enter(Kept)
		return
	}
	for _, c := range slices.Clone(d.connections) {
		d.end(c)
	}
	d.do(forgetMount{})
	d.connections, d.credentials, d.handover, d.nested = nil, nil, nil, nil
	d.sweeps, d.starts, d.lease = sweepState{}, startState{}, leaseState{}
}
