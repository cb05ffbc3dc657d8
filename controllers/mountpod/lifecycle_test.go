package mountpod_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
)

var _ = Describe("A mount's pod", func() {
	onTwoNodes()
	BeforeEach(func() { newVolume("data") })

	It("is the node's spare, claimed with one read and two writes", func() {
		spare := k8s.NewSpare(cluster, node1)
		restartController()
		requests.take()

		mount := mountOf(newPod("app", node1, "data"))
		pod := podOf(mount)
		Expect(pod.UID).To(Equal(spare.UID))
		Expect(pod.Labels).To(HaveKeyWithValue(names.LabelMount, mount.Name))
		Expect(mount.Generation).To(BeEquivalentTo(1))
		Expect(requests.take()[:3]).To(Equal([]string{"GET s3mounts", "PATCH pods", "POST s3mounts"}))

		By("leaving the DaemonSet although the workload never starts")
		Eventually(podOf).WithArguments(mount).WithTimeout(time.Minute).Should(And(
			HaveField("Labels", Not(HaveKey(names.LabelSpare))),
			HaveField("OwnerReferences", HaveExactElements(And(HaveField("Kind", "Node"), HaveField("Name", node1))))))
	})

	It("is a new one where the spare is taken, outdated, not Ready or does not fit", func() {
		newVolume("cached", attribute("cache", "emptyDir"))
		newVolume("second")
		outdated := k8s.NewSpare(cluster, node1)
		k8s.Edit(cluster, func() { cluster.Spec.MountPods.LogLevel = "debug" })
		unready, good := k8s.NewSpare(cluster, node1), k8s.NewSpare(cluster, node1)
		k8s.SetStatus(unready, corev1.PodStatus{Phase: corev1.PodPending})
		restartController()

		cached := podOf(mountOf(newPod("cached", node1, "cached")))
		Expect(cached.Spec.Containers[0].VolumeMounts).To(ContainElement(HaveField("MountPath", names.CacheDir)))
		both := newPod("both", node1, "data", "second")
		Eventually(mountsOf).WithArguments(both).Should(ConsistOf(
			HaveField("Spec.MountPod", HaveValue(HaveField("UID", good.UID))),
			HaveField("Spec.MountPod", HaveValue(HaveField("Name", HavePrefix("mp-"))))))
		Expect(mountPods()).To(And(HaveLen(3), Not(ContainElement(HaveField("UID", BeElementOf(outdated.UID, unready.UID))))))
	})

	It("stays while uploads finish, and goes with its mount once the plugin has released it", func() {
		workload := newPod("app", node1, "data")
		mount, pod := serve(workload)
		k8s.EditStatus(mount, func() { mount.Status.Phase, mount.Status.Published = v1alpha1.MountDraining, nil })
		k8s.Remove(workload)
		Eventually(allMounts).Should(HaveExactElements(HaveField("Spec.Workloads", BeEmpty())))
		Consistently(deleted).WithArguments(pod).Should(BeFalse())

		release(mount)
		Eventually(allMounts).Should(BeEmpty())
		Eventually(deleted).WithArguments(pod).Should(BeTrue())
	})

	It("is replaced whenever it is lost, with the cause", func() {
		workload := newPod("app", node1, "data")
		mount, pod := serve(workload)
		for cause, lose := range map[string]func(){
			"was deleted": func() { k8s.Remove(pod) },
			"was evicted by the kubelet: low on disk": func() {
				k8s.SetStatus(pod, corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", Message: "low on disk"})
			},
			"keeps crashing (OOMKilled, exit code 137)": func() { k8s.SetStatus(pod, crashLoop()) },
			"exited": func() { k8s.SetStatus(pod, corev1.PodStatus{Phase: corev1.PodSucceeded}) },
		} {
			lose()
			mount = mountOf(workload, otherPodThan(pod), HaveField("UID", mount.UID))
			Expect(mount.Spec.MountPod.Cause).To(Equal("mount pod " + pod.Name + " " + cause))
			Eventually(deleted).WithArguments(pod).Should(BeTrue())
			pod = runMountPod(mount)
			k8s.EditStatus(mount, func() { mount.Status.ServingPod = pod.UID })
		}
		Expect(mountPods()).To(HaveLen(1))
	})

	It("is replaced in a drain only while a workload stays", func() {
		leaving := newPod("leaving", node1, "data")
		_, pod := serve(leaving)
		Expect(k8s.Delete(ctx, leaving)).To(Succeed())
		Expect(k8s.Delete(ctx, pod)).To(Succeed())
		mountOf(leaving, HaveField("Spec.Workloads", HaveExactElements(HaveField("Deadline", Not(BeNil())))))
		Consistently(mountPods).Should(BeEmpty())

		mountOf(newPod("staying", node1, "data"), otherPodThan(pod))
	})

	It("is not replaced when it is released at a workload's end, but is for the next workload", func() {
		ending := newPod("ending", node1, "data")
		mount, pod := serve(ending)
		restartController() // It must know that the workload has started.
		release(mount)
		Eventually(deleted).WithArguments(pod).Should(BeTrue())
		k8s.Remove(pod)
		Consistently(mountPods).Should(BeEmpty())

		mountOf(newPod("next", node1, "data"), otherPodThan(pod), HaveField("UID", mount.UID))
	})

	It("waits longer each time that the kubelet rejects it, also across a restart", func() {
		workload := newPod("app", node1, "data")
		mount := mountOf(workload)
		controller.Stop()
		k8s.Edit(mount, func() { mount.Spec.MountPod.Failures = 10 })
		pod := podOf(mount)
		k8s.SetStatus(pod, corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfcpu", Message: "Node didn't have enough resource: cpu"})
		startController()

		expectEvent(workload, names.ReasonMountPodProblem, "keep failing", "OutOfcpu")
		expectSteady(workload, pod)
	})

	It("has admission's refusal shown on the workload, and comes once that is mended", func() {
		editCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.PriorityClassName = "absent" })
		workload := newPod("app", node1, "data")
		expectEvent(workload, names.ReasonMountPodProblem, `volume "data"`, "no PriorityClass with name absent")
		Expect(allMounts()).To(HaveExactElements(HaveField("Spec.Problem", ContainSubstring("absent"))))
		k8s.NewSpare(cluster, node2)
		Eventually(sim.Gauges).Should(And(
			HaveKeyWithValue("mountpoint_mounts", 1.0), HaveKeyWithValue("mountpoint_mounts_without_pod", 1.0),
			HaveKeyWithValue("mountpoint_spares/ready", 1.0), HaveKeyWithValue("mountpoint_spares/not_ready", 0.0)))

		k8s.Edit(cluster, func() { cluster.Spec.MountPods.PriorityClassName = "" })
		mountOf(workload, HaveField("Spec.Problem", ""))
	})

	It("has a failed image pull shown on the workload, and is remade when its settings change", func() {
		workload := newPod("app", node1, "data")
		pod := podOf(mountOf(workload))
		k8s.SetStatus(pod, corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{
			Name: "mounter", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "401 Unauthorized"}},
		}}})
		expectEvent(workload, names.ReasonMountPodProblem, "ErrImagePull", "401 Unauthorized")

		k8s.Edit(cluster, func() { cluster.Spec.MountPods.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "pull"}} })
		Expect(podOf(mountOf(workload, otherPodThan(pod))).Spec.ImagePullSecrets).To(HaveLen(1))
		Eventually(deleted).WithArguments(pod).Should(BeTrue())
	})

	It("goes with its mount after the Node was deleted while the controller was down", func() {
		workload := newPod("app", node1, "data")
		_, pod := serve(workload)
		controller.Stop()
		k8s.Remove(sim.Node(node1))
		k8s.Remove(workload)
		startController()

		Eventually(allMounts).Should(BeEmpty())
		Eventually(k8s.Refresh).WithArguments(pod).Should(MatchError(ContainSubstring("not found")))
	})

	It("is deleted if it is left without a mount, and kept if its mount is deleted while it serves", func() {
		abandoned, served := newPod("abandoned", node1, "data"), newPod("served", node2, "data")
		orphan := podOf(mountOf(abandoned))
		_, serving := serve(served)
		controller.Stop()
		k8s.Remove(abandoned)
		k8s.Clear(&v1alpha1.S3Mount{})
		startController()

		Eventually(deleted).WithArguments(orphan).Should(BeTrue())
		mountOf(served)
		expectSteady(served, serving)
	})

	It("is kept for as long as its workload runs, if its mount is deleted and cannot be made again", func() {
		workload := newPod("app", node1, "data")
		_, serving := serve(workload)
		controller.Stop()
		k8s.Clear(&v1alpha1.S3Mount{})
		editCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.Image = "example.test/newer" })

		expectEvent(workload, names.ReasonMountOrphaned, serving.Name, "recreate this pod")
		serve(newPod("next", node1, "data"))
		Consistently(deleted).WithArguments(serving).Should(BeFalse())
		k8s.Remove(workload)
		Eventually(deleted).WithArguments(serving).Should(BeTrue())
	})

	It("is neither made nor replaced once teardown has started, and what is unused still goes", func() {
		forced := newPod("forced", node1, "data")
		mount, pod := serve(forced)
		k8s.EditStatus(cluster, func() { cluster.Status.TeardownStarted = new(metav1.Now()) })
		restartController()
		k8s.Remove(pod)
		expectEvent(newPod("late", node2, "data"), names.ReasonDriverRemoved)
		Consistently(mountPods).Should(BeEmpty())

		k8s.Remove(forced)
		release(mount)
		Eventually(allMounts).Should(BeEmpty())
	})

	It("is there for the next pod after many that are deleted at once", func() {
		for round := range 15 {
			first, second := newPod(fmt.Sprint("first-", round), node1, "data"), newPod(fmt.Sprint("second-", round), node1, "data")
			k8s.Remove(first)
			if round == 7 {
				restartController()
			}
			mountOf(second)
			k8s.Remove(second)
		}
		Eventually(allMounts).Should(BeEmpty())
		Eventually(mountPods).Should(BeEmpty())
	})

	Context("while the cache is behind", func() {
		It("is made once although the S3Mount is not seen", func() {
			k8s.NewSpare(cluster, node1)
			k8s.NewSpare(cluster, node1)
			controller.Hold(&v1alpha1.S3Mount{})
			first := newPod("first", node1, "data")
			pod := podOf(mountOf(first))
			second := newPod("second", node1, "data")
			Consistently(mountPods).Should(HaveLen(1))
			controller.CatchUp()
			mountOf(second, HaveField("Spec.MountPod.UID", pod.UID))
		})

		It("is not taken for lost because it is not seen", func() {
			pv, claim := sim.Volume(apps, "late")
			k8s.Add(claim)
			workload := newPod("app", node1, "late")
			restartController()
			controller.Hold(&corev1.Pod{})
			k8s.Bind(pv, claim)
			expectSteady(workload, podOf(mountOf(workload)))
		})

		It("keeps a workload that the last leader saw and this one has not", func() {
			first := newPod("first", node1, "data")
			mount, _ := serve(first)
			controller.Hold(&corev1.Pod{})
			unseen := newPod("unseen", node1, "data")
			k8s.Edit(mount, func() {
				mount.Spec.Workloads = append(mount.Spec.Workloads, v1alpha1.Workload{UID: unseen.UID, Namespace: apps, Name: unseen.Name})
			})
			Consistently(mountsOf).WithArguments(unseen).Should(HaveLen(1))
		})

		It("keeps a workload that was published just before its volume was edited", func() {
			workload := newPod("app", node1, "data")
			mount := mountOf(workload)
			pod := runMountPod(mount)
			restartController()
			controller.Hold(&v1alpha1.S3Mount{})
			k8s.EditStatus(mount, func() { mount.Status.Published = append(mount.Status.Published, workload.UID) })
			pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "data"}}
			requests.take()
			k8s.Edit(pv, func() { pv.Spec.MountOptions = []string{"allow-delete"} })
			Eventually(requests.take).Should(ContainElement("DELETE s3mounts"))
			expectSteady(workload, pod)
			controller.CatchUp()
			expectSteady(workload, pod)
		})
	})
})
