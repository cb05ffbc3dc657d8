package framework

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// ComponentPods returns the pods of one of our components. The mounter's include spares.
func (f *Framework) ComponentPods(component names.Component) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := f.Client.List(background, &pods, client.MatchingLabels(component.Labels()))
	return pods.Items, err
}

// MountPods returns the mount pods that are not spares.
func (f *Framework) MountPods() ([]corev1.Pod, error) {
	pods, err := f.ComponentPods(names.ComponentMounter)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return mountpod.IsSpare(&pod) }), err
}

// Mounts returns the S3Mounts.
func (f *Framework) Mounts() ([]v1alpha1.S3Mount, error) {
	var mounts v1alpha1.S3MountList
	err := f.Client.List(background, &mounts)
	return mounts.Items, err
}

// MountOf waits until a workload has exactly one S3Mount, with a mount pod, and returns it.
func (f *Framework) MountOf(workload *corev1.Pod) *v1alpha1.S3Mount {
	GinkgoHelper()
	var mounts []v1alpha1.S3Mount
	Eventually(func(g Gomega) {
		all, err := f.Mounts()
		g.Expect(err).NotTo(HaveOccurred())
		mounts = slices.DeleteFunc(all, func(mount v1alpha1.S3Mount) bool { return mount.Spec.Workload(workload.UID) == nil })
		g.Expect(mounts).To(HaveLen(1), "S3Mounts of pod %s", workload.Name)
		g.Expect(mounts[0].Spec.MountPod).NotTo(BeNil())
	}).Should(Succeed())
	return &mounts[0]
}

// MountPodOf returns the mount pod of a workload that has one S3 volume.
func (f *Framework) MountPodOf(workload *corev1.Pod) *corev1.Pod {
	GinkgoHelper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: f.Cluster().Spec.MountPods.Namespace}}
	Eventually(func() (map[string]string, error) {
		pod.Name = f.MountOf(workload).Spec.MountPod.Name
		err := f.Refresh(pod)
		return pod.Labels, err
	}).ShouldNot(HaveKey(names.LabelSpare), "a taken spare should leave its DaemonSet")
	return pod
}

// PluginOn waits for a node's plugin pod that is not being deleted, and returns it.
func (f *Framework) PluginOn(node *Node) *corev1.Pod {
	GinkgoHelper()
	var pods []corev1.Pod
	Eventually(func() ([]corev1.Pod, error) {
		all, err := f.ComponentPods(names.ComponentNode)
		pods = slices.DeleteFunc(all, func(pod corev1.Pod) bool { return pod.Spec.NodeName != node.Name || pod.DeletionTimestamp != nil })
		return pods, err
	}).Should(HaveLen(1))
	return &pods[0]
}
