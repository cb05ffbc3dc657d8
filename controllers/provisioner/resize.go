package provisioner

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func wantsMore(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == corev1.ClaimBound && claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0
}

// reconcileSize grants every request to grow. A bucket has no size, so only the two objects change.
func (p *provisioner) reconcileSize(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cluster, err := p.cluster(ctx)
	if cluster == nil {
		return reconcile.Result{}, err
	}
	claim, err := find[corev1.PersistentVolumeClaim](ctx, p.client, request.Namespace, request.Name)
	if claim == nil || !wantsMore(claim) {
		return reconcile.Result{}, err
	}
	pv, err := find[corev1.PersistentVolume](ctx, p.live, "", claim.Spec.VolumeName)
	if pv == nil || pv.Spec.CSI == nil || pv.Spec.CSI.Driver != cluster.Spec.DriverName || pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != claim.UID {
		return reconcile.Result{}, err
	}
	if size := claim.Spec.Resources.Requests.Storage(); size.Cmp(*pv.Spec.Capacity.Storage()) > 0 {
		if err := p.patch(ctx, pv, func() { pv.Spec.Capacity[corev1.ResourceStorage] = *size }); err != nil {
			return reconcile.Result{}, fmt.Errorf("resizing the PersistentVolume: %w", err)
		}
	}
	before := claim.DeepCopy()
	claim.Status.Capacity = pv.Spec.Capacity
	claim.Status.AllocatedResources = corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()}
	if err := p.client.Status().Patch(ctx, claim, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	message := fmt.Sprintf("the volume's size is now %s", pv.Spec.Capacity.Storage())
	if vol, err := parseAnyEngine(pv, &cluster.Spec); err == nil && !vol.EnforceSize {
		message += "; it is nominal, and limits nothing"
	}
	p.events.normal(claim, ReasonResized, message)
	return reconcile.Result{}, nil
}
