package provisioner

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// reconcileVolume keeps a provisioned volume's finalizer right, adopts it on request, and reclaims it when released.
func (p *provisioner) reconcileVolume(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cluster, err := p.cluster(ctx)
	if cluster == nil {
		return reconcile.Result{}, err
	}
	pv, err := find[corev1.PersistentVolume](ctx, p.client, "", request.Name)
	if pv != nil && (dueForReclaim(pv, cluster.Spec.DriverName) || wantsAdoption(pv)) {
		pv, err = find[corev1.PersistentVolume](ctx, p.live, "", request.Name)
	}
	if pv == nil {
		return reconcile.Result{}, err
	}
	result, err := p.tend(ctx, pv, cluster)
	if apierrors.IsConflict(err) {
		return afterConflict, nil
	}
	return result, client.IgnoreNotFound(err)
}

func (p *provisioner) tend(ctx context.Context, pv *corev1.PersistentVolume, cluster *v1alpha1.MountpointCluster) (reconcile.Result, error) {
	if class.TeamOf(pv) != "" && pv.Spec.CSI.Driver == cluster.Spec.DriverName {
		return p.dropExisting(ctx, pv)
	}
	var adoptErr error
	if wantsAdoption(pv) && class.Provisioned(pv, cluster.Spec.DriverName) {
		adoptErr = p.adopt(ctx, pv, &cluster.Spec)
	}
	if !dueForReclaim(pv, cluster.Spec.DriverName) {
		if err := p.settleFinalizer(ctx, pv, cluster); err != nil {
			return reconcile.Result{}, err
		}
		return resultOf(adoptErr)
	}
	if adoptErr != nil && !isRefusal(adoptErr) {
		return p.report(ctx, pv, adoptErr)
	}
	return p.report(ctx, pv, p.reclaim(ctx, pv, &cluster.Spec))
}

func hasDeletePolicy(pv *corev1.PersistentVolume, driverName string) bool {
	return class.Provisioned(pv, driverName) && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

// dueForReclaim leaves alone a volume that is being deleted without the finalizer: somebody has let go of it.
func dueForReclaim(pv *corev1.PersistentVolume, driverName string) bool {
	return hasDeletePolicy(pv, driverName) && class.Released(pv) &&
		(pv.DeletionTimestamp == nil || controllerutil.ContainsFinalizer(pv, class.Finalizer))
}

// settleFinalizer is for a volume that is not due. The finalizer follows the policy, which admins can change.
func (p *provisioner) settleFinalizer(ctx context.Context, pv *corev1.PersistentVolume, cluster *v1alpha1.MountpointCluster) error {
	hold := hasDeletePolicy(pv, cluster.Spec.DriverName) && !cluster.TearingDown()
	if hold && pv.DeletionTimestamp != nil {
		if !controllerutil.ContainsFinalizer(pv, class.Finalizer) {
			return nil
		}
		var err error
		if hold, err = p.willBeReleased(ctx, pv); err != nil {
			return err
		}
		if !hold {
			p.events.normal(pv, ReasonDataKept, "the volume was deleted while it had no claim, so "+class.LocationOf(pv).String()+" is kept")
		}
	}
	return p.patch(ctx, pv, func() {
		setFinalizer(pv, hold)
		delete(pv.Annotations, class.AnnotationReclaimBlocked)
	})
}

// willBeReleased is false for a volume that was deleted while unbound: nothing binds it any more.
func (p *provisioner) willBeReleased(ctx context.Context, pv *corev1.PersistentVolume) (bool, error) {
	ref := pv.Spec.ClaimRef
	if ref == nil || ref.UID == "" {
		return false, nil
	}
	claim, err := find[corev1.PersistentVolumeClaim](ctx, p.live, ref.Namespace, ref.Name)
	return claim == nil || claim.UID != ref.UID || claim.Spec.VolumeName != "" || pv.Status.Phase == corev1.VolumeBound, err
}

// report says on the volume why a reclaim has not finished, and when to try again.
func (p *provisioner) report(ctx context.Context, pv *corev1.PersistentVolume, outcome error) (reconcile.Result, error) {
	if outcome == nil || ctx.Err() != nil || apierrors.IsConflict(outcome) {
		return reconcile.Result{}, outcome
	}
	if errors.Is(outcome, errInterrupted) {
		return reconcile.Result{RequeueAfter: time.Millisecond}, p.patch(ctx, pv, func() { delete(pv.Annotations, class.AnnotationReclaimBlocked) })
	}
	err := p.patch(ctx, pv, func() {
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, class.AnnotationReclaimBlocked, outcome.Error())
		if isRefusal(outcome) {
			// This data is not ours to delete, so there is nothing to hold the volume for.
			setFinalizer(pv, false)
		}
	})
	if _, waiting := errors.AsType[stillInUse](outcome); waiting {
		p.events.normal(pv, ReasonReclaimWaiting, outcome.Error())
		return reconcile.Result{RequeueAfter: 30 * time.Second}, err
	}
	result, summary := resultError, "the data could not be deleted: "
	if _, inUse := errors.AsType[shared](outcome); inUse || isRefusal(outcome) {
		result, summary = resultRefused, "the data is kept: "
	}
	p.metrics.reclaims.WithLabelValues(result).Inc()
	p.events.warning(pv, ReasonReclaimFailed, fmt.Errorf("%s%w", summary, outcome))
	if err != nil {
		return reconcile.Result{}, err
	}
	return resultOf(outcome)
}

func setFinalizer(pv *corev1.PersistentVolume, present bool) {
	switch {
	case !present:
		controllerutil.RemoveFinalizer(pv, class.Finalizer)
	case pv.DeletionTimestamp == nil:
		controllerutil.AddFinalizer(pv, class.Finalizer)
	}
}

// patch writes what change does to pv, if anything, unless somebody else has changed the volume since it was read.
func (p *provisioner) patch(ctx context.Context, pv *corev1.PersistentVolume, change func()) error {
	before := pv.DeepCopy()
	change()
	if equality.Semantic.DeepEqual(before, pv) {
		return nil
	}
	return p.client.Patch(ctx, pv, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
