package mountpod_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
)

var _ = Describe("A kept mount", func() {
	onTwoNodes()

	var (
		pv       *corev1.PersistentVolume
		mount    *v1alpha1.S3Mount
		mountPod *corev1.Pod
	)
	keepOf := func(mount *v1alpha1.S3Mount) (*v1alpha1.KeepSpec, error) {
		fresh := &v1alpha1.S3Mount{ObjectMeta: metav1.ObjectMeta{Name: mount.Name}}
		err := k8s.Refresh(fresh)
		return fresh.Spec.Keep, err
	}
	useOnce := func(name, period string) {
		GinkgoHelper()
		pv = newVolume(name, attribute("keepMounted", period))
		workload := newPod(name, node1, name)
		mount, mountPod = serve(workload)
		Expect(mount.Spec.Keep).To(Equal(&v1alpha1.KeepSpec{}))
		k8s.EditStatus(mount, func() { mount.Status.Phase, mount.Status.Published = v1alpha1.MountKept, nil })
		k8s.Remove(workload)
	}
	keepFor := func(name, period string) {
		GinkgoHelper()
		useOnce(name, period)
		Eventually(keepOf).WithArguments(mount).Should(And(Not(BeNil()), HaveField("Until", Not(BeNil()))))
	}
	editNode := func(change func(*corev1.Node)) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node1}}
		k8s.Edit(node, func() { change(node) })
	}
	setSlots := func(pods string) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node1}}
		k8s.EditStatus(node, func() {
			node.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: resource.MustParse(pods), corev1.ResourceCPU: resource.MustParse("1")}
		})
	}
	unschedulable := func(pod *corev1.Pod) {
		k8s.SetStatus(pod, corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "0/2 nodes are available: 1 Too many pods.",
		}}})
	}
	wait := func(name, cpu string, selector map[string]string) {
		pod := sim.Pod(apps, name, "")
		pod.Spec.NodeSelector = selector
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
		k8s.Add(pod)
		unschedulable(pod)
	}

	It("goes to a pod that could have shared it, and to no other", func() {
		keepFor("data", "1h")
		stranger := sim.Pod(apps, "stranger", node1, "data")
		stranger.Spec.SecurityContext = &corev1.PodSecurityContext{FSGroup: new(int64(7))}
		k8s.Add(stranger)
		mountOf(stranger, otherPodThan(mountPod))
		mountOf(newPod("next", node1, "data"), HaveField("Spec.MountPod.UID", mountPod.UID), HaveField("Spec.Keep", &v1alpha1.KeepSpec{}))
	})

	It("ends when its time is up", func() {
		began := time.Now()
		useOnce("data", "1s")
		Eventually(keepOf).WithArguments(mount).Should(BeNil())
		Expect(time.Since(began)).To(BeNumerically(">=", time.Second))
		release(mount)
		Eventually(deleted).WithArguments(mountPod).Should(BeTrue())
	})

	DescribeTable("gives way", func(happen func()) {
		keepFor("data", "1h")
		Consistently(keepOf).WithArguments(mount).ShouldNot(BeNil())
		happen()
		Eventually(keepOf).WithArguments(mount).Should(BeNil())
	},
		Entry("to a drain", func() { editNode(func(node *corev1.Node) { node.Spec.Unschedulable = true }) }),
		Entry("to a scale-down", func() {
			editNode(func(node *corev1.Node) {
				node.Spec.Taints = []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler", Effect: corev1.TaintEffectNoSchedule}}
			})
		}),
		Entry("to its pod's eviction", func() { Expect(k8s.Delete(ctx, mountPod)).To(Succeed()) }),
		Entry("to its volume's deletion", func() { Expect(k8s.Delete(ctx, pv)).To(Succeed()) }),
		Entry("to its claim's deletion", func() {
			Expect(k8s.Delete(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: apps, Name: "data"}})).To(Succeed())
		}),
		Entry("to an edit of its volume", func() { k8s.Edit(pv, func() { pv.Spec.MountOptions = []string{"debug"} }) }),
		Entry("to a mount pod that does not fit", func() {
			newVolume("other")
			unschedulable(podOf(mountOf(newPod("other", node1, "other"))))
		}),
	)

	It("gives way to a pod that needs its room, the one that would end first, and to no pod that could not use it", func() {
		keepFor("late", "2h")
		late := mount
		keepFor("early", "1h")
		setSlots("2")
		wait("giant", "64", nil)
		wait("elsewhere", "1m", map[string]string{"pool": "other"})
		restartController()
		Consistently(keepOf, time.Second).WithArguments(mount).ShouldNot(BeNil())

		wait("small", "100m", nil)
		Eventually(keepOf).WithArguments(mount).Should(BeNil())
		restartController()
		Consistently(keepOf, time.Second).WithArguments(late).ShouldNot(BeNil())
	})

	It("gives way to a waiting pod once it alone is in that pod's way", func() {
		keepFor("data", "1h")
		setSlots("1")
		other := sim.Pod(apps, "other", node1)
		k8s.Add(other)
		wait("small", "100m", nil)
		restartController()
		Consistently(keepOf, time.Second).WithArguments(mount).ShouldNot(BeNil())
		k8s.Remove(other)
		Eventually(keepOf, 20*time.Second).WithArguments(mount).Should(BeNil())
	})
})
