package mountpod

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

const (
	awsDriverName = "s3.csi.aws.com"
	headroomGate  = awsDriverName + "/reserve-headroom-for-mppod"
)

func gated(object client.Object) bool {
	pod, ok := object.(*corev1.Pod)
	return ok && slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: headroomGate})
}

// explainGate tells a pod that nothing will lift AWS's scheduling gate. We hold no right to patch users' pods.
func (r *reconciler) explainGate(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod, err := lookUp[corev1.Pod](ctx, r.client, request.Namespace, request.Name)
	if pod == nil || !gated(pod) {
		return reconcile.Result{}, err
	}
	cluster, err := lookUp[v1alpha1.MountpointCluster](ctx, r.client, "", v1alpha1.ClusterName)
	// Under another name we run beside AWS's driver, which lifts its own gate.
	if cluster == nil || cluster.Spec.DriverName != awsDriverName {
		return reconcile.Result{}, err
	}
	stuck := problem.New(names.ReasonUnsupportedGate, "the scheduling gate %s belongs to AWS's driver, and nothing will lift it", headroomGate).
		WithFix(problem.User, "remove it from the pod and its template, as a spare mount pod holds the room instead")
	r.events.send(stuck.Reason, pod, "", stuck)
	return reconcile.Result{RequeueAfter: repeatAfter + remindSlack}, nil
}
