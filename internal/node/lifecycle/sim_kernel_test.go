package lifecycle

import (
	"errors"
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
)

// simConn is a FUSE connection.
type simConn struct {
	source   handover.Source
	readOnly bool
	// pod is the mount pod whose engine serves it, from when that has started.
	pod           *simPod
	dead, removed bool
	// tuned is true once its read-ahead was to be set, and preloaded once a preload has ended on it.
	tuned     bool
	queue     int
	preloaded bool
	// uploading is true while the kernel waits for the engine to store a file that was closed at stuckSince.
	uploading  bool
	stuckSince time.Time
	// listing is true while a caller waits for a listing.
	listing bool
}

func (c *simConn) end() {
	if c.dead = true; c.pod != nil && c.pod.conn == c {
		c.pod.endEngine("its connection ended")
	}
}

func (c *simConn) answers() bool {
	return !c.dead && c.pod != nil && !c.pod.frozen && !c.pod.state.Paused
}

func (s *sim) conn(source handover.Source) *simConn {
	for _, c := range s.conns {
		if c.source == source {
			return c
		}
	}
	return &simConn{dead: true}
}

type simKernel struct{ *sim }

func (k simKernel) Mount(source handover.Source, _ v1alpha1.Engine, options fuse.Options) (*os.File, uint64, error) {
	readOnly := options.ReadOnly
	k.must(!slices.ContainsFunc(k.conns, func(c *simConn) bool { return c.source == source && !c.removed }), "a connection's name is used twice")
	k.must(readOnly || !k.source.ReadOnly, "a read-only volume has a writable connection")
	k.must(len(k.conns) < 40+5*int(k.now().Sub(simStart).Seconds()), "engines are started without a pause")
	k.conns = append([]*simConn{{source: source, readOnly: readOnly}}, k.conns...)
	return nil, uint64(len(k.conns)), nil
}

func (k simKernel) device(number uint64) *simConn { return k.conns[len(k.conns)-int(number)] }

func (k simKernel) Abort(source handover.Source) error {
	c := k.conn(source)
	if !c.dead && c.pod != nil && !c.pod.discarded {
		for _, w := range k.workloads {
			k.must(w.conn != c && w.open != c || w.deadline != nil, "a connection is ended under a workload")
		}
		k.must(!c.uploading || k.now().Sub(c.stuckSince) >= stallTimeout, "an upload is cut off before its deadline")
		if c.uploading {
			k.doomed = append(k.doomed, 0)
		}
	}
	c.removed = true
	c.end()
	return nil
}

func (simKernel) Forget() error { return nil }

func (k simKernel) Probe(source handover.Source) bool {
	c := k.conn(source)
	if !c.dead && !c.answers() {
		panic(blocked{})
	}
	return !c.dead
}

func (k simKernel) Waiting(device uint64) (int, error) {
	switch c := k.device(device); {
	case c.removed:
		return 0, os.ErrNotExist
	case !c.dead && (c.uploading || c.listing || k.preload != nil && k.preload.conn == c):
		return 1, nil
	}
	return 0, nil
}

func (k simKernel) InUse(device uint64) (bool, error) {
	c := k.device(device)
	return k.preload != nil && k.preload.conn == c || slices.ContainsFunc(k.workloads, func(w *simWorkload) bool { return w.open == c }), nil
}

func (k simKernel) workloadAt(path string) *simWorkload {
	for _, w := range k.workloads {
		if w.path() == path {
			return w
		}
	}
	return &simWorkload{}
}

func (k simKernel) Bind(source handover.Source, path string, readOnly bool) error {
	w := k.workloadAt(path)
	k.must(readOnly || !w.readOnly && !k.source.ReadOnly, "a read-only target is writable")
	k.give(w, source)
	return nil
}

func (k simKernel) Bound(path string) (bool, error) { return k.workloadAt(path).conn != nil, nil }

func (k simKernel) Unbind(path string) error {
	k.workloadAt(path).conn = nil
	return nil
}

func (simKernel) FreeSubPaths(types.UID, string) error { return nil }

func (k simKernel) Stage(plan handover.Plan, _ time.Time) error {
	k.Probe(plan.Current)
	return nil
}

func (k simKernel) Commit(source handover.Source) {
	for _, w := range k.workloads {
		if w.conn != nil && source.Replaces(w.conn.source) {
			w.conn = k.conn(source)
		}
	}
}

func (k simKernel) Sweep(plan handover.Plan, _ time.Time) (result SweepResult, err error) {
	if !k.Probe(plan.Current) {
		return result, errors.New("the engine ended meanwhile")
	}
	for _, w := range k.workloads {
		if w.conn != nil && plan.Current.Replaces(w.conn.source) {
			old := w.conn.pod
			k.must(old.queued == nil || old.discarded || old == k.conn(plan.Current).pod, "a workload is taken away from its unsent files")
			result.Outcomes = append(result.Outcomes, handover.Outcome{Old: w.conn.source, Pod: w.uid})
			k.give(w, plan.Current)
		}
	}
	return result, nil
}
