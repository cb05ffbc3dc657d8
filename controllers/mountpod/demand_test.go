package mountpod_test

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
)

var _ = Describe("A pod's mounts", func() {
	onTwoNodes()

	It("come once the pod is scheduled and the claim is bound, in either order", func() {
		newVolume("early")
		late, lateClaim := sim.Volume(apps, "late")
		k8s.Add(lateClaim)
		unscheduled, unbound := newPod("unscheduled", "", "early"), newPod("unbound", node1, "late")
		Consistently(allMounts).Should(BeEmpty())

		Expect(k8s.Schedule(unscheduled, node2)).To(Succeed())
		k8s.Bind(late, lateClaim)
		Expect(mountOf(unscheduled).Spec).To(And(HaveField("NodeName", node2), HaveField("Source.VolumeName", "early"), HaveField("Image", sim.Image)))
		Expect(mountOf(unbound).Spec).To(And(HaveField("NodeName", node1), HaveField("Source.VolumeName", "late")))
	})

	It("leave out other drivers' volumes, unmounted volumes, claims that only name a volume, and finished pods", func() {
		controller.Stop()
		newVolume("ours")
		newVolume("foreign", func(pv *corev1.PersistentVolume) { pv.Spec.CSI.Driver = "other.example.com" })
		newVolume("unmounted")
		_, thief := sim.Volume(apps, "thief")
		thief.Spec.VolumeName = "unmounted"
		k8s.Add(thief)
		k8s.EditStatus(thief, func() { thief.Status.Phase = corev1.ClaimBound })
		pod := sim.Pod(apps, "app", node1, "ours", "foreign", "thief", "unmounted")
		pod.Spec.Containers[0].VolumeMounts = pod.Spec.Containers[0].VolumeMounts[:3]
		k8s.Add(pod)
		k8s.SetStatus(newPod("finished", node1, "unmounted"), corev1.PodStatus{Phase: corev1.PodSucceeded})
		startController()

		mountOf(pod, HaveField("Spec.Source.VolumeName", "ours"))
		Consistently(allMounts).Should(HaveLen(1))
	})

	It("are shared by the pods of one node, fsGroup and volume, and by no others", func() {
		newVolume("data")
		first, second, elsewhere := newPod("first", node1, "data"), newPod("second", node1, "data"), newPod("elsewhere", node2, "data")
		root := sim.Pod(apps, "root", node1, "data")
		root.Spec.SecurityContext = &corev1.PodSecurityContext{FSGroup: new(int64(0))}
		k8s.Add(root)

		shared := mountOf(first).Name
		Expect(mountOf(second).Name).To(Equal(shared))
		Expect(mountOf(elsewhere).Name).NotTo(Equal(shared))
		Expect(mountOf(root).Spec.Source.FSGroup).To(HaveValue(BeZero()))
		Expect(allMounts()).To(HaveLen(3))
		Expect(mountPods()).To(HaveLen(3))
	})

	It("take a handle, a volume name and a node name that no label could hold", func() {
		node := strings.Repeat("n", 60) + "." + strings.Repeat("m", 60)
		k8s.Add(sim.Node(node))
		pv := newVolume(strings.Repeat("v", 200), func(pv *corev1.PersistentVolume) { pv.Spec.CSI.VolumeHandle = "s3://demo/a b" })
		pod := sim.Pod(apps, "app", node)
		sim.AddVolume(pod, "data", corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pv.Name}})
		k8s.Add(pod)

		Expect(podOf(mountOf(pod)).Annotations).To(And(
			HaveKeyWithValue(mountpod.AnnotationHandle, "s3://demo/a b"),
			HaveKeyWithValue(mountpod.AnnotationVolume, pv.Name),
			HaveKeyWithValue(mountpod.AnnotationNode, node)))
	})

	It("are never shared on the handle alone, and a warning names both volumes", func() {
		sameHandle := func(pv *corev1.PersistentVolume) { pv.Spec.CSI.VolumeHandle = "copied" }
		newVolume("one", sameHandle)
		newVolume("two", sameHandle, attribute("bucketName", "another"))
		pod := newPod("app", node1, "one", "two")

		expectEvent(pod, names.ReasonDuplicateHandle, `"one"`, `"two"`)
		Eventually(mountsOf).WithArguments(pod).Should(HaveLen(2))
	})

	It("are not held up by an invalid volume, which is explained once and mounted when mended", func() {
		newVolume("good", attribute("bucketNmae", "x"))
		bad := newVolume("bad", func(pv *corev1.PersistentVolume) { pv.Spec.MountOptions = []string{"uid=nobody"} })
		pod := newPod("app", node1, "bad", "good")

		mountOf(pod, HaveField("Spec.Source.VolumeName", "good"))
		expectEvent(pod, names.ReasonInvalidVolume, `volume "bad"`, "uid")
		expectEvent(pod, names.ReasonVolumeWarning, `volume "good"`, "bucketNmae")
		k8s.Edit(bad, func() { bad.Spec.MountOptions = nil })
		Eventually(mountsOf).WithArguments(pod).Should(HaveLen(2))
		Expect(k8s.Events(pod)).To(HaveLen(2))
	})

	It("leave out an existing bucket that another namespace's claim named", func() {
		ofTeam := func(name, team string) {
			newVolume(name, attribute(volume.AttributeTeam, team), func(pv *corev1.PersistentVolume) {
				pv.Spec.CSI.NodePublishSecretRef = &corev1.SecretReference{Namespace: team, Name: "keys"}
			})
		}
		ofTeam("theirs", "other")
		ofTeam("ours", apps)
		pod := newPod("app", node1, "theirs", "ours")

		expectEvent(pod, names.ReasonInvalidVolume, `volume "theirs"`, "is mounted only there")
		mountOf(pod, HaveField("Spec.Source.VolumeName", "ours"))
	})

	It("follow edits to the volume until they are published, and then stay", func() {
		pv := newVolume("data")
		running := newPod("running", node1, "data")
		old, oldPod := serve(running)
		waiting := newPod("waiting", node1, "data")
		mountOf(waiting, HaveField("Name", old.Name))

		k8s.Edit(pv, func() { pv.Spec.MountOptions = []string{"allow-delete"} })
		mountOf(waiting, HaveField("Spec.Source.MountOptions", ConsistOf("allow-delete")))
		k8s.Remove(pv)
		Eventually(mountsOf).WithArguments(waiting).Should(BeEmpty())
		expectSteady(running, oldPod)
	})

	It("list a claim that is named twice once, with what every kind of container mounts inside it", func() {
		newVolume("data")
		pod := sim.Pod(apps, "app", node1, "data")
		sim.AddVolume(pod, "again", pod.Spec.Volumes[0].VolumeSource)
		sim.AddVolume(pod, "tmp", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
		at := func(name, path string) corev1.VolumeMount { return corev1.VolumeMount{Name: name, MountPath: path} }
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{
			at("data", "/data/"), at("tmp", "/data/a//b/"), at("tmp", "/database"), at("again", "/again"), at("tmp", "again/x"),
		}
		pod.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "app", VolumeMounts: []corev1.VolumeMount{at("data", "/in"), at("tmp", "/in/tmp")}}}
		k8s.Add(pod)

		nested := []v1alpha1.NestedMount{{Container: "app", Path: "a/b"}, {Container: "app", Path: "x"}, {Container: "init", Path: "tmp"}}
		Expect(mountOf(pod).Spec.Workloads).To(HaveExactElements(HaveField("NestedMounts", nested)))

		serve(pod)
		pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{
			Name: "debug", Image: "app", VolumeMounts: []corev1.VolumeMount{at("data", "/d"), at("tmp", "/d/t")},
		}}}
		Expect(k8s.SubResource("ephemeralcontainers").Update(ctx, pod)).To(Succeed())
		mountOf(pod, HaveField("Spec.Workloads", HaveExactElements(HaveField("NestedMounts", ContainElement(v1alpha1.NestedMount{Container: "debug", Path: "t"})))))
	})

	It("record the end of a terminating pod's grace period", func() {
		newVolume("data")
		pod := newPod("app", node1, "data")
		serve(pod)
		Expect(k8s.Delete(ctx, pod, client.GracePeriodSeconds(900))).To(Succeed())
		mount := mountOf(pod, HaveField("Spec.Workloads", HaveExactElements(HaveField("Deadline", Not(BeNil())))))
		Expect(mount.Spec.Workloads[0].Deadline.Time).To(BeTemporally("~", time.Now().Add(900*time.Second), time.Minute))
	})

	It("sign in as the pod's service account where the volume asks for it", func() {
		newVolume("data", attribute("authenticationSource", "pod"))
		pod := sim.Pod(apps, "app", node1, "data")
		pod.Spec.ServiceAccountName = "reader"
		k8s.Add(pod)
		expectEvent(pod, names.ReasonServiceAccountMissing, `"reader"`)
		Expect(allMounts()).To(BeEmpty())

		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: apps, Name: "reader"}}
		k8s.Add(account)
		mountOf(pod, HaveField("Spec.Source.PodIdentity", &v1alpha1.PodIdentity{Namespace: apps, ServiceAccountName: "reader"}))
		k8s.Edit(account, func() { account.Annotations = map[string]string{names.AnnotationRoleARN: "arn:aws:iam::1:role/r"} })
		mountOf(pod, HaveField("Spec.Source.PodIdentity.RoleARN", "arn:aws:iam::1:role/r"))
	})

	It("include an inline volume only while those are allowed", func() {
		pod := sim.Pod(apps, "app", node1)
		sim.AddVolume(pod, "inline", corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{
			Driver: sim.DriverName, VolumeAttributes: map[string]string{"bucketName": "bucket"}, NodePublishSecretRef: &corev1.LocalObjectReference{Name: "keys"},
		}})
		k8s.Add(pod)
		expectEvent(pod, names.ReasonInlineVolumesOff, "spec.inlineVolumes")
		Expect(allMounts()).To(BeEmpty())

		k8s.Edit(cluster, func() { cluster.Spec.InlineVolumes = true })
		Expect(mountOf(pod).Spec.Source).To(And(HaveField("Inline", true), HaveField("SecretRef", &corev1.SecretReference{Namespace: apps, Name: "keys"})))
	})

	It("include no new inline volume whose prefix is a mistake", func() {
		k8s.Edit(cluster, func() { cluster.Spec.InlineVolumes = true })
		pod := sim.Pod(apps, "app", node1)
		sim.AddVolume(pod, "inline", corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{
			Driver: sim.DriverName, NodePublishSecretRef: &corev1.LocalObjectReference{Name: "keys"},
			VolumeAttributes: map[string]string{"bucketName": "bucket", "mountOptions": "prefix=a/,read-olny"},
		}})
		k8s.Add(pod)
		expectEvent(pod, names.ReasonInvalidVolume, "has no effect as an option")
		Expect(allMounts()).To(BeEmpty())
	})

	It("include a generic ephemeral volume whose claim the pod owns", func() {
		pv, claim := sim.Volume(apps, "app-scratch")
		k8s.Add(claim)
		k8s.Bind(pv, claim)
		pod := sim.Pod(apps, "app", node1)
		template := &corev1.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{AccessModes: claim.Spec.AccessModes, Resources: claim.Spec.Resources}}
		sim.AddVolume(pod, "scratch", corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}})
		k8s.Add(pod)
		Consistently(allMounts).Should(BeEmpty())

		k8s.Edit(claim, func() {
			claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))}
		})
		mountOf(pod, HaveField("Spec.Source.VolumeName", pv.Name))
	})

	It("are not made for a pod that another driver serves, until its node reboots", func() {
		controller.Stop()
		newVolume("data")
		old := newPod("old", node1, "data")
		k8s.SetStatus(old, sim.Running())
		startController()
		newcomer := newPod("new", node1, "data")
		mount, _ := serve(newcomer)
		Consistently(mountsOf).WithArguments(old).Should(BeEmpty())

		k8s.SetStatus(old, corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{
			{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse},
		}})
		mountOf(old, HaveField("Name", mount.Name))
	})

	It("cannot come while AWS's gate holds the pod, which is told so", func() {
		pod := sim.Pod(apps, "app", "", "data")
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "s3.csi.aws.com/reserve-headroom-for-mppod"}}
		k8s.Add(pod)
		expectEvent(pod, names.ReasonUnsupportedGate, "reserve-headroom-for-mppod", "remove it")
	})
})
