package nodeprotection

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// batchWindow gathers changes into one pass, which bounds the cost of a rollout on many nodes.
const batchWindow = 100 * time.Millisecond

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Setup adds node protection to the manager. The node plugin runs in the namespace.
func Setup(mgr manager.Manager, namespace string) error {
	r := &reconciler{
		cache: mgr.GetClient(), tainter: Tainter{Writer: mgr.GetClient(), Live: mgr.GetAPIReader()}, namespace: namespace,
		recorder: mgr.GetEventRecorderFor(names.Controller),
		unseen:   map[string]time.Time{},
		tainted:  prometheus.NewGauge(prometheus.GaugeOpts{Name: "mountpoint_tainted_nodes", Help: "Nodes tainted because their plugin is down."}),
		heldBack: prometheus.NewGauge(prometheus.GaugeOpts{Name: "mountpoint_taints_held_back", Help: "Nodes whose plugin is down, and that the limits on taints keep untainted."}),
	}
	wake := func(q queue) { q.AddAfter(reconcile.Request{}, batchWindow) }
	all := handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { wake(q) },
		UpdateFunc: func(_ context.Context, _ event.UpdateEvent, q queue) { wake(q) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { wake(q) },
	}
	pluginPod := predicate.NewPredicateFuncs(func(pod client.Object) bool {
		return pod.GetNamespace() == namespace && pod.GetLabels()[names.LabelComponent] == string(names.ComponentNode)
	})
	return errors.Join(
		builder.ControllerManagedBy(mgr).Named("nodeguard").
			WithOptions(controller.Options{
				RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](batchWindow, 2*time.Second),
			}).
			Watches(&v1alpha1.MountpointCluster{}, all).
			Watches(&appsv1.DaemonSet{}, all, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Watches(&corev1.Node{}, all, builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})).
			Watches(&storagev1.CSINode{}, all).
			Watches(&corev1.Pod{}, all, builder.WithPredicates(pluginPod)).
			Complete(r),
		mgr.Add(manager.RunnableFunc(r.serveMetrics)),
	)
}

// nodeChanged leaves out heartbeats.
func nodeChanged(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
	return mountpod.NodeReady(before) != mountpod.NodeReady(after) || !maps.Equal(before.Labels, after.Labels) ||
		before.Spec.Unschedulable != after.Spec.Unschedulable || !equality.Semantic.DeepEqual(before.Spec.Taints, after.Spec.Taints)
}

// serveMetrics runs while this replica leads.
func (r *reconciler) serveMetrics(ctx context.Context) error {
	defer metrics.Registry.Unregister(r.tainted)
	defer metrics.Registry.Unregister(r.heldBack)
	if err := errors.Join(metrics.Registry.Register(r.tainted), metrics.Registry.Register(r.heldBack)); err != nil {
		return fmt.Errorf("registering the taint metrics: %w", err)
	}
	<-ctx.Done()
	return nil
}
