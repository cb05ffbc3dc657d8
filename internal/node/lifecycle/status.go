package lifecycle

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// Summary is what the rest of the plugin may know of a mount.
type Summary struct {
	Phase v1alpha1.MountPhase
	// InUse is true while the mount has a record, which the next plugin would need.
	InUse bool
	// HoldsUploads is true while a mount pod is kept for unsent files alone.
	HoldsUploads bool
	// Serving is the current connection while it lives.
	Serving handover.Source
	// Volume is the volume's name, and VolumeID its handle.
	Volume, VolumeID string
	Inline           bool
	// ReadOnly has an entry for each target's path.
	ReadOnly map[string]bool
	// Waiting says what a publish is waiting for.
	Waiting string
	// Pods are the mount pods to keep a link to.
	Pods []types.UID
}

// Outline returns the part of the summary that needs no decision.
func (m *Mount) Outline() Summary {
	s := Summary{InUse: !m.empty(), Volume: m.source.VolumeName, VolumeID: m.source.VolumeHandle, Inline: m.source.Inline, ReadOnly: map[string]bool{}, Pods: slices.Sorted(maps.Keys(m.pods))}
	if c := m.current(); c.is(connServing) {
		s.Serving = c.source
	}
	for path, t := range m.targets {
		s.ReadOnly[path] = t.readOnly
	}
	return s
}

func (d *decision) summary() Summary {
	s := d.Outline()
	s.Phase, s.HoldsUploads = d.phase(), d.told.Reason == names.ReasonUploadsPending
	switch {
	case d.leasePending():
		s.Waiting = "STS has not answered"
	case d.current().is(connServing):
		s.Waiting = "the plugin cannot write the S3Mount's status; see the plugin's log"
	case d.starting() != nil:
		s.Waiting = "its engine is still starting"
	default:
		s.Waiting = d.whyNoMounter()
	}
	return s
}

// phase is the state as the API shows it.
func (d *decision) phase() v1alpha1.MountPhase {
	c := d.current()
	switch {
	case d.state == Failed:
		return v1alpha1.MountFailed
	case d.state == Unmounted && (d.spent != "" || d.Object != nil && d.Object.Status.ReleasedPod != ""):
		return v1alpha1.MountReleased
	case d.state == Unmounted || d.state == Starting:
		return v1alpha1.MountPending
	case d.state == Kept:
		return v1alpha1.MountKept
	case d.state == Holding || d.state == Draining && !d.staying():
		return v1alpha1.MountDraining
	case c.is(connDead) || d.handover != nil && d.handover.Repair:
		return v1alpha1.MountRepairing
	case d.unresponsive(c):
		return v1alpha1.MountUnresponsive
	default:
		return v1alpha1.MountMounted
	}
}

func (d *decision) liveUpgradeBlocker() string {
	switch {
	case !d.CanMoveBeneath:
		return "the node's kernel cannot mount beneath a mount, as Linux 6.5 can"
	case len(d.nested) > 0 || d.anyTarget(func(t *target) bool { return len(t.workload.NestedMounts) > 0 }):
		return "a workload mounts another volume inside this one"
	case d.moveDelayed:
		return volume.Traits(d.source.Engine).Program + " has files that it cannot finish uploading"
	default:
		return ""
	}
}

// report tells the workloads of new trouble, and returns the status that the S3Mount should have.
func (d *decision) report() v1alpha1.S3MountStatus {
	trouble := d.trouble()
	d.tellTrouble(trouble)
	if d.Object == nil {
		if d.Synced && !d.inUse() {
			d.losses = nil // No status is left to show them.
		}
		return v1alpha1.S3MountStatus{}
	}
	shown := &d.Object.Status
	d.losses = slices.DeleteFunc(d.losses, func(loss v1alpha1.Loss) bool {
		return slices.ContainsFunc(shown.Losses, func(other v1alpha1.Loss) bool {
			return other.Time.Equal(&loss.Time) && other.Message == loss.Message && slices.Equal(other.Files, loss.Files)
		})
	})
	status := v1alpha1.S3MountStatus{
		Phase: d.phase(), Reason: trouble.Reason, ReleasedPod: cmp.Or(d.spent, shown.ReleasedPod), Published: d.published(),
		Repairs: d.repairs, LastFailure: d.lastFailure.DeepCopy(), LiveUpgradeBlocker: d.liveUpgradeBlocker(),
		Losses: lastLosses(slices.Concat(shown.Losses, d.losses)), Preload: d.preloadStatus(), Recount: d.recount(),
	}
	if trouble.Reason != "" {
		status.Message, status.Fix = d.sentence(trouble.Error()), trouble.Fix
	}
	if sent := d.forMounter(); sent != nil {
		status.Identity = sent.Description
	}
	if c := d.current(); c.is(connServing) {
		status.ServingPod = c.pod
		if d.handover != nil {
			status.ServingPod = shown.ServingPod // Not every workload has moved yet.
		}
	}
	for p := range inOrder(d.pods) {
		if d.held(p) && p.state != podAssigned {
			status.HeldPods = append(status.HeldPods, v1alpha1.HeldPod{Name: p.name, UID: p.uid})
		}
	}
	return status
}

// published returns the workloads that have the mount, and claims those that are about to get it.
func (d *decision) published() []types.UID {
	var all []types.UID
	if d.current().is(connServing) {
		for _, call := range d.publishes {
			all = append(all, call.Pod)
		}
	}
	for _, t := range d.targets {
		all = append(all, t.workload.UID)
	}
	slices.Sort(all)
	return slices.Compact(all)
}
