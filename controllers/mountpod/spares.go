package mountpod

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// headStart is the longest that a taken spare stays in its DaemonSet while the workloads of the node's new mounts start.
// The DaemonSet makes no new spare meanwhile, whose start would slow theirs down.
const headStart = 15 * time.Second

func (p *pass) spareFits(mount *v1alpha1.S3Mount) bool {
	if needs, err := needsOf(mount); err != nil || !needs.FitsSpare() {
		return false
	}
	spare := p.takeSpare()
	if spare != nil {
		p.spares <- spare
	}
	return spare != nil
}

// takeSpare returns a spare with today's image and settings that no other mount of this pass gets, or nil.
func (p *pass) takeSpare() *corev1.Pod {
	for {
		select {
		case spare := <-p.spares:
			if p.builder.Current(spare) {
				return spare
			}
		default:
			return nil
		}
	}
}

func (p *pass) claimSpare(ctx context.Context, mount *v1alpha1.S3Mount) (*corev1.Pod, error) {
	for spare := p.takeSpare(); spare != nil; spare = p.takeSpare() {
		claimed := spare.DeepCopy()
		mountpod.Dedicate(claimed, mount)
		if p.headStartLeft(mount) == 0 {
			mountpod.Settle(claimed, p.node)
		}
		err := p.client.Patch(ctx, claimed, client.MergeFromWithOptions(spare, client.MergeFromWithOptimisticLock{}))
		switch {
		case err == nil:
			return claimed, nil
		case apierrors.IsConflict(err) || apierrors.IsNotFound(err): // Taken or gone.
		case isRefusal(err):
			log.FromContext(ctx).Error(err, "Could not claim a spare; making a pod instead", "pod", spare.Name)
		default:
			return nil, fmt.Errorf("claiming spare %s: %w", spare.Name, err)
		}
	}
	return nil, nil
}

func (p *pass) headStartLeft(mount *v1alpha1.S3Mount) time.Duration {
	// A new mount with a problem may need a spare, and holds up the other mounts of its workload.
	if slices.ContainsFunc(p.mounts, func(other v1alpha1.S3Mount) bool { return other.Spec.Problem != "" && p.youth(&other) > 0 }) {
		return 0
	}
	if p.starting(mount) || slices.ContainsFunc(p.mounts, func(other v1alpha1.S3Mount) bool { return other.Name != mount.Name && p.starting(&other) }) {
		return p.youth(mount)
	}
	return 0
}

// starting reports whether a mount is new, and is on its way to a first workload.
func (p *pass) starting(mount *v1alpha1.S3Mount) bool {
	return p.youth(mount) > 0 && len(mount.Spec.Workloads) > 0 &&
		!slices.ContainsFunc(mount.Spec.Workloads, func(w v1alpha1.Workload) bool { return p.pods[w.UID] == nil || started(p.pods[w.UID]) })
}

// youth is how much longer a mount counts as new.
func (p *pass) youth(mount *v1alpha1.S3Mount) time.Duration {
	if mount.UID == "" {
		return headStart
	}
	// The API server's clock may be ahead of ours by any amount.
	if age := p.now.Sub(mount.CreationTimestamp.Time); age.Abs() < headStart {
		return headStart - age
	}
	return 0
}

// settleSpares takes the mount's pods out of the spares' DaemonSet, once the workloads have had their head start.
func (p *pass) settleSpares(ctx context.Context, mount *v1alpha1.S3Mount) error {
	for _, pod := range p.mountPods[mount.Name] {
		inSet := pod.Labels[names.LabelSpare] != ""
		if !inSet && metav1.GetControllerOf(pod) != nil || p.node == nil {
			continue
		}
		if left := p.headStartLeft(mount); inSet && left > 0 {
			p.comeBackIn(left)
			continue
		}
		settled := pod.DeepCopy()
		if !inSet || pod.DeletionTimestamp == nil {
			mountpod.Settle(settled, p.node)
		} else {
			// Kubernetes tells only a terminating pod's new owner of a change, so the DaemonSet would never make
			// the next spare. Without the label it lets go of the pod by itself, and a later pass gives the pod to the Node.
			delete(settled.Labels, names.LabelSpare)
		}
		if err := p.client.Patch(ctx, settled, client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{})); err != nil {
			return fmt.Errorf("taking mount pod %s out of the spares' DaemonSet: %w", pod.Name, err)
		}
	}
	return nil
}
