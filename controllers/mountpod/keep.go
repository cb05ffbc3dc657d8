package mountpod

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// leavingTaints are what Cluster Autoscaler and Karpenter put on a node that they are about to remove.
var leavingTaints = []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"}

// leaving reports whether a node is being drained or removed. It may be nil.
func leaving(node *corev1.Node) bool {
	return node == nil || node.Spec.Unschedulable || node.DeletionTimestamp != nil ||
		slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return slices.Contains(leavingTaints, taint.Key) })
}

// keep says in the mount's spec whether it may stay without workloads. That is said while it still has
// some, because the plugin learns of the last one's end first.
func (p *pass) keep(ctx context.Context, mount *v1alpha1.S3Mount) error {
	spec := &mount.Spec
	if len(spec.Workloads) == 0 && spec.Keep == nil {
		return nil
	}
	parsed, err := volume.Parse(spec.Source)
	switch {
	case err != nil || parsed.Reading.KeepMounted == 0:
		spec.Keep = nil
		return nil
	case len(spec.Workloads) > 0:
		spec.Keep = &v1alpha1.KeepSpec{}
		return nil
	case spec.Keep.Until == nil:
		// The API has whole seconds.
		spec.Keep.Until = new(metav1.NewTime(p.now.Add(parsed.Reading.KeepMounted + time.Second - 1).Truncate(time.Second)))
	}
	why, err := p.whyNotKept(ctx, mount)
	switch {
	case err != nil:
	case why != "":
		log.FromContext(ctx).Info("Ending a kept mount", "cause", why)
		spec.Keep = nil
	default:
		p.comeBackIn(min(spec.Keep.Until.Sub(p.now), roomInterval))
	}
	return err
}

// whyNotKept says why a mount without workloads must end now, if so.
func (p *pass) whyNotKept(ctx context.Context, mount *v1alpha1.S3Mount) (string, error) {
	switch {
	case !p.now.Before(mount.Spec.Keep.Until.Time):
		return "its time is up", nil
	case p.cluster.DeletionTimestamp != nil:
		return "the driver is being removed", nil
	case leaving(p.node):
		return "its node is being drained or removed", nil
	case !usable(mount, p.assignedPod(mount)):
		return "its mount pod is being deleted or has failed", nil
	case slices.Contains(p.inTheWay, mount.Name) || slices.ContainsFunc(p.mounts, lacksRoom):
		return "another pod needs its room on the node", nil
	}
	was := &mount.Spec.Source
	pv, err := lookUp[corev1.PersistentVolume](ctx, p.client, "", was.VolumeName)
	if pv == nil || pv.DeletionTimestamp != nil || pv.Spec.CSI == nil || pv.Spec.ClaimRef == nil {
		return "its volume is being deleted", err
	}
	claim, err := lookUp[corev1.PersistentVolumeClaim](ctx, p.client, pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name)
	if claim == nil || claim.DeletionTimestamp != nil || claim.UID != pv.Spec.ClaimRef.UID {
		return "its claim is being deleted", err
	}
	today := &v1alpha1.S3MountSpec{NodeName: p.nodeName, Source: volume.SourceOfPV(pv, &p.cluster.Spec), Image: p.builder.Image()}
	if today.Source.FSGroup, today.Source.PodIdentity = was.FSGroup, was.PodIdentity; mountpod.MountName(today) != mount.Name {
		return "no pod could share it, as its volume or the driver has changed", nil
	}
	return "", nil
}

func lacksRoom(mount v1alpha1.S3Mount) bool {
	return mount.Spec.ProblemReason == names.ReasonNodeFull && len(mount.Spec.Workloads) > 0
}

// kept reports whether a mount stays for keepMounted alone.
func kept(mount *v1alpha1.S3Mount) bool {
	return mount.Spec.Keep != nil && mount.Spec.Keep.Until != nil
}
