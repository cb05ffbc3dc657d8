package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// teardownStep is an object that stands for a unit.
type teardownStep struct {
	object client.Object
	kind   client.ObjectList
}

// teardownSteps are in the order in which they must go.
func teardownSteps() []teardownStep {
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
	return []teardownStep{
		{&storagev1.StorageClass{ObjectMeta: named("s3")}, &storagev1.StorageClassList{}},
		{&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: named(names.Webhook)}, &admissionv1.ValidatingWebhookConfigurationList{}},
		{&corev1.Namespace{ObjectMeta: named(framework.MountNamespace)}, &corev1.NamespaceList{}},
		{&appsv1.DaemonSet{ObjectMeta: operandMeta(names.Node)}, &appsv1.DaemonSetList{}},
		{&appsv1.Deployment{ObjectMeta: operandMeta(names.Controller)}, &appsv1.DeploymentList{}},
		{&storagev1.CSIDriver{ObjectMeta: named(framework.DriverName)}, &storagev1.CSIDriverList{}},
		{&v1alpha1.MountpointCluster{ObjectMeta: named(v1alpha1.ClusterName)}, &v1alpha1.MountpointClusterList{}},
	}
}

// watchTeardown watches the steps' objects. Its result waits until all have gone, and fails unless
// that was in order. Revisions order objects of all kinds, since one etcd holds them.
func watchTeardown(ctx context.Context) (awaitInOrder func()) {
	GinkgoHelper()
	f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) {
		spec.StorageClasses = []v1alpha1.StorageClassSpec{{Name: "s3"}}
	})
	var watchers []watch.Interface
	for _, step := range teardownSteps() {
		one := client.MatchingFields{"metadata.name": step.object.GetName()}
		Expect(f.Client.List(ctx, step.kind, one)).To(Succeed())
		Expect(step.kind).To(HaveField("Items", HaveLen(1)))
		watcher, err := f.Client.Watch(ctx, step.kind, one, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: step.kind.GetResourceVersion()}})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(watcher.Stop)
		watchers = append(watchers, watcher)
	}
	return func() {
		GinkgoHelper()
		previous := 0
		for i, step := range teardownSteps() {
			var event watch.Event
			Eventually(watchers[i].ResultChan()).WithPolling(time.Millisecond).Should(Receive(&event, HaveField("Type", watch.Deleted)), "%T", step.object)
			object, err := meta.Accessor(event.Object)
			Expect(err).NotTo(HaveOccurred())
			revision, err := strconv.Atoi(object.GetResourceVersion())
			Expect(err).NotTo(HaveOccurred())
			Expect(revision).To(BeNumerically(">", previous), "the %T went too early", step.object)
			previous = revision
		}
	}
}

// expectDriverGone checks the API, and the given nodes' disks.
func expectDriverGone(nodes ...*framework.Node) {
	GinkgoHelper()
	const kinds = "pods,deployments,replicasets,daemonsets,controllerrevisions,services,endpointslices,serviceaccounts,secrets,configmaps,namespaces," +
		"roles,rolebindings,clusterroles,clusterrolebindings,poddisruptionbudgets,networkpolicies,priorityclasses,storageclasses,csidrivers," +
		"validatingadmissionpolicies,validatingadmissionpolicybindings,validatingwebhookconfigurations"
	for _, selector := range []string{names.LabelUnit, names.LabelName + "=" + names.Binary + "," + names.LabelComponent + "!=operator"} {
		Eventually(func() string {
			return f.Kubectl("get", kinds, "--all-namespaces", "--selector", selector, "-o", "name")
		}).Should(BeEmpty())
	}
	Expect(f.Mounts()).To(BeEmpty())
	Expect(f.Kubectl("get", "leases", "--namespace", framework.OperatorNamespace, "-o", "name")).NotTo(ContainSubstring(names.Controller))
	Expect(f.Kubectl("get", "nodes,csinodes", "-o", "jsonpath={.items[*].spec}")).NotTo(Or(ContainSubstring(names.TaintNotReady), ContainSubstring(framework.DriverName)))
	for _, node := range nodes {
		Expect(filepath.Glob(node.Path("/var/lib/kubelet/plugins*/" + framework.DriverName + "*"))).To(BeEmpty())
	}
}

var _ = Describe("A teardown", func() {
	waitsFor := func(pod *corev1.Pod) {
		GinkgoHelper()
		Eventually(clusterCondition(v1alpha1.ConditionReady)).Should(And(HavePrefix("False VolumesInUse"), ContainSubstring(pod.Namespace+"/"+pod.Name)))
	}

	DescribeTable("keeps its order", func(ctx SpecContext, cascade string) {
		awaitInOrder := watchTeardown(ctx)
		volume := f.NewVolume()
		pod := f.StartPod("holder", framework.Mount(volume))
		f.Kubectl("delete", "mountpointcluster", "cluster", "--cascade="+cascade, "--wait=false")
		waitsFor(pod)
		By("still serving, new pods too, while it waits")
		second := f.StartPod("second", framework.Mount(volume))
		f.Sh(second, "echo kept >/data/file")
		f.Delete(pod, second)
		awaitInOrder()
		expectDriverGone(f.Nodes()...)
		Expect(f.S3.List(volume.Bucket, "")).To(ConsistOf("file"))
		Expect(f.S3.Get(volume.Bucket, "file")).To(BeEquivalentTo("kept\n"))
	},
		Entry("with --cascade=foreground", "foreground"),
		Entry("with --cascade=orphan", framework.Long, "orphan"))

	It("keeps its order with the operator killed, and a pod asking for a volume, at each step", framework.Long, func(ctx SpecContext) {
		awaitInOrder := watchTeardown(ctx)
		volume := f.NewVolume()
		f.S3.Put(volume.Bucket, "file", []byte("kept"))
		// A finalizer holds each step open for long enough to be hit.
		const hold = "example.test/hold"
		steps := teardownSteps()
		steps = steps[:len(steps)-1]
		for _, step := range steps {
			f.Update(step.object, func() { controllerutil.AddFinalizer(step.object, hold) })
		}
		Expect(f.Client.Delete(ctx, f.Cluster())).To(Succeed())

		var late []client.Object
		for i, step := range steps {
			By(fmt.Sprintf("at the %T", step.object))
			Eventually(func() (*metav1.Time, error) {
				err := f.Refresh(step.object)
				return step.object.GetDeletionTimestamp(), err
			}).ShouldNot(BeNil())
			late = append(late, f.CreatePod(fmt.Sprint("late-", i), framework.Mount(volume), framework.Shell("echo changed >/data/file")))
			operators, err := f.ComponentPods(names.ComponentOperator)
			Expect(err).NotTo(HaveOccurred())
			f.Process(&operators[0], names.Binary).Signal(syscall.SIGKILL)
			Eventually(func() (int, error) { return f.Restarts(&operators[0]) }).Should(BeNumerically(">", operators[0].Status.ContainerStatuses[0].RestartCount))
			f.Update(step.object, func() { controllerutil.RemoveFinalizer(step.object, hold) })
		}
		awaitInOrder()
		expectDriverGone(f.Nodes()...)
		for _, pod := range late {
			Expect(f.Refresh(pod)).To(Succeed())
			Expect(pod).To(HaveField("Status.Phase", corev1.PodPending))
		}
		f.Delete(late...)
		Expect(f.S3.Get(volume.Bucket, "file")).To(BeEquivalentTo("kept"))
	})

	It("keeps its order through a unit that fails for a while, a deleted Node with a mount, a taint and no controller", framework.Long, func(ctx SpecContext) {
		awaitInOrder := watchTeardown(ctx)
		f.DiscardCluster()
		volume := f.NewVolume()
		f.Sh(f.StartPod("lost", framework.OnNode(f.Node2), framework.Mount(volume)), "echo kept >/data/file")
		Eventually(func() ([]byte, error) { return f.S3.Get(volume.Bucket, "file") }).Should(BeEquivalentTo("kept\n"))

		By("leaving the controller nowhere to run, and the operator only the first node")
		f.EditCluster(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.Controller.NodeSelector = map[string]string{"pool": "absent"}
		})
		Eventually(clusterCondition(v1alpha1.ConditionReady)).Should(HavePrefix("False Unschedulable"))
		f.Kubectl("delete", "replicasets", "--namespace", framework.OperatorNamespace, "--selector", names.LabelComponent+"=controller", "--cascade=foreground")
		f.Kubectl("cordon", f.Node2.Name)
		f.Kubectl("delete", "pods", "--namespace", framework.OperatorNamespace, "--selector", names.LabelComponent+"=operator")
		f.Stop(f.Node2.Machine())
		Expect(f.Client.Delete(ctx, f.Node2.Object())).To(Succeed())
		f.Kubectl("taint", "node", f.Node1.Name, names.TaintNotReady+":NoSchedule")

		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: names.Operator}}
		var rules []rbacv1.PolicyRule
		f.Update(role, func() {
			rules = role.DeepCopy().Rules
			i := slices.IndexFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "priorityclasses") })
			role.Rules[i].Verbs = slices.DeleteFunc(role.Rules[i].Verbs, func(verb string) bool { return verb == "delete" })
		})
		Expect(f.Client.Delete(ctx, f.Cluster())).To(Succeed())
		Eventually(clusterCondition(v1alpha1.ConditionReady)).Should(And(HavePrefix("False Failed"), ContainSubstring("PriorityClass")))
		f.Update(role, func() { role.Rules = rules })
		awaitInOrder()
		expectDriverGone(f.Node1)
		Expect(f.S3.List(volume.Bucket, "")).To(ConsistOf("file"))
	})

	It("is refused by uninstall while a volume is in use, and forced by the annotation", framework.Long, func(ctx SpecContext) {
		volume := f.NewVolume()
		pod := f.StartPod("holder", framework.OnNode(f.Node1), framework.Mount(volume))
		f.Sh(pod, "echo kept >/data/file")
		refusal := f.CLI("uninstall")
		Expect(refusal.ExitCode).To(Equal(1))
		Expect(refusal.Stderr).To(ContainSubstring(f.Namespace + "/holder"))
		cluster := f.Cluster()
		Expect(cluster.DeletionTimestamp).To(BeNil())

		Expect(f.Client.Delete(ctx, cluster)).To(Succeed())
		waitsFor(pod)
		mountPod := f.MountPodOf(pod)
		f.Kubectl("annotate", "mountpointcluster", "cluster", names.AnnotationForceTeardown+"=true")
		By("ending a mount pod too whose day of grace has begun")
		Eventually(func() bool { return f.Cluster().TearingDown() }).Should(BeTrue())
		Expect(f.Client.Delete(ctx, mountPod)).To(Succeed())
		Eventually(f.Processes).WithArguments(mountPod).Should(BeEmpty())
		Eventually(func() (bool, error) { return f.Gone(cluster) }).Should(BeTrue())
		expectDriverGone(f.Nodes()...)

		By("costing the pod its volume, but sending no write to the node's disk")
		Expect(f.TrySh(pod, "echo lost >/data/other")).Error().To(HaveOccurred())
		Expect(f.S3.List(volume.Bucket, "")).To(ConsistOf("file"))

		By("letting the pod go once the driver is back")
		Expect(f.Client.Create(ctx, f.DefaultCluster())).To(Succeed())
		f.WaitReady()
		f.Delete(pod)
		Expect(f.Node1.FUSEMounts()).To(BeEmpty())
	})
})
