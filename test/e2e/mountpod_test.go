package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/nodeprotection"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

func podsMatching(options ...client.ListOption) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := f.Client.List(context.Background(), &pods, options...)
	return pods.Items, err
}

func sparePods(options ...client.ListOption) ([]corev1.Pod, error) {
	pods, err := podsMatching(append(options, client.MatchingLabels(mountpod.SpareSelector()))...)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !mountpod.IsSpare(&pod) }), err
}

func spareOn(node *framework.Node) *corev1.Pod {
	GinkgoHelper()
	var found []corev1.Pod
	Eventually(func() (_ []corev1.Pod, err error) {
		found, err = sparePods(client.MatchingFields{"spec.nodeName": node.Name})
		return found, err
	}).Should(HaveExactElements(Satisfy(func(pod corev1.Pod) bool { return mountpod.Ready(&pod) })))
	return &found[0]
}

// leaveOneSlot limits the node to one more pod than it has, and returns those that it has.
func leaveOneSlot(node *framework.Node) []corev1.Pod {
	GinkgoHelper()
	var pods []corev1.Pod
	Eventually(func() (_ []corev1.Pod, err error) {
		pods, err = podsMatching(client.MatchingFields{"spec.nodeName": node.Name})
		return pods, err
	}).Should(HaveEach(Satisfy(func(pod corev1.Pod) bool { return mountpod.Ready(&pod) })))
	node.SetMaxPods(len(pods) + 1)
	spareOn(node)
	return pods
}

var _ = Describe("A full node", func() {
	It("gives its last slot to a workload that gets its volume, and has one that needs two moved away", func(ctx SpecContext) {
		first, second := f.NewVolume(), f.NewVolume()
		spare := spareOn(f.Node1)
		residents := slices.DeleteFunc(leaveOneSlot(f.Node1), func(pod corev1.Pod) bool { return pod.UID == spare.UID })
		last := f.StartPod("last", framework.Mount(first), framework.OnNode(f.Node1))
		f.Sh(last, "ls /data")
		Expect(f.MountPodOf(last).UID).To(Equal(spare.UID))
		Eventually(sparePods).Should(ContainElement(HaveField("Spec.NodeName", "")), "the node should have no room for the next spare")

		By("giving the last slot to a pod with a second new volume")
		Expect(f.Client.Delete(ctx, last)).To(Succeed())
		Eventually(f.Gone).WithArguments(last).Should(BeTrue())
		Eventually(f.MountPods).Should(BeEmpty())
		spareOn(f.Node1)
		template := f.PodTemplate("web", preferNode(f.Node1), framework.Mount(first), framework.MountAt(second, corev1.VolumeMount{MountPath: "/second"}))
		f.Create(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template,
		}})
		web := func() ([]corev1.Pod, error) { return podsMatching(client.InNamespace(f.Namespace)) }
		var stuck corev1.Pod
		Eventually(web).Should(ContainElement(HaveField("Spec.NodeName", f.Node1.Name), &stuck))
		framework.Within(10*time.Second, "the scheduler's reason", func(g Gomega) {
			g.Expect(f.EventText(&stuck)).To(MatchRegexp(names.ReasonMountPodProblem + `: .*Too many pods`))
		})

		f.EditCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.WhenNodeFull = v1alpha1.NodeFullReschedule })
		f.WaitForEvent(&stuck, names.ReasonRescheduled)
		Eventually(web).Should(HaveExactElements(And(HaveField("Spec.NodeName", f.Node2.Name), HaveField("Status.Phase", corev1.PodRunning))))
		for _, resident := range residents {
			Expect(f.Gone(&resident)).To(BeFalse(), "%s was preempted", resident.Name)
		}
	})

	It("gives the spare's slot to a mount pod with a cache", framework.Long, func() {
		volume := f.NewVolume(framework.WithAttribute("cache", "emptyDir"))
		leaveOneSlot(f.Node1)
		f.Sh(f.StartPod("last", framework.Mount(volume), framework.OnNode(f.Node1)), "ls /data")
	})

	It("preempts nothing for a mount pod that lacks CPU, and says so", func() {
		node := f.Node1.Object()
		Expect(f.Refresh(node)).To(Succeed())
		half := fmt.Sprintf("%dm", node.Status.Allocatable.Cpu().MilliValue()/2+1)
		hog := f.StartPod("hog", framework.OnNode(f.Node1), func(pod *corev1.Pod) {
			pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(half)}
		})
		volume := f.NewVolume(framework.WithAttribute("mountpointContainerResourcesRequestsCpu", half))
		tiny := f.CreatePod("tiny", framework.Mount(volume), framework.OnNode(f.Node1))
		f.WaitForEvent(tiny, "Insufficient cpu")
		f.Sh(hog, "true")
		Expect(f.Refresh(hog)).To(Succeed())
		Expect(hog.DeletionTimestamp).To(BeNil())

		f.Kubectl("delete", "pod", "--namespace", f.Namespace, hog.Name)
		f.WaitRunning(tiny)
	})
})

var _ = Describe("Spares", func() {
	It("do not stand in the way of a plain drain", func() {
		spare := spareOn(f.Node2)
		Expect(f.Kubectl("drain", f.Node2.Name, "--ignore-daemonsets", "--timeout=60s")).To(ContainSubstring("drained"))
		Expect(spareOn(f.Node2).UID).To(Equal(spare.UID))
	})

	It("are replaced when a taken one is deleted before it has left its DaemonSet", func() {
		taken := spareOn(f.Node1)
		f.Update(taken, func() { taken.Finalizers = []string{"example.com/hold"} })
		DeferCleanup(func() { f.Update(taken, func() { taken.Finalizers = nil }) })
		pod := f.BuildPod("waiting", framework.Mount(f.NewVolume()), framework.OnNode(f.Node1))
		// The pod never starts, so the spare stays in its DaemonSet for as long as it can.
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "absent", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "absent"}}})
		pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "absent", MountPath: "/absent"})
		f.Create(pod)
		Expect(f.MountOf(pod).Spec.MountPod.UID).To(Equal(taken.UID))
		f.Kubectl("delete", "pod", "--namespace", taken.Namespace, taken.Name, "--wait=false")
		Expect(spareOn(f.Node1).UID).NotTo(Equal(taken.UID))
		Eventually(func() ([]metav1.OwnerReference, error) {
			err := f.Refresh(taken)
			return taken.OwnerReferences, err
		}).Should(HaveExactElements(HaveField("Kind", "Node")), "a drain refuses a pod without an owner")
	})

	It("are replaced in an upgrade, which taints no node and leaves a claimed one serving", func() {
		volume := f.NewVolume()
		old := f.StartPod("old", framework.Mount(volume), framework.OnNode(f.Node1))
		claimed, since := f.MountPodOf(old), metav1.Now().Rfc3339Copy()
		Expect(claimed.Name).To(HavePrefix(names.Spare))
		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.MountPods.Image, spec.Node.Image = framework.NextImage, framework.NextImage
		})

		next := spareOn(f.Node1)
		Expect(next.Spec.Containers[0].Image).To(Equal(framework.NextImage))
		Expect(f.MountPodOf(f.StartPod("new", framework.Mount(volume), framework.OnNode(f.Node1))).UID).To(Equal(next.UID))
		f.Sh(old, "ls /data")
		Expect(f.MountPodOf(old).UID).To(Equal(claimed.UID))
		for _, node := range f.Nodes() {
			Expect(f.Events(node.Object())).NotTo(ContainElement(And(
				HaveField("Reason", nodeprotection.ReasonTainted), HaveField("LastTimestamp.Time", BeTemporally(">", since.Time)))))
		}
	})

	It("can be turned off", func() {
		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.Spare = new(false) })
		Eventually(sparePods).Should(BeEmpty())
		volume := f.NewVolume()
		job := f.CreatePod("job", framework.Mount(volume), framework.Once(), framework.Shell("echo hello >/data/file"))
		f.WaitSucceeded(job)
		Eventually(f.S3.Get).WithArguments(volume.Bucket, "file").Should(BeEquivalentTo("hello\n"))
		Eventually(f.MountPods).Should(BeEmpty())
		Eventually(f.Mounts).Should(BeEmpty())
	})
})

var _ = Describe("Mount pods", func() {
	It("serve a volume with a long name and a URI for a handle, and explain a handle that two volumes have", func() {
		var volumes []*framework.Volume
		for range 2 {
			volume := f.BuildVolume()
			volume.PV.Name += strings.Repeat("x", 64)
			volume.Claim.Spec.VolumeName, volume.PV.Spec.CSI.VolumeHandle = volume.PV.Name, "s3://"+f.Namespace
			f.CreateVolume(volume)
			f.S3.Put(volume.Bucket, "file", []byte(volume.Bucket))
			volumes = append(volumes, volume)
		}
		one, two := f.CreatePod("one", framework.Mount(volumes[0]), framework.OnNode(f.Node1)), f.CreatePod("two", framework.Mount(volumes[1]), framework.OnNode(f.Node1))
		both := f.CreatePod("both", framework.Mount(volumes[0]), framework.MountAt(volumes[1], corev1.VolumeMount{MountPath: "/two"}), framework.OnNode(f.Node1))
		f.WaitRunning(one, two)
		Expect(f.Sh(one, "cat /data/file")).To(Equal(volumes[0].Bucket))
		Expect(f.Sh(two, "cat /data/file")).To(Equal(volumes[1].Bucket))
		Eventually(f.EventText).WithArguments(both).Should(MatchRegexp(`%s: volume "%s".*"%s"`, names.ReasonDuplicateHandle, volumes[0].PV.Name, volumes[1].PV.Name))
		Expect(f.MountPods()).To(HaveEach(HaveField("Status.ContainerStatuses", HaveEach(HaveField("RestartCount", BeZero())))))
	})

	It("come for every pod although others are deleted at once and the controller rolls", framework.Long, func(ctx SpecContext) {
		volume := f.NewVolume()
		for round := range 15 {
			if round%5 == 2 {
				f.Kubectl("delete", "pods", "--wait=false", "--namespace", framework.OperatorNamespace, "--selector", names.LabelComponent+"=controller")
			}
			create := func(name string) *corev1.Pod {
				return f.CreatePod(fmt.Sprint(name, round), framework.Mount(volume), framework.OnNode(f.Node1))
			}
			first, second, third := create("first"), create("second"), create("third")
			Expect(f.Client.Delete(ctx, first)).To(Succeed())
			f.WaitRunning(second, third)
			f.Sh(third, "ls /data")
			Expect(f.Mounts()).To(HaveLen(1))
			Expect(f.Client.Delete(ctx, second)).To(Succeed())
			Expect(f.Client.Delete(ctx, third)).To(Succeed())
			if round%2 == 0 {
				Eventually(f.Gone).WithArguments(third).Should(BeTrue())
			}
		}
		Eventually(f.Mounts).Should(BeEmpty())
		Eventually(f.MountPods).Should(BeEmpty())
	})
})
