package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/provisioner"
	"github.com/mountpoint-operator/mountpoint-operator/internal/install/uninstall"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

var _ = Describe("A teardown", func() {
	var o *operator
	BeforeEach(func() {
		o = newOperator()
		o.install(v1alpha1.MountpointClusterSpec{StorageClasses: []v1alpha1.StorageClassSpec{{Name: "s3"}}})
	})
	expectHeldBy := func(words ...string) {
		GinkgoHelper()
		o.reconcile()
		expectCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, "VolumesInUse", words...)
		Expect(get(theCluster()).TearingDown()).To(BeFalse())
	}

	It("goes in reverse, with the operator killed after each write and a new pod asking for a volume each time", func() {
		controller, plugin := rollOut()
		o.reconcile()
		csiNode := register("a")
		node := &corev1.Node{ObjectMeta: named("", "a")}
		edit(node, func(node *corev1.Node) {
			node.Spec.Taints = []corev1.Taint{{Key: names.TaintNotReady, Effect: "NoSchedule"}}
		})
		volume := buildVolume("data", driverName)
		volume.Finalizers = []string{class.Finalizer, "example.test/theirs"}
		createBound(volume)
		lease := create(&coordinationv1.Lease{ObjectMeta: named(home, names.Controller)})
		mount := createMount("of-a-deleted-node", "gone", v1alpha1.S3MountStatus{Phase: v1alpha1.MountMounted})
		mountPod := createPod(objectMeta(names.ComponentMounter, mountsHome, "mp"), "gone", running())
		createPod(named("default", "on-a-deleted-node"), "gone", running(), claimVolume("data"))
		Expect(admin.Delete(ctx, theCluster())).To(Succeed())

		var writes []string
		for step := 0; exists(theCluster()); step++ {
			Expect(step).To(BeNumerically("<", 100), "%v", condition(v1alpha1.ConditionReady))
			short := newOperator()
			short.fault = func(string) error {
				if len(short.writes) > 0 {
					return errors.New("killed")
				}
				return nil
			}
			_, _ = short.try() // Being killed is an error.
			write := short.takeWrites()
			writes = append(writes, write...)
			createPod(named("default", fmt.Sprint("late-", step)), "a", running(), claimVolume("data"))

			// The cluster does its part only once the operator is left with nothing to do but wait.
			if len(write) > 0 && !strings.HasSuffix(write[0], "/status") || step == 0 {
				continue
			}
			finalizeNamespace()
			if strings.Contains(condition(v1alpha1.ConditionReady).Message, "clean up on a") {
				Expect(exists(thePlugin())).To(BeTrue())
				discard(csiNode)
			}
			for _, pod := range []*corev1.Pod{controller, plugin} {
				if exists(pod) && pod.DeletionTimestamp != nil {
					Expect(exists(&corev1.ServiceAccount{ObjectMeta: named(home, "mountpoint-"+pod.Labels[names.LabelComponent])})).To(BeTrue())
					discard(pod)
				}
			}
		}

		Expect(matching(writes, "PATCH /apis/apps")).To(BeEmpty(), "nothing is made again")
		last := -1
		for _, part := range []string{
			"mountpointclusters/cluster/status", "storageclasses/s3", "nodes/a", "validatingwebhookconfigurations/", "secrets/" + names.WebhookSecret,
			"daemonsets/" + names.Spare, "s3mounts/", "pods/mp", "priorityclasses/", "DELETE /api/v1/namespaces/" + mountsHome + "$",
			"daemonsets/" + names.Node, "pods/node-a", "serviceaccounts/" + names.Node,
			"deployments/", "pods/controller-a", "serviceaccounts/" + names.Controller, "csidrivers/", "mountpointclusters/cluster$",
		} {
			i := slices.IndexFunc(writes, func(write string) bool { return strings.Contains(write+"$", part) })
			Expect(i).To(BeNumerically(">", last), "%s is out of order in\n%s", part, strings.Join(writes, "\n"))
			last = i
		}
		for _, object := range []client.Object{lease, mount, mountPod, csiNode} {
			Expect(exists(object)).To(BeFalse(), "%T", object)
		}
		Expect(get(node).Spec.Taints).To(BeEmpty())
		Expect(get(volume).Finalizers).To(And(ContainElement("example.test/theirs"), Not(ContainElement(class.Finalizer))))
	})

	It("stops at a unit that fails, or whose object lingers, and goes on when it recovers", func() {
		storageClass := &storagev1.StorageClass{ObjectMeta: named("", "s3")}
		edit(storageClass, func(object *storagev1.StorageClass) { object.Finalizers = []string{"example.test/hold"} })
		Expect(admin.Delete(ctx, theCluster())).To(Succeed())
		o.reconcile()
		expectCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, reasonDeleting, "StorageClass s3", "example.test/hold")
		Expect(exists(theSpares())).To(BeTrue())

		discard(storageClass)
		o.fault = func(write string) error {
			if strings.Contains(write, "/daemonsets/") {
				return errors.New("connection reset")
			}
			return nil
		}
		for range 2 {
			Expect(o.try()).Error().To(MatchError(ContainSubstring("connection reset")))
		}
		expectCondition("MountPodReconcilerReady", metav1.ConditionFalse, reasonFailed, "connection reset")
		expectCondition("StorageClassesReady", metav1.ConditionFalse, reasonDeleted)
		Expect(exists(theController())).To(BeTrue())
		o.fault = nil
		o.finishTeardown()
	})

	It("waits, with the driver kept whole, for pods, then uploads, then reclaims", func() {
		createNode("a", corev1.ConditionTrue)
		createBound(buildVolume("data", driverName))
		createBound(buildVolume("scratch-data", driverName))
		createBound(buildVolume("theirs", "other.test"))
		ephemeral := corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
			VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claimSpec()},
		}}}
		inline := corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: driverName}}}
		users := []*corev1.Pod{
			createPod(named("default", "inline"), "a", running(), inline),
			createPod(named("default", "reader"), "a", running(), claimVolume("data")),
			createPod(named("default", "scratch"), "a", running(), ephemeral),
		}
		createPod(named("default", "finished"), "a", corev1.PodStatus{Phase: corev1.PodSucceeded}, claimVolume("data"))
		createPod(named("default", "unscheduled"), "", corev1.PodStatus{Phase: corev1.PodPending}, claimVolume("data"))
		createPod(named("default", "other-driver"), "a", running(), claimVolume("theirs"))
		released := buildVolume("released", driverName)
		released.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "default", Name: "theirs", UID: "of-an-earlier-claim"}
		create(released)
		mount := createMount("uploading", "a", v1alpha1.S3MountStatus{Phase: v1alpha1.MountDraining})
		claim := create(&corev1.PersistentVolumeClaim{ObjectMeta: named("default", "made"), Spec: claimSpec()})
		provisioned := buildVolume("made", driverName)
		provisioned.Annotations, provisioned.Finalizers = map[string]string{class.AnnotationProvisionedBy: driverName}, []string{class.Finalizer}
		provisioned.Spec.PersistentVolumeReclaimPolicy, provisioned.Spec.ClaimRef.UID = corev1.PersistentVolumeReclaimDelete, claim.UID
		create(provisioned)

		Expect(admin.Delete(ctx, theCluster())).To(Succeed())
		Expect(admin.Delete(ctx, thePlugin())).To(Succeed())
		expectHeldBy("use a volume: default/inline, default/reader, default/scratch.", names.AnnotationForceTeardown)
		Expect(condition(v1alpha1.ConditionReady).Message).NotTo(ContainSubstring("reclaimed"))
		Expect(exists(thePlugin())).To(BeTrue())

		for _, pod := range users {
			discard(pod)
		}
		expectHeldBy("uploading (volume data on node a)")
		editStatus(mount, func(mount *v1alpha1.S3Mount) { mount.Status.Phase = v1alpha1.MountReleased })
		discard(claim)
		edit(provisioned, func(volume *corev1.PersistentVolume) {
			volume.Annotations[class.AnnotationReclaimBlocked] = "its Secret is gone"
		})
		expectHeldBy("made (its Secret is gone)")
		discard(provisioned)
		o.finishTeardown()
	})

	It("waits for unsent files on a node that is down, but not for a mount that only reports a loss", func() {
		node := createNode("down", corev1.ConditionUnknown)
		held := createMount("held", "down", v1alpha1.S3MountStatus{Phase: v1alpha1.MountDraining, HeldPods: []v1alpha1.HeldPod{{Name: "mp", UID: node.UID}}})
		lossy := createMount("lossy", "down", v1alpha1.S3MountStatus{Phase: v1alpha1.MountReleased, Losses: []v1alpha1.Loss{{Time: metav1.Now(), Message: "lost"}}})
		Expect(admin.Delete(ctx, theCluster())).To(Succeed())
		expectHeldBy("uploads: held (volume data on node down).")
		editStatus(held, func(mount *v1alpha1.S3Mount) { mount.Status.HeldPods = nil })
		o.finishTeardown()
		Expect(exists(lossy)).To(BeFalse())
	})

	DescribeTable("keeps the controller while a provisioning is unfinished", func(end func(record client.Object)) {
		record := &corev1.ConfigMap{ObjectMeta: named(home, "mountpoint-provision-pvc-1"), Data: map[string]string{"location": "s3://pvc-1/"}}
		record.Labels = map[string]string{provisioner.LabelIntent: "provision"}
		create(record)
		Expect(admin.Delete(ctx, theCluster())).To(Succeed())
		Eventually(func() string {
			o.reconcile()
			finalizeNamespace()
			return condition(v1alpha1.ConditionReady).Message
		}).Should(ContainSubstring("mountpoint-provision-pvc-1 (s3://pvc-1/)"))
		Expect(exists(theController())).To(BeTrue())
		end(record)
		o.finishTeardown()
	},
		Entry("until it is undone", func(record client.Object) { discard(record) }),
		Entry("unless it is forced", func(client.Object) { force() }))

	It("is forced by an annotation, and then waits for the nodes only briefly", func() {
		rollOut()
		register("a")
		createBound(buildVolume("data", driverName))
		createPod(named("default", "reader"), "a", running(), claimVolume("data"))
		createMount("stuck", "a", v1alpha1.S3MountStatus{Phase: v1alpha1.MountMounted})
		Expect(admin.Delete(ctx, theCluster())).To(Succeed())
		expectHeldBy("default/reader")
		force()
		o.reconcile()
		expectCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, reasonDeleting, "unmount stuck on a")
		Expect(o.takeEvents()).To(ContainElement(HavePrefix("Warning TeardownForced")))
		o.clock.Step(forceGrace)
		o.reconcile()
		expectCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, reasonDeleting, "clean up on a")
		o.clock.Step(forceGrace)
		o.reconcile()
		Expect(exists(theCluster())).To(BeFalse())
	})

	It("is started by uninstall, with the operator's rights, only when no volume is in use", func() {
		createNode("a", corev1.ConditionTrue)
		createBound(buildVolume("data", driverName))
		reader := createPod(named("default", "reader"), "a", running(), claimVolume("data"))
		hook, out := newOperator(), &bytes.Buffer{}
		run := func(timeout time.Duration) error {
			return uninstall.Run(ctx, hook.Client, uninstall.Options{Timeout: timeout}, out)
		}
		Expect(run(time.Minute)).To(MatchError(And(ContainSubstring("nothing was deleted"), ContainSubstring("default/reader"))))
		Expect(hook.takeWrites()).To(BeEmpty())

		discard(reader)
		Expect(run(100 * time.Millisecond)).To(MatchError(ContainSubstring("check that it is running")))
		ended := make(chan error, 1)
		go func() { ended <- run(time.Minute) }()
		o.finishTeardown()
		Expect(<-ended).To(Succeed())
		Expect(run(time.Minute)).To(Succeed())
		Expect(out.String()).To(ContainSubstring("There is no MountpointCluster"))
	})
})

// createBound makes the volume with the claim that it names.
func createBound(volume *corev1.PersistentVolume) {
	GinkgoHelper()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: named(volume.Spec.ClaimRef.Namespace, volume.Spec.ClaimRef.Name), Spec: claimSpec()}
	claim.Spec.VolumeName = volume.Name
	volume.Spec.ClaimRef.UID = create(claim).UID
	create(volume)
}

func claimSpec() corev1.PersistentVolumeClaimSpec {
	volume := buildVolume("", "")
	return corev1.PersistentVolumeClaimSpec{AccessModes: volume.Spec.AccessModes, Resources: corev1.VolumeResourceRequirements{Requests: volume.Spec.Capacity}}
}
