package explain

import (
	"context"
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

const reasonSnapshotFailed = "SnapshotFailed"

// Snapshot is a VolumeSnapshot, and its events from the oldest on.
type Snapshot struct {
	*snapshotv1.VolumeSnapshot
	Events []corev1.Event
}

// CollectSnapshot reads the evidence on a VolumeSnapshot, all of which is in its namespace.
func CollectSnapshot(ctx context.Context, v *view.View, namespace, name string) (*Evidence, error) {
	object, found := "volumesnapshot/"+name, view.Get[snapshotv1.VolumeSnapshot](ctx, v, namespace, name)
	if err := needed(found, object, namespace); err != nil {
		return nil, err
	}
	events, _ := v.Events(ctx, namespace, found.Value.UID) // they only add detail
	return &Evidence{Object: object, Namespace: namespace, Snapshot: &Snapshot{found.Value, events}}, nil
}

func (s *Snapshot) diagnose(r *Diagnosis, subject string, now time.Time) {
	found := s.check(now)
	r.Summary = subject + " shows no problem, but cannot be restored now."
	switch found.state {
	case OK:
		r.Verdict, r.Summary = Healthy, subject+" is healthy."
	case Broken:
		r.Verdict, r.Summary = Problem, fmt.Sprintf("%s has a problem: %s.", subject, found.problem.Reason)
	}
	r.Volumes = []Chain{{Verdict: r.Verdict, Problem: found.problem, Links: []Link{{Name: LinkSnapshot, State: found.state, Detail: found.detail}}}}
}

func (s *Snapshot) check(now time.Time) finding {
	status := ptr.Deref(s.Status, snapshotv1.VolumeSnapshotStatus{})
	progress := copyProgress(s.Events, now)
	switch ready := ptr.Deref(status.ReadyToUse, false); {
	case status.Error != nil && (ready || progress == ""):
		return brokenBy(problem.Read(reasonSnapshotFailed, ptr.Deref(status.Error.Message, ""), ""), "check the snapshot's source and its VolumeSnapshotClass")
	case s.DeletionTimestamp != nil:
		return waiting("%s is being deleted, after any restore from it", s.Name)
	case ready && status.RestoreSize != nil:
		return fine("%s is ready for a claim of at least %s", s.Name, status.RestoreSize)
	case ready:
		return fine("%s is ready", s.Name)
	case progress != "":
		return waiting("%s", progress)
	case s.Status == nil && now.Sub(s.CreationTimestamp.Time) > time.Minute:
		return broken("SnapshotControllerDown", "the cluster's snapshot controller has not taken up snapshot "+s.Name, "ask an admin to install or repair it")
	}
	return waiting("%s is being taken", s.Name)
}

// copyProgress returns the last word on a copy, unless a warning has followed it.
func copyProgress(events []corev1.Event, now time.Time) string {
	for _, event := range slices.Backward(events) {
		if event.Reason == names.ReasonCopying {
			return fmt.Sprintf("%s, reported %s ago", eventProblem(event).Cause, duration.HumanDuration(max(now.Sub(view.EventTime(&event)), 0)))
		}
		if event.Type == corev1.EventTypeWarning && event.Reason != "ProvisioningWarning" {
			break
		}
	}
	return ""
}
