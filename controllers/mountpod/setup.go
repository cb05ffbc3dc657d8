package mountpod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// nodesAtOnce and mountsAtOnce bound the requests in flight, so that a burst does not crowd out the renewal of the lease.
const (
	nodesAtOnce  = 8
	mountsAtOnce = 4
)

// Indexes of the cache.
const (
	indexNode    = "mountpod.node"
	indexClaim   = "mountpod.claim"
	indexAccount = "mountpod.serviceAccount"
	indexMoving  = "mountpod.moving"
	indexKept    = "mountpod.keptVolume"
)

// Options configure the reconciler.
type Options struct {
	// MounterImage is the image of mount pods, unless spec.mountPods.image is set.
	MounterImage string
	OpenShift    bool
}

// Setup adds the reconciler to a manager with the controller role's cache, which needs handles.Index.
func Setup(ctx context.Context, mgr manager.Manager, options Options) error {
	if err := addIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
		return fmt.Errorf("indexing the cache: %w", err)
	}
	r := newReconciler(mgr, options)
	return errors.Join(
		r.watch(mgr),
		builder.ControllerManagedBy(mgr).Named("schedulinggate").
			For(&corev1.Pod{}, builder.WithPredicates(predicate.NewPredicateFuncs(gated))).
			Complete(reconcile.Func(r.explainGate)),
		mgr.Add(newCollector(mgr.GetClient())),
	)
}

func newReconciler(mgr manager.Manager, options Options) *reconciler {
	recorder := mgr.GetEventRecorderFor(names.Controller)
	return &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), options: options, clock: clock.RealClock{},
		events:      &notifier{recorder: recorder, sent: utilcache.NewLRUExpireCache(remembered)},
		upgrades:    upgradeSlots{reserved: map[string]reservation{}},
		refusals:    newBackoff(),
		rounds:      evictionRounds{owners: utilcache.NewLRUExpireCache(remembered)},
		waiting:     waitingRoom{measured: utilcache.NewLRUExpireCache(remembered)},
		stuck:       utilcache.NewLRUExpireCache(remembered),
		rescheduled: utilcache.NewLRUExpireCache(remembered),
	}
}

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		index(ctx, indexer, &corev1.Pod{}, indexNode, func(pod *corev1.Pod) []string { return only(nodeOf(pod)) }),
		index(ctx, indexer, &corev1.Pod{}, indexClaim, claimNames),
		index(ctx, indexer, &corev1.Pod{}, indexAccount, func(pod *corev1.Pod) []string {
			if len(pod.Spec.Volumes) == 0 || started(pod) {
				return nil
			}
			return only(serviceAccountName(pod))
		}),
		index(ctx, indexer, &v1alpha1.S3Mount{}, indexNode, func(mount *v1alpha1.S3Mount) []string { return only(mount.Spec.NodeName) }),
		index(ctx, indexer, &v1alpha1.S3Mount{}, indexKept, func(mount *v1alpha1.S3Mount) []string {
			if !kept(mount) {
				return nil
			}
			return only(mount.Spec.Source.VolumeName)
		}),
		index(ctx, indexer, &v1alpha1.S3Mount{}, indexMoving, func(mount *v1alpha1.S3Mount) []string {
			if !moving(mount) {
				return nil
			}
			return only("true")
		}),
	)
}

func index[T client.Object](ctx context.Context, indexer client.FieldIndexer, example T, name string, values func(T) []string) error {
	return indexer.IndexField(ctx, example, name, func(object client.Object) []string { return values(object.(T)) })
}

func only(value string) []string {
	if value == "" {
		return nil
	}
	return []string{value}
}

// nodeOf also knows the node of a mount pod that the scheduler has not placed.
func nodeOf(pod *corev1.Pod) string {
	return cmp.Or(pod.Spec.NodeName, pod.Annotations[mountpod.AnnotationNode])
}

func claimNames(pod *corev1.Pod) []string {
	var claims []string
	for i := range pod.Spec.Volumes {
		claims = append(claims, only(mountpod.ClaimName(pod, &pod.Spec.Volumes[i]))...)
	}
	return claims
}

func (r *reconciler) watch(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("mountpod").
		WithOptions(controller.Options{
			MaxConcurrentReconciles: nodesAtOnce,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, 5*time.Second),
		}).
		Watches(&corev1.Pod{}, toNodes(func(_ context.Context, pod *corev1.Pod) ([]string, error) { return only(nodeOf(pod)), nil })).
		Watches(&v1alpha1.S3Mount{}, toNodes(func(_ context.Context, mount *v1alpha1.S3Mount) ([]string, error) {
			return only(mount.Spec.NodeName), nil
		})).
		Watches(&corev1.PersistentVolumeClaim{}, toNodes(func(ctx context.Context, claim *corev1.PersistentVolumeClaim) ([]string, error) {
			return r.nodesOfClaim(ctx, claim.Namespace, claim.Name, claim.Spec.VolumeName)
		})).
		Watches(&corev1.PersistentVolume{}, toNodes(func(ctx context.Context, pv *corev1.PersistentVolume) ([]string, error) {
			if pv.Spec.CSI == nil || pv.Spec.ClaimRef == nil {
				return nil, nil
			}
			return r.nodesOfClaim(ctx, pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name, pv.Name)
		})).
		Watches(&corev1.ServiceAccount{}, toNodes(func(ctx context.Context, account *corev1.ServiceAccount) ([]string, error) {
			return r.nodesOfPods(ctx, account.Namespace, indexAccount, account.Name)
		})).
		Watches(&corev1.Node{}, &handler.EnqueueRequestForObject{}, changes(func(before, after *corev1.Node) bool {
			return before.UID != after.UID || mountpod.NodeReady(before) != mountpod.NodeReady(after) || leaving(before) != leaving(after)
		})).
		Watches(&v1alpha1.MountpointCluster{}, toNodes(r.allNodes), changes(func(before, after *v1alpha1.MountpointCluster) bool {
			return before.UID != after.UID || before.Generation != after.Generation || before.TearingDown() != after.TearingDown()
		})).
		Complete(r)
}

func toNodes[T client.Object](nodes func(context.Context, T) ([]string, error)) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
		found, err := nodes(ctx, object.(T))
		if err != nil {
			log.FromContext(ctx).Error(err, "Could not find the nodes that an object concerns", "object", client.ObjectKeyFromObject(object))
		}
		requests := make([]reconcile.Request, len(found))
		for i, node := range found {
			requests[i].Name = node
		}
		return requests
	})
}

func changes[T client.Object](matter func(before, after T) bool) builder.Predicates {
	return builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return matter(e.ObjectOld.(T), e.ObjectNew.(T))
	}})
}

func (r *reconciler) nodesOfPods(ctx context.Context, namespace, index, value string) ([]string, error) {
	var pods corev1.PodList
	err := r.client.List(ctx, &pods, client.InNamespace(namespace), client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy)
	var nodes []string
	for i := range pods.Items {
		nodes = append(nodes, only(pods.Items[i].Spec.NodeName)...)
	}
	return nodes, err
}

// nodesOfClaim returns the nodes on which a claim has a pod, or its volume a kept mount.
func (r *reconciler) nodesOfClaim(ctx context.Context, namespace, claim, volumeName string) ([]string, error) {
	nodes, podsErr := r.nodesOfPods(ctx, namespace, indexClaim, claim)
	var mounts v1alpha1.S3MountList
	err := r.client.List(ctx, &mounts, client.MatchingFields{indexKept: volumeName}, client.UnsafeDisableDeepCopy)
	for i := range mounts.Items {
		nodes = append(nodes, mounts.Items[i].Spec.NodeName)
	}
	return nodes, errors.Join(podsErr, err)
}

// allNodes includes deleted nodes that still have a mount.
func (r *reconciler) allNodes(ctx context.Context, _ *v1alpha1.MountpointCluster) ([]string, error) {
	var nodes corev1.NodeList
	var mounts v1alpha1.S3MountList
	err := errors.Join(r.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy), r.client.List(ctx, &mounts, client.UnsafeDisableDeepCopy))
	var all []string
	for i := range nodes.Items {
		all = append(all, nodes.Items[i].Name)
	}
	for i := range mounts.Items {
		all = append(all, mounts.Items[i].Spec.NodeName)
	}
	return all, err
}
