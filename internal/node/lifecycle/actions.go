package lifecycle

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// Action is something that a decision wants done. It returns its result, or nil if it has none or
// runs apart. Whatever may wait for an engine or the API server runs apart.
type Action interface{ perform(*Loop) Event }

type resolve struct {
	source  v1alpha1.MountSource
	request credentials.Request
}

func (a resolve) perform(l *Loop) Event {
	found, err := l.Cluster.Credentials(a.source, a.request)
	return resolved{found, err}
}

type startEngine struct {
	source   handover.Source
	readOnly bool
	session  Session
	pod      string
	mount    protocol.Mount
}

func (a startEngine) perform(l *Loop) Event {
	if l.unsaved != nil {
		return mounted{source: a.source, err: l.unsaved}
	}
	options := fuse.Options{ReadOnly: a.readOnly}
	if parsed, err := volume.Parse(a.mount.Source); err == nil { // The mounter reports a source that does not parse.
		options.OpenToAll, options.RequestSize = parsed.OpenToAll(), parsed.Reading.RequestSize()
	}
	file, device, err := l.Kernel.Mount(a.source, a.mount.Source.Engine, options)
	if err == nil {
		l.Log.Info("Starting an engine", "connection", a.source, "pod", a.pod, "identity", a.mount.Credentials.Description)
		l.Mounters.Send(a.session, protocol.Request{Mount: &a.mount}, file)
	}
	return mounted{a.source, device, err}
}

type send struct {
	session Session
	request protocol.Request
}

func (a send) perform(l *Loop) Event {
	l.Mounters.Send(a.session, a.request, nil)
	return nil
}

type abort struct{ source handover.Source }

func (a abort) perform(l *Loop) Event {
	l.Log.Info("Ending a connection", "connection", a.source)
	l.logError(l.Kernel.Abort(a.source), "Cannot unmount a connection")
	return nil
}

type forgetMount struct{}

func (forgetMount) perform(l *Loop) Event {
	l.logError(l.Kernel.Forget(), "Cannot erase what was kept for the next connection")
	return nil
}

type probe struct{ source handover.Source }

func (a probe) perform(l *Loop) Event {
	l.Apart(func() Event { return probed{a.source, l.Kernel.Probe(a.source)} })
	return nil
}

type countRequests struct {
	source handover.Source
	device uint64
}

func (a countRequests) perform(l *Loop) Event {
	waiting, err := l.Kernel.Waiting(a.device)
	l.logError(err, "Cannot count a connection's requests")
	return counted{a.source, err == nil && waiting == 0}
}

type checkUse struct {
	source handover.Source
	device uint64
}

func (a checkUse) perform(l *Loop) Event {
	l.Apart(func() Event {
		began := l.Clock.Now()
		inUse, err := l.Kernel.InUse(a.device)
		l.logError(err, "Cannot tell whether a connection has open files")
		return useChecked{a.source, err == nil && !inUse, l.Clock.Since(began)}
	})
	return nil
}

type sweep struct {
	plan  handover.Plan
	since time.Time
}

func (a sweep) perform(l *Loop) Event {
	l.Apart(func() Event {
		result, err := l.Kernel.Sweep(a.plan, a.since)
		l.logError(err, "A sweep did not finish")
		return swept{a.plan.Current, result, err}
	})
	return nil
}

type bind struct {
	source   handover.Source
	path     string
	readOnly bool
	reply    chan<- error
}

func (a bind) perform(l *Loop) Event {
	err := l.unsaved
	if err == nil {
		l.Log.Info("Publishing", "target", a.path, "readOnly", a.readOnly)
		err = l.Kernel.Bind(a.source, a.path, a.readOnly)
	}
	return bound{a.path, a.reply, err}
}

type unbind struct{ path string }

func (a unbind) perform(l *Loop) Event {
	l.Log.Info("Unpublishing", "target", a.path)
	return unbound{a.path, l.Kernel.Unbind(a.path)}
}

type freeSubPaths struct {
	path       string
	pod        types.UID
	volumeName string
}

func (a freeSubPaths) perform(l *Loop) Event {
	if err := l.Kernel.FreeSubPaths(a.pod, a.volumeName); err != nil {
		l.logError(err, "Cannot unmount a pod's subPaths")
		return subPathsStuck{a.path}
	}
	return nil
}

// reply answers a call from the kubelet.
type reply struct {
	to  chan<- error
	err error
}

func (a reply) perform(*Loop) Event {
	a.to <- a.err
	return nil
}

func (n News) perform(l *Loop) Event {
	l.Cluster.Tell(n)
	return nil
}

// lookUpFate finds a handover's cause in the old mount pod's status.
type lookUpFate struct{ news handedOver }

func (a lookUpFate) perform(l *Loop) Event {
	l.Apart(func() Event {
		fate := l.Cluster.Fate(a.news.cause.Pod, a.news.cause.Since)
		a.news.cause.Text, a.news.cause.OutOfMemory = fate.Cause, fate.OutOfMemory
		return a.news
	})
	return nil
}

type count struct{ counter Counter }

func (a count) perform(l *Loop) Event {
	l.Cluster.Count(a.counter)
	return nil
}

type logFailure struct {
	what  string
	cause error
}

func (a logFailure) perform(l *Loop) Event {
	l.Log.Info(a.what, "cause", fmt.Sprint(a.cause))
	return nil
}
