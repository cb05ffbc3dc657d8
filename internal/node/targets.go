package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mountpoint-operator/mountpoint-operator/internal/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/handover"
)

// errReassigned tells a publish that its workload is no longer on the S3Mount that it waited for.
var errReassigned = errors.New("the workload has moved to another mount")

// publishCall is a NodePublishVolume that waits for its mount.
type publishCall struct {
	*publishRequest
	// gone is closed when the kubelet has stopped waiting.
	gone  <-chan struct{}
	reply chan error
}

// unpublishCall is a NodeUnpublishVolume that waits for uploads.
type unpublishCall struct {
	path  string
	reply chan error
}

// await returns the mount's reply to a call.
func await(ctx context.Context, reply <-chan error) error {
	select {
	case err := <-reply:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// publish binds the current connection to each waiting target.
func (m *mount) publish() {
	m.publishes = slices.DeleteFunc(m.publishes, func(call *publishCall) bool {
		done, err := m.tryPublish(call)
		if done {
			call.reply <- err
		}
		return done
	})
}

func (m *mount) tryPublish(call *publishCall) (bool, error) {
	select {
	case <-call.gone:
		return true, context.Canceled
	default:
	}
	workload := m.listed(call.podUID)
	switch {
	case workload == nil:
		return true, errReassigned
	case m.plugin.api.tearingDown():
		return true, errTearingDown
	case m.unresponsive(m.Current):
		return true, status.Errorf(codes.Unavailable, "the engine in mount pod %s does not answer; see that pod's log", m.Current.PodName)
	case !m.Current.alive() || !m.Current.answered():
		if workload.Deadline != nil {
			return true, status.Error(codes.Aborted, "the pod is being deleted")
		}
		return false, nil
	case !slices.Contains(m.object.Status.Published, call.podUID):
		// Once the status lists it, the controller can no longer move it to another mount.
		return false, nil
	}
	m.Targets[call.path] = &target{Workload: *workload.DeepCopy(), ReadOnly: call.readOnly, Request: call.credentials, Requested: m.now}
	m.unsaved = true
	delete(m.departed, call.podUID)
	err := m.persist()
	if err == nil {
		err = fuse.Bind(m.dir(m.Current), call.path, call.readOnly || m.ReadOnly)
	}
	if err != nil {
		delete(m.Targets, call.path)
		m.unsaved = true
		return true, status.Errorf(codes.Internal, "binding the mount: %v", errors.Join(err, fuse.Remove(call.path)))
	}
	m.sweeps.eagerUntil = m.now.Add(eagerPeriod)
	m.log.Info("Published", "pod", workload.Namespace+"/"+workload.Name, "readOnly", call.readOnly)
	return true, nil
}

func (m *mount) failPublishes(cause error) {
	for _, call := range m.publishes {
		call.reply <- status.Error(codes.FailedPrecondition, cause.Error())
	}
	m.publishes = nil
}

// republish takes the fresh Secret and tokens of a target that is already bound.
func (m *mount) republish(path string, request credentials.Request) {
	if t := m.Targets[path]; t != nil {
		t.Request, t.Requested, t.Leaving = request, m.now, false
		m.unsaved, m.refresh.next = true, m.now
	}
}

// leave starts to unpublish a target. It goes on even if the kubelet stops waiting.
func (m *mount) leave(call *unpublishCall) {
	m.unpublishes = append(m.unpublishes, call)
	if t := m.Targets[call.path]; t != nil {
		t.Leaving, m.unsaved = true, true
	}
}

// unpublish removes the targets that are leaving. The last waits for uploads, so that the pod is
// not gone, nor its node drained, before its files are stored.
func (m *mount) unpublish() {
	drained := len(m.Targets) > 0 && m.drained() && len(m.Retiring) == 0
	failures := map[string]error{}
	for path, t := range m.Targets {
		m.freeSubPaths(t)
		if !t.Leaving || (len(m.Targets) == 1 && len(m.publishes) == 0 && !drained) {
			continue
		}
		if err := fuse.Remove(path); err != nil {
			failures[path] = fmt.Errorf("removing the target: %w", err)
			continue
		}
		delete(m.Targets, path)
		m.departed[t.Workload.UID], m.unsaved = true, true
		m.status.lastDeparted = &t.Workload
		m.log.Info("Unpublished", "pod", t.Workload.Namespace+"/"+t.Workload.Name)
	}
	if m.object == nil && m.plugin.api.forcedDown() && m.Current.alive() {
		// The operator has stopped waiting. It cannot kill a mount pod whose day of grace has begun.
		m.log.Info("Aborting the connection for a forced teardown", "connection", m.Current.Source)
		for _, c := range append(m.Retiring, m.Current) {
			m.abort(c)
		}
		m.Retiring = nil
	}
	if m.plugin.api.tearingDown() && m.Current != nil && m.Current.Dead && len(m.Targets) > 0 {
		// Only a forced teardown gets here. The dead mounts stay, so that no write reaches the node's disk.
		clear(m.Targets)
		m.unsaved = true
	}
	m.unpublishes = slices.DeleteFunc(m.unpublishes, func(call *unpublishCall) bool {
		done := m.Targets[call.path] == nil || failures[call.path] != nil
		if done {
			call.reply <- failures[call.path]
		}
		return done
	})
}

// freeSubPaths unmounts the subPath binds of a pod that has ended, if layers were stacked on them.
// The kubelet takes off one layer at a time, and none on which a peer's layer has appeared.
func (m *mount) freeSubPaths(t *target) {
	if t.freed || m.plugin.host.Kernel.CanMoveBeneath || m.Latest.Generation < 2 || !m.over(t) {
		return
	}
	table, err := handover.OwnTable()
	dir := filepath.Join(m.plugin.dirs.pods, string(t.Workload.UID), "volume-subpaths", m.Source.VolumeName)
	for _, mount := range table {
		if filepath.Dir(filepath.Dir(mount.Mountpoint)) == dir {
			err = errors.Join(err, fuse.Detach(mount.Mountpoint))
		}
	}
	if t.freed = err == nil; !t.freed {
		m.log.Error(err, "Cannot unmount a pod's subPaths")
	}
}
