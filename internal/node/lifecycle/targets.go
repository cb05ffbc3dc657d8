package lifecycle

import (
	"errors"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
)

// Answers to a Publish that no engine could change.
var (
	// ErrReassigned means that the workload is no longer on the S3Mount that it waited for.
	ErrReassigned = errors.New("the workload has moved to another mount")
	// ErrTearingDown means that no new workload gets a volume.
	ErrTearingDown = status.Error(codes.FailedPrecondition, "the driver is being removed, as its MountpointCluster was deleted")
)

// target is the bind mount that gives one workload the volume.
type target struct {
	path     string
	workload v1alpha1.Workload
	readOnly bool
	// request is the kubelet's last, made at requested.
	request   credentials.Request
	requested time.Time
	// leaving is true once the kubelet has asked to unpublish the target. waiters are its open calls.
	leaving bool
	waiters []chan<- error
	// freed is true once its subPath binds are unmounted.
	freed bool
	// retryAt paces the attempts to unmount after one has failed.
	retryAt time.Time
}

// listed returns the workload if the S3Mount's spec has it.
func (d *decision) listed(uid types.UID) *v1alpha1.Workload {
	if d.Object == nil {
		return nil
	}
	return d.Object.Spec.Workload(uid)
}

func (d *decision) followWorkloads() {
	for _, t := range d.targets {
		if w := d.listed(t.workload.UID); w != nil {
			t.workload = *w
		}
		if t.workload.Deadline != nil {
			d.await(t.workload.Deadline.Time)
		}
	}
	maps.DeleteFunc(d.departed, func(uid types.UID, _ bool) bool { return d.listed(uid) == nil })
}

func (m *Mount) anyTarget(match func(*target) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.targets)), match)
}

func (m *Mount) hasTarget(uid types.UID) bool {
	return m.anyTarget(func(t *target) bool { return t.workload.UID == uid })
}

// staying reports whether the kubelet has yet to unpublish a target.
func (m *Mount) staying() bool { return m.anyTarget(func(t *target) bool { return !t.leaving }) }

// over reports whether a target's pod has ended or is past its grace period.
func (d *decision) over(t *target) bool {
	// An S3Mount that is missing proves nothing: the controller makes it again for running pods.
	finished := d.Object != nil && d.listed(t.workload.UID) == nil
	return t.leaving || finished || t.workload.Deadline != nil && d.reached(t.workload.Deadline.Time)
}

// expected reports whether the spec lists a workload for which the kubelet has yet to ask.
func (d *decision) expected() bool {
	return d.Object != nil && !d.tearingDown() && slices.ContainsFunc(d.Object.Spec.Workloads, func(w v1alpha1.Workload) bool {
		return w.Deadline == nil && !d.departed[w.UID] && !d.hasTarget(w.UID)
	})
}

// needed reports whether a workload uses the mount or is about to. An expected workload counts
// only when there is no target, so the last target still waits for its uploads.
func (d *decision) needed() bool {
	return len(d.publishes) > 0 || d.anyTarget(func(t *target) bool { return !d.over(t) }) || len(d.targets) == 0 && d.expected()
}

// publish binds the current connection to each waiting target.
func (d *decision) publish() {
	c := d.current()
	d.publishes = slices.DeleteFunc(d.publishes, func(call Publish) bool {
		switch workload := d.listed(call.Pod); {
		case workload == nil:
			d.do(reply{call.Reply, ErrReassigned})
		case d.tearingDown():
			d.do(reply{call.Reply, ErrTearingDown})
		case d.unresponsive(c):
			d.do(reply{call.Reply, status.Errorf(codes.Unavailable, "the engine in mount pod %s does not answer; see that pod's log", c.podName)})
		case !c.is(connServing) || !c.answered() || d.leasePending():
			if workload.Deadline == nil {
				return false
			}
			d.do(reply{call.Reply, status.Error(codes.Aborted, "the pod is being deleted")})
		case !slices.Contains(d.Object.Status.Published, call.Pod):
			return false // Once the status lists it, the controller can no longer move it to another mount.
		default:
			d.targets[call.Path] = &target{path: call.Path, workload: *workload, readOnly: call.ReadOnly, request: call.Request, requested: d.now}
			delete(d.departed, call.Pod)
			d.sweeps.eagerUntil = d.now.Add(eagerPeriod)
			d.do(bind{c.source, call.Path, call.ReadOnly || d.readOnly, call.Reply})
		}
		return true
	})
}

// unpublish removes the targets that are leaving. The last waits for uploads, so that the pod is
// not gone, nor its node drained, before its files are stored.
func (d *decision) unpublish() {
	c, left := d.current(), len(d.targets)
	for t := range inOrder(d.targets) {
		if !d.await(t.retryAt) {
			continue
		}
		// The kubelet does not unmount a subPath whose directory has gone, waits for one whose engine is
		// frozen, and takes off one layer at a time. Each would leave the pod Terminating.
		if !t.freed && (d.over(t) || t.workload.Deadline != nil && d.unresponsive(c)) {
			t.freed = true
			d.do(freeSubPaths{t.path, t.workload.UID, d.source.VolumeName})
		}
		switch {
		case t.leaving && (left > 1 || len(d.publishes) > 0 || d.state == Holding || d.state == Draining && d.drained()):
			left--
			d.do(unbind{t.path})
		case !t.leaving && d.tearingDown() && c.is(connDead):
			// Only a forced teardown gets here. The dead mount stays, so that no write reaches the node's disk.
			delete(d.targets, t.path)
		}
	}
}

// audience returns the workloads that hear of what happens to the mount.
func (d *decision) audience() []v1alpha1.Workload {
	var all []v1alpha1.Workload
	add := func(w v1alpha1.Workload) {
		if !slices.ContainsFunc(all, func(other v1alpha1.Workload) bool { return other.UID == w.UID }) {
			all = append(all, w)
		}
	}
	for t := range inOrder(d.targets) {
		add(t.workload)
	}
	if d.Object != nil {
		for _, w := range d.Object.Spec.Workloads {
			add(w)
		}
	}
	return all
}
