package mountpod_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
)

var _ = Describe("Unsent files", func() {
	var workload, pod *corev1.Pod
	var mount *v1alpha1.S3Mount
	letGo := func() { k8s.EditStatus(mount, func() { mount.Status.HeldPods = nil }) }
	idle := WithTransform(func(mount v1alpha1.S3Mount) bool { return mount.Idle() }, BeTrue())

	onTwoNodes()
	BeforeEach(func() {
		newVolume("data")
		workload = newPod("app", node1, "data")
		mount, pod = serve(workload)
	})

	Context("on a mount pod's disk", func() {
		BeforeEach(func() {
			k8s.EditStatus(mount, func() { mount.Status.HeldPods = []v1alpha1.HeldPod{{Name: pod.Name, UID: pod.UID}} })
		})

		It("keep a crashing pod in place until the plugin lets it go", func() {
			k8s.SetStatus(pod, crashLoop())
			command := "kubectl annotate s3mount " + mount.Name + " mountpoint-operator.io/discard-uploads=" + pod.Name + " --overwrite"
			mountOf(workload, HaveField("Spec.Problem", And(ContainSubstring("kept for its unsent files"), HaveSuffix(command))))
			expectEvent(workload, names.ReasonMountPodProblem, "OOMKilled", command)
			expectSteady(workload, pod)

			letGo()
			mountOf(workload, otherPodThan(pod), HaveField("Spec.Problem", ""), HaveField("Spec.ProblemReason", ""))
			Eventually(deleted).WithArguments(pod).Should(BeTrue())
		})

		It("keep a pod that waits to start again after a reboot, though its settings have changed", func() {
			k8s.SetStatus(pod, corev1.PodStatus{Phase: corev1.PodPending})
			editCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.LogLevel = "debug" })
			expectSteady(workload, pod)
			letGo()
			mountOf(workload, otherPodThan(pod))
		})

		It("keep the old pod of an upgrade after the new one serves", func() {
			editCluster(func(spec *v1alpha1.MountpointClusterSpec) {
				spec.MountPods.Upgrade, spec.MountPods.Image = v1alpha1.UpgradeLive, "example.test/newer"
			})
			successor := runMountPod(mountOf(workload, otherPodThan(pod)))
			k8s.EditStatus(mount, func() { mount.Status.ServingPod = successor.UID })
			restartController()
			Consistently(deleted).WithArguments(pod).Should(BeFalse())
			letGo()
			Eventually(deleted).WithArguments(pod).Should(BeTrue())
		})

		It("do not deny the workload a successor when somebody deletes the pod", func() {
			Expect(k8s.Delete(ctx, pod)).To(Succeed())
			mountOf(workload, otherPodThan(pod))
		})

		It("keep the pod and the mount after the last workload, whatever the phase", func() {
			k8s.EditStatus(mount, func() {
				mount.Status = v1alpha1.S3MountStatus{Phase: v1alpha1.MountFailed, HeldPods: mount.Status.HeldPods}
			})
			k8s.SetStatus(pod, crashLoop())
			k8s.Remove(workload)
			Eventually(allMounts).Should(HaveExactElements(HaveField("Spec.Workloads", BeEmpty())))
			Consistently(deleted).WithArguments(pod).Should(BeFalse())
			letGo()
			Eventually(allMounts).Should(BeEmpty())
		})

		It("are recorded as a loss, once, when their node is deleted", func() {
			k8s.EditStatus(mount, func() {
				for range v1alpha1.MaxLosses {
					mount.Status.Losses = append(mount.Status.Losses, v1alpha1.Loss{Time: metav1.NewTime(time.Now().Add(-2 * v1alpha1.LossRetention)), Message: "old"})
				}
			})
			k8s.Remove(sim.Node(node1))
			k8s.Remove(workload)
			Eventually(k8s.Refresh).WithArguments(pod).Should(MatchError(ContainSubstring("not found")))
			restartController()
			Consistently(allMounts).Should(HaveExactElements(idle))
			Expect(k8s.Refresh(mount)).To(Succeed())
			Expect(mount.OpenLosses(time.Now())).To(HaveExactElements(HaveField("Message", And(ContainSubstring("node node1 was deleted"), ContainSubstring(pod.Name)))))
		})
	})

	Context("that were lost", func() {
		BeforeEach(func() {
			k8s.EditStatus(mount, func() { mount.Status.Losses = []v1alpha1.Loss{{Time: metav1.Now(), Message: "a file was lost"}} })
			release(mount)
			k8s.Remove(workload)
			Eventually(deleted).WithArguments(pod).Should(BeTrue())
			Eventually(allMounts).Should(HaveExactElements(idle))
		})

		It("keep the mount, and count in a gauge, until they are marked as seen", func() {
			Eventually(sim.Gauges).Should(And(HaveKeyWithValue("mountpoint_mounts_with_losses", 1.0), HaveKeyWithValue("mountpoint_mounts_without_pod", 0.0)))
			mark := func(at time.Time) {
				k8s.Edit(mount, func() {
					metav1.SetMetaDataAnnotation(&mount.ObjectMeta, v1alpha1.AnnotationLossesSeen, at.Format(time.RFC3339))
				})
			}
			mark(time.Now().Add(-time.Hour))
			Consistently(allMounts).Should(HaveLen(1))
			mark(time.Now())
			Eventually(allMounts).Should(BeEmpty())
			Eventually(sim.Gauges).Should(HaveKeyWithValue("mountpoint_mounts_with_losses", 0.0))
		})

		It("keep the mount until they expire, with no other change to wake the controller", func() {
			k8s.EditStatus(mount, func() {
				mount.Status.Losses[0].Time = metav1.NewTime(time.Now().Add(3*time.Second - v1alpha1.LossRetention))
			})
			Eventually(allMounts).Should(BeEmpty())
		})

		It("do not keep the mount once teardown has started", func() {
			k8s.EditStatus(cluster, func() { cluster.Status.TeardownStarted = new(metav1.Now()) })
			Eventually(allMounts).Should(BeEmpty())
		})

		It("stay on record when a new workload uses the mount", func() {
			next := newPod("next", node1, "data")
			reused := mountOf(next, otherPodThan(pod), HaveField("UID", mount.UID), HaveField("Status.Losses", HaveLen(1)))
			expectSteady(next, podOf(reused))
		})
	})
})
