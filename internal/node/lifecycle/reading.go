package lifecycle

import (
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// preloadState is the latest preload. Each connection has its own, as a new engine starts with an empty cache.
type preloadState struct {
	Source handover.Source        `json:"source"`
	Status v1alpha1.PreloadStatus `json:"status"`
	// began is zero unless it is running. It tells a run's reports from those of one that was stopped.
	began time.Time
}

func (p *preloadState) ended() bool {
	return p.Status.Phase == v1alpha1.PreloadComplete || p.Status.Phase == v1alpha1.PreloadIncomplete
}

// prepareReading tunes each connection. It runs the preload on the current one once that has answered, except in
// a drain, which waits for the kernel's requests to end.
func (d *decision) prepareReading() {
	c, p := d.current(), &d.preload
	usable := c.is(connServing) && c.answered()
	for _, other := range d.connections {
		d.tune(other)
	}
	wanted := usable && d.reading.Preload != nil && (d.readOnly || !d.ending())
	if !p.began.IsZero() && (!wanted || p.Source != c.source) {
		p.began = time.Time{}
		d.do(stopPreload{})
	}
	if wanted && p.began.IsZero() && (p.Source != c.source || !p.ended()) {
		*p = preloadState{Source: c.source, Status: v1alpha1.PreloadStatus{Phase: v1alpha1.PreloadLoading}, began: d.now}
		d.do(startPreload{c.source, d.reading.Preload, d.cacheSize, d.now})
	}
}

// tune sets the read-ahead of a connection that has answered, before any workload gets it, and then keeps its queue
// in step with its open files. That goes on after it has been replaced, as those files may still be read.
func (d *decision) tune(c *connection) {
	if d.reading.ReadAhead == 0 || !c.answered() || !c.is(connServing, connReplaced, connDetached) {
		return
	}
	if c.queue == 0 && c.is(connServing) {
		d.do(setReadAhead{c.device, d.reading.ReadAhead})
	}
	queue := volume.ReadQueue
	if state := d.mounterOf(c); state != nil && state.OneFile {
		queue = 1
	}
	if queue != c.queue {
		c.queue = queue
		d.do(setQueue{c.device, queue})
	}
}

// Leave is for a plugin that stops. It gives each connection its long queue back, since nobody could lengthen
// a short one when a second file is opened.
func (l *Loop) Leave() {
	for _, c := range l.mount.connections {
		if c.queue == 1 && c.answered() && !c.is(connDead) {
			setQueue{c.device, volume.ReadQueue}.perform(l)
		}
	}
}

func (d *decision) preloadStatus() *v1alpha1.PreloadStatus {
	if c := d.current(); c.is(connServing) && c.source == d.preload.Source {
		return new(d.preload.Status)
	}
	return nil
}

type setReadAhead struct {
	device uint64
	size   int64
}

func (a setReadAhead) perform(l *Loop) Event {
	if err := l.Kernel.SetReadAhead(a.device, a.size); err != nil {
		return readAheadRefused{err}
	}
	return nil
}

type setQueue struct {
	device uint64
	length int
}

func (a setQueue) perform(l *Loop) Event {
	l.logError(l.Kernel.SetQueue(a.device, a.length), "Cannot set a connection's queue")
	return nil
}

type readAheadRefused struct{ err error }

func (e readAheadRefused) apply(d *decision) {
	d.warn(problem.New(names.ReasonReadAheadNotSet, "is mounted with the kernel's own read-ahead, so mapped files load slowly: %v", e.err).
		WithFix(problem.Admin, "let the node plugin write under the node's /sys"))
}

type startPreload struct {
	source   handover.Source
	patterns volume.Patterns
	capacity int64
	began    time.Time
}

func (a startPreload) perform(l *Loop) Event {
	l.Preloader.Start(a.source, a.patterns, a.capacity, func(status v1alpha1.PreloadStatus) Event { return preloaded{a.source, a.began, status} })
	return nil
}

type stopPreload struct{}

func (stopPreload) perform(l *Loop) Event {
	l.Preloader.Stop()
	return nil
}

// preloaded is a preload's progress or its end.
type preloaded struct {
	source handover.Source
	began  time.Time
	status v1alpha1.PreloadStatus
}

func (e preloaded) apply(d *decision) {
	p := &d.preload
	if p.Source != e.source || !p.began.Equal(e.began) {
		return
	}
	if p.Status = e.status; !p.ended() {
		return
	}
	took := d.now.Sub(p.began).Seconds()
	if p.began = (time.Time{}); e.status.Phase == v1alpha1.PreloadIncomplete {
		d.warn(problem.Read(names.ReasonPreloadIncomplete, "is not wholly preloaded: "+e.status.Message, ""))
		return
	}
	for _, w := range d.audience() {
		d.tell(w, problem.New(names.ReasonPreloaded, "is preloaded: %s in %.1f s", volume.FormatBytes(e.status.Bytes), took))
	}
}
