package provisioner

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// Provisioning and reclaiming have workers of their own, so that a large volume holds up no claim.
const (
	provisionWorkers = 16
	reclaimWorkers   = 4
	firstRetry       = 500 * time.Millisecond
	slowestRetry     = 30 * time.Second
)

func (p *provisioner) addTo(ctx context.Context, mgr manager.Manager) error {
	return errors.Join(addIndexes(ctx, mgr.GetFieldIndexer()), p.watchClaims(mgr, laneEmpty), p.watchClaims(mgr, laneCopies), p.watchContents(mgr),
		p.watchExisting(mgr), p.watchVolumes(mgr), p.watchSizes(mgr), newUsageCounter(p).watch(mgr))
}

func queueOptions[request comparable](workers int) controller.TypedOptions[request] {
	return controller.TypedOptions[request]{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[request](firstRetry, slowestRetry),
	}
}

func (p *provisioner) watchClaims(mgr manager.Manager, in lane) error {
	one := handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []claimKey {
		if claim, ok := object.(*corev1.PersistentVolumeClaim); ok {
			return in.filter(p.waitingAmong(ctx, *claim))
		}
		return nil
	})
	all := handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []claimKey {
		var list corev1.PersistentVolumeClaimList
		if err := p.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
			log.FromContext(ctx).Error(err, "Listing claims")
		}
		return in.filter(p.waitingAmong(ctx, list.Items...))
	})
	// The update that binds a claim needs no pass, though its old version was waiting.
	unbound := predicate.NewPredicateFuncs(func(object client.Object) bool {
		claim, ok := object.(*corev1.PersistentVolumeClaim)
		return ok && requestedDriver(claim) != ""
	})
	return builder.TypedControllerManagedBy[claimKey](mgr).Named(string(in)).
		WithOptions(queueOptions[claimKey](provisionWorkers)).
		WithLogConstructor(func(key *claimKey) logr.Logger {
			logger := mgr.GetLogger().WithValues("controller", in)
			if key == nil {
				return logger
			}
			return logger.WithValues("namespace", key.Namespace, "claim", key.Name)
		}).
		Watches(&corev1.PersistentVolumeClaim{}, one, builder.WithPredicates(unbound)).
		Watches(&storagev1.StorageClass{}, all).
		Watches(&v1alpha1.MountpointCluster{}, all, builder.WithPredicates(settingsChanged())).
		Watches(&v1alpha1.MountpointCluster{}, p.unfinishedIn(in), builder.WithPredicates(settingsChanged())).
		WatchesRawSource(p.sweepIntents(in)).
		Complete(reconcile.TypedFunc[claimKey](p.reconcileClaim))
}

func (l lane) filter(keys []claimKey) []claimKey {
	return slices.DeleteFunc(keys, func(key claimKey) bool { return key.Lane != l })
}

// unfinishedIn queues the work that has a record. A teardown waits for it, and its claims may be gone.
func (p *provisioner) unfinishedIn(in lane) handler.TypedEventHandler[client.Object, claimKey] {
	return handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []claimKey {
		keys, err := p.unfinishedClaims(ctx)
		if err != nil {
			log.FromContext(ctx).Error(err, "Looking for unfinished provisioning")
		}
		return in.filter(keys)
	})
}

func (p *provisioner) waitingAmong(ctx context.Context, claims ...corev1.PersistentVolumeClaim) []claimKey {
	cluster, _ := p.cluster(ctx)
	if cluster == nil {
		return nil // Its arrival brings every claim back.
	}
	var keys []claimKey
	for i := range claims {
		if requestedDriver(&claims[i]) == cluster.Spec.DriverName {
			keys = append(keys, keyOf(&claims[i]))
		}
	}
	return keys
}

// sweepIntents finds what an earlier leader left unfinished. It looks again from time to time, as
// that leader's last request may arrive late.
func (p *provisioner) sweepIntents(in lane) source.TypedFunc[claimKey] {
	sweep := func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[claimKey]) {
		for {
			pause := reminderPeriod
			keys, err := p.unfinishedClaims(ctx)
			if err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "Looking for unfinished provisioning")
				pause = 5 * time.Second
			}
			for _, key := range in.filter(keys) {
				queue.Add(key)
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
		}
	}
	return func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[claimKey]) error {
		go sweep(ctx, queue)
		return nil
	}
}

func (p *provisioner) watchVolumes(mgr manager.Manager) error {
	all := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) (requests []reconcile.Request) {
		var list corev1.PersistentVolumeList
		if err := p.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
			log.FromContext(ctx).Error(err, "Listing PersistentVolumes")
		}
		for i := range list.Items {
			if mayBeOurs(&list.Items[i]) {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
			}
		}
		return requests
	})
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	wake := func(object client.Object, gone bool, q queue) {
		if mount, ok := object.(*v1alpha1.S3Mount); ok && !mount.Spec.Source.Inline && (gone || mount.Idle()) {
			q.Add(reconcile.Request{NamespacedName: client.ObjectKey{Name: mount.Spec.Source.VolumeName}})
		}
	}
	unmounted := handler.Funcs{
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { wake(e.ObjectNew, false, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { wake(e.Object, true, q) },
	}
	return builder.ControllerManagedBy(mgr).Named("reclaimer").
		WithOptions(queueOptions[reconcile.Request](reclaimWorkers)).
		For(&corev1.PersistentVolume{}, builder.WithPredicates(predicate.NewPredicateFuncs(mayBeOurs), predicate.Funcs{UpdateFunc: changedByOthers})).
		Watches(&v1alpha1.S3Mount{}, unmounted).
		Watches(&v1alpha1.MountpointCluster{}, all, builder.WithPredicates(settingsChanged())).
		Complete(reconcile.Func(p.reconcileVolume))
}

func mayBeOurs(pv client.Object) bool {
	return pv.GetAnnotations()[class.AnnotationProvisionedBy] != "" || controllerutil.ContainsFinalizer(pv, class.Finalizer)
}

// changedByOthers keeps the note of a failure from cutting short that failure's back-off.
func changedByOthers(e event.UpdateEvent) bool {
	without := func(object client.Object) client.Object {
		pv, ok := object.(*corev1.PersistentVolume)
		if !ok {
			return object
		}
		pv = pv.DeepCopy()
		pv.ResourceVersion, pv.ManagedFields = "", nil
		delete(pv.Annotations, class.AnnotationReclaimBlocked)
		return pv
	}
	return !equality.Semantic.DeepEqual(without(e.ObjectOld), without(e.ObjectNew))
}

func settingsChanged() predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, okBefore := e.ObjectOld.(*v1alpha1.MountpointCluster)
		after, okAfter := e.ObjectNew.(*v1alpha1.MountpointCluster)
		return okBefore && okAfter && (before.Generation != after.Generation || before.TearingDown() != after.TearingDown())
	}}
}

func (p *provisioner) watchSizes(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("resizer").
		For(&corev1.PersistentVolumeClaim{}, builder.WithPredicates(predicate.NewPredicateFuncs(func(object client.Object) bool {
			claim, ok := object.(*corev1.PersistentVolumeClaim)
			return ok && wantsMore(claim)
		}))).
		Complete(reconcile.Func(p.reconcileSize))
}
