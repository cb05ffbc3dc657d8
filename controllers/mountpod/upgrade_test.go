package mountpod_test

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

var _ = Describe("A new image", func() {
	onTwoNodes()
	BeforeEach(func() { newVolume("data") })

	live := func(image string) {
		k8s.Edit(cluster, func() { cluster.Spec.MountPods.Upgrade, cluster.Spec.MountPods.Image = v1alpha1.UpgradeLive, image })
	}
	movingMounts := func() ([]v1alpha1.S3Mount, error) {
		mounts, err := allMounts()
		return slices.DeleteFunc(mounts, func(m v1alpha1.S3Mount) bool { return m.Spec.MountPod.UID == m.Status.ServingPod }), err
	}

	It("goes to new workloads only, by default", func() {
		old := newPod("old", node1, "data")
		_, oldPod := serve(old)
		editCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.Image = "operator:2" })

		Expect(podOf(mountOf(newPod("new", node1, "data"))).Spec.Containers[0].Image).To(Equal("operator:2"))
		expectSteady(old, oldPod)
	})

	It("reaches running workloads three mounts at a time with Live, and each old pod stays until the new one serves", func() {
		oldPods := map[string]*corev1.Pod{}
		for i := range 5 {
			name := newVolume(fmt.Sprint("volume-", i)).Name
			mount, pod := serve(newPod(name, []string{node1, node2}[i%2], name))
			oldPods[mount.Name] = pod
		}
		blocked := newPod("blocked", node1, "data")
		blockedMount, blockedPod := serve(blocked)
		k8s.EditStatus(blockedMount, func() { blockedMount.Status.LiveUpgradeBlocker = "a nested mount" })
		restartController()
		live("operator:2")

		for _, atOnce := range []int{3, 2} {
			Eventually(movingMounts).Should(HaveLen(atOnce))
			Consistently(movingMounts).Should(HaveLen(atOnce))
			batch, err := movingMounts()
			Expect(err).NotTo(HaveOccurred())
			for _, mount := range batch {
				pod, old := runMountPod(&mount), oldPods[mount.Name]
				Expect(pod.Spec.Containers[0].Image).To(Equal("operator:2"))
				Expect(deleted(old)).To(BeFalse())
				k8s.EditStatus(&mount, func() { mount.Status.ServingPod = pod.UID })
				Eventually(deleted).WithArguments(old).Should(BeTrue())
			}
		}
		expectSteady(blocked, blockedPod)
	})

	It("is not needed for a move: with Live, new resources reach a running workload too", func() {
		workload := newPod("app", node1, "data")
		_, old := serve(workload)
		limits := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}
		editCluster(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.MountPods.Resources = &corev1.ResourceRequirements{Limits: limits}
		})
		expectSteady(workload, old)

		live("")
		Expect(podOf(mountOf(workload, otherPodThan(old))).Spec.Containers[0].Resources.Limits).To(BeComparableTo(limits))
		Expect(deleted(old)).To(BeFalse())
	})

	It("that cannot start leaves the workload on its pod, which a rollback assigns again", func() {
		workload := newPod("app", node1, "data")
		_, old := serve(workload)
		live("operator:broken")
		stuck := podOf(mountOf(workload, otherPodThan(old)))

		live("")
		mountOf(workload, HaveField("Spec.MountPod.UID", old.UID))
		Eventually(deleted).WithArguments(stuck).Should(BeTrue())
		expectSteady(workload, old)
	})
})
