package nodeprotection

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const editsAtOnce = 8

// reconciler has one key for all nodes, since the limit on taints is about all of them.
type reconciler struct {
	cache     client.Reader
	tainter   Tainter
	recorder  record.EventRecorder
	namespace string

	tainted, heldBack prometheus.Gauge
	downSince         map[string]time.Time
	// unseen holds the nodes that this process tainted, and when, until the cache shows the taint.
	unseen map[string]time.Time
}

func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	snapshot, err := r.observe(ctx)
	if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	now := time.Now()
	decision := Plan(snapshot, r.downSince, now)
	r.downSince = decision.DownSince
	r.tainted.Set(float64(len(decision.Tainted)))
	r.heldBack.Set(float64(len(decision.HeldBack)))

	// Remove taints first, and add none until the cache shows those added before, so the limit is never exceeded.
	if err := r.lift(ctx, decision, names.StartupTaint(snapshot.Cluster.Spec.DriverName)); err != nil {
		return reconcile.Result{}, err
	}
	if r.cacheBehind(snapshot.Nodes, now) {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	if err := r.impose(ctx, decision.Taint, now); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: decision.Recheck}, nil
}

// observe returns objects that share memory with the cache.
func (r *reconciler) observe(ctx context.Context) (Snapshot, error) {
	snapshot := Snapshot{Cluster: &v1alpha1.MountpointCluster{}}
	if err := r.cache.Get(ctx, client.ObjectKey{Name: v1alpha1.ClusterName}, snapshot.Cluster); err != nil {
		return snapshot, err
	}
	var plugin appsv1.DaemonSet
	err := r.cache.Get(ctx, client.ObjectKey{Namespace: r.namespace, Name: names.Node}, &plugin)
	if err == nil {
		snapshot.Plugin = &plugin.Spec.Template.Spec
	}
	var nodes corev1.NodeList
	var csiNodes storagev1.CSINodeList
	var pods corev1.PodList
	err = errors.Join(
		client.IgnoreNotFound(err),
		r.cache.List(ctx, &nodes, client.UnsafeDisableDeepCopy),
		r.cache.List(ctx, &csiNodes, client.UnsafeDisableDeepCopy),
		r.cache.List(ctx, &pods, client.InNamespace(r.namespace), client.MatchingLabels(names.ComponentNode.Labels()), client.UnsafeDisableDeepCopy),
	)
	snapshot.Nodes, snapshot.CSINodes, snapshot.PluginPods = nodes.Items, csiNodes.Items, pods.Items
	return snapshot, err
}

func (r *reconciler) lift(ctx context.Context, decision Decision, startupTaint string) error {
	var group errgroup.Group
	group.SetLimit(editsAtOnce)
	remove := func(node, key, reason, cause string) {
		group.Go(func() error {
			changed, err := r.tainter.Remove(ctx, node, key)
			if changed {
				r.announce(ctx, node, corev1.EventTypeNormal, reason, fmt.Sprintf("Removed the taint %s: %s", key, cause))
			}
			return err
		})
	}
	for _, relief := range decision.Untaint {
		remove(relief.Node, names.TaintNotReady, ReasonUntainted, relief.Cause)
	}
	for _, node := range decision.Started {
		remove(node, startupTaint, ReasonStartupTaintRemoved, causeWell)
	}
	return group.Wait()
}

// cacheBehind gives up on a taint after a while, as someone may have removed it before the cache saw it.
func (r *reconciler) cacheBehind(nodes []corev1.Node, now time.Time) bool {
	for i := range nodes {
		if HasTaint(&nodes[i], names.TaintNotReady) {
			delete(r.unseen, nodes[i].Name)
		}
	}
	for node, at := range r.unseen {
		if now.Sub(at) > 10*time.Second {
			delete(r.unseen, node)
		}
	}
	return len(r.unseen) > 0
}

func (r *reconciler) impose(ctx context.Context, outages []Outage, now time.Time) error {
	var errs []error
	for _, outage := range outages {
		changed, err := r.tainter.Add(ctx, outage.Node)
		errs = append(errs, err)
		if changed {
			r.unseen[outage.Node] = now
			r.announce(ctx, outage.Node, corev1.EventTypeWarning, ReasonTainted, fmt.Sprintf(
				"Added the taint %s: %s, so S3 volumes cannot be mounted here; see the %s pod on this node in namespace %s",
				names.TaintNotReady, outage.Cause, names.Node, r.namespace))
		}
	}
	return errors.Join(errs...)
}

func (r *reconciler) announce(ctx context.Context, nodeName, eventType, reason, message string) {
	log.FromContext(ctx).Info(message, "node", nodeName)
	var node corev1.Node
	if r.cache.Get(ctx, client.ObjectKey{Name: nodeName}, &node) == nil {
		r.recorder.Event(&node, eventType, reason, message)
	}
}
