package mountpod

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// nodeView is what the cache holds of one node. Its objects share memory with the cache: copy before changing one.
type nodeView struct {
	cluster  *v1alpha1.MountpointCluster
	nodeName string
	// node is nil when the cache has none of that name.
	node   *corev1.Node
	mounts []v1alpha1.S3Mount
	pods   map[types.UID]*corev1.Pod
	// workloads are the unfinished pods that may have a volume of ours.
	workloads []*corev1.Pod
	// mountPods are grouped by the name of their S3Mount.
	mountPods map[string][]*corev1.Pod
	// spares are Ready, and are taken by whichever mount asks first.
	spares chan *corev1.Pod
}

func loadView(ctx context.Context, cache client.Reader, cluster *v1alpha1.MountpointCluster, nodeName string) (*nodeView, error) {
	view := &nodeView{cluster: cluster, nodeName: nodeName, pods: map[types.UID]*corev1.Pod{}, mountPods: map[string][]*corev1.Pod{}}
	var err error
	if view.node, err = lookUp[corev1.Node](ctx, cache, "", nodeName); err != nil {
		return nil, err
	}
	var mounts v1alpha1.S3MountList
	if err := cache.List(ctx, &mounts, client.MatchingFields{indexNode: nodeName}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing the node's mounts: %w", err)
	}
	view.mounts = mounts.Items
	var pods corev1.PodList
	if err := cache.List(ctx, &pods, client.MatchingFields{indexNode: nodeName}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing the node's pods: %w", err)
	}
	view.spares = make(chan *corev1.Pod, len(pods.Items))
	for i := range pods.Items {
		view.add(&pods.Items[i])
	}
	return view, nil
}

func (v *nodeView) add(pod *corev1.Pod) {
	v.pods[pod.UID] = pod
	ours := pod.Namespace == v.mountNamespace()
	switch mount := pod.Labels[names.LabelMount]; {
	case ours && mount != "":
		v.mountPods[mount] = append(v.mountPods[mount], pod)
	case ours && isSpare(pod):
		if mountpod.Ready(pod) {
			v.spares <- pod
		}
	case pod.Spec.NodeName == v.nodeName && !mountpod.Finished(pod):
		v.workloads = append(v.workloads, pod)
	}
}

func (v *nodeView) mountNamespace() string { return v.cluster.Spec.MountPods.Namespace }

// mayMake reports whether new mounts and mount pods can be made here.
func (v *nodeView) mayMake() bool { return v.node != nil && !v.cluster.TearingDown() }

// lookUp returns nil for an object that does not exist. One from the cache must not be changed.
func lookUp[T any, P interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, namespace, name string) (P, error) {
	object := P(new(T))
	err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object, client.UnsafeDisableDeepCopy)
	if err == nil {
		return object, nil
	}
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading %T %s: %w", object, name, err)
	}
	return nil, nil
}

func isSpare(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return mountpod.IsSpare(pod) && owner != nil && owner.Name == names.Spare
}

// started reports whether the pod's sandbox is up, which the kubelet sees to only after it has
// mounted every volume. After a node's reboot the phase still says Running, but this is false again.
func started(pod *corev1.Pod) bool {
	if status := mountpod.Condition(pod, corev1.PodReadyToStartContainers).Status; status != "" {
		return status == corev1.ConditionTrue
	}
	return pod.Status.Phase == corev1.PodRunning
}

// unchanged makes a deletion conditional on the object being as it was read.
func unchanged(object client.Object) client.Preconditions {
	return client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
}
