package cluster

import (
	"errors"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/nodeprotection"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// gauges returns each value under its metric's name and label values.
func gauges(registry *prometheus.Registry) map[string]float64 {
	GinkgoHelper()
	families, err := registry.Gather()
	Expect(err).NotTo(HaveOccurred())
	values := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := family.GetName()
			for _, label := range metric.GetLabel() {
				name += " " + label.GetValue()
			}
			values[name] = metric.GetGauge().GetValue()
		}
	}
	return values
}

var _ = Describe("The status", func() {
	var o *operator
	BeforeEach(func() { o = newOperator() })

	It("goes from waiting to Ready as kstatus reads it, with an event for each transition alone", func() {
		registry := prometheus.NewRegistry()
		Expect(o.RegisterMetrics(registry)).To(Succeed())
		o.install(v1alpha1.MountpointClusterSpec{StorageClasses: []v1alpha1.StorageClassSpec{{Name: "s3"}}})
		expectCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, reasonProgressing, "0 of 2 controller pods")
		expectCondition(v1alpha1.ConditionReconciling, metav1.ConditionTrue, reasonProgressing)
		expectCondition("StorageClassesReady", metav1.ConditionTrue, "Ready")
		expectNoCondition(v1alpha1.ConditionStalled)
		Expect(gauges(registry)).To(HaveKeyWithValue("mountpoint_unit_ready nodeDaemonSet", 0.0))
		o.reconcile()
		Expect(o.takeEvents()).To(ConsistOf(HavePrefix("Normal Progressing")))

		rollOut()
		o.reconcile()
		o.reconcile()
		Expect(o.takeEvents()).To(ConsistOf(HavePrefix("Normal Ready")))
		cluster := get(theCluster())
		Expect(cluster.Status.ObservedGeneration).To(Equal(cluster.Generation))
		Expect(cluster.Status.Conditions).To(HaveLen(len(units()) + 1))
		Expect(cluster.Status.Conditions).To(HaveEach(And(HaveField("Status", metav1.ConditionTrue), HaveField("ObservedGeneration", cluster.Generation))))
		Expect(gauges(registry)).To(And(
			HaveKeyWithValue("mountpoint_unit_ready nodeDaemonSet", 1.0),
			HaveKeyWithValue("mountpoint_certificate_expiry_timestamp_seconds", BeNumerically("~", o.clock.Now().AddDate(0, 0, 365).Unix(), 7200))))

		By("counting, but writing counts at a limited rate")
		create(buildVolume("ours", driverName))
		create(buildVolume("theirs", "other.test"))
		createMount("first", "a", v1alpha1.S3MountStatus{})
		o.reconcile()
		Expect(get(cluster).Status).To(And(HaveField("ReadyNodes", int32(1)), HaveField("Mounts", int32(1)), HaveField("Volumes", int32(1))))
		createMount("second", "a", v1alpha1.S3MountStatus{Phase: v1alpha1.MountMounted, LiveUpgradeBlocker: "the kernel is too old"})
		o.takeWrites()
		o.clock.Step(time.Second)
		Expect(o.try()).To(HaveField("RequeueAfter", statusInterval-time.Second))
		Expect(o.takeWrites()).To(BeEmpty())

		By("writing a transition at once")
		expectNoCondition(v1alpha1.ConditionLiveUpgradeFallback)
		editSpec(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.Upgrade = v1alpha1.UpgradeLive })
		Expect(o.try()).Error().NotTo(HaveOccurred())
		expectCondition(v1alpha1.ConditionLiveUpgradeFallback, metav1.ConditionTrue, "MountsCannotMove", "second", "the kernel is too old")
		expectCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, "Ready")
		Expect(get(cluster).Status.Mounts).To(BeEquivalentTo(2))

		By("staying Ready when a node itself is down")
		createNode("dead", corev1.ConditionUnknown)
		createOperandPod(names.ComponentNode, "dead", corev1.PodStatus{Phase: corev1.PodRunning})
		reportPlugin(2, 1)
		o.reconcile()
		expectCondition("NodeDaemonSetReady", metav1.ConditionTrue, "Ready", "1 of 2 nodes")
	})

	It("gives a stuck operand's real cause", func() {
		o.install(v1alpha1.MountpointClusterSpec{})
		_, plugin := rollOut()
		reportPlugin(1, 0)
		container := func(state, last corev1.ContainerState) corev1.PodStatus {
			return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "main", Image: "image", State: state, LastTerminationState: last}}}
		}
		waits := func(reason, message string) corev1.ContainerState {
			return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
		}
		crashed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: "starting\nerror: no /dev/fuse\n"}}
		for _, c := range []struct {
			status                  corev1.PodStatus
			condition, reason, says string
		}{
			{container(waits("ImagePullBackOff", "no such host"), corev1.ContainerState{}), v1alpha1.ConditionStalled, "ImagePullFailed", "no such host"},
			{container(waits("CreateContainerConfigError", "runs as root"), corev1.ContainerState{}), v1alpha1.ConditionStalled, "ContainerFailed", "runs as root"},
			{container(waits("CrashLoopBackOff", "back-off"), crashed), v1alpha1.ConditionStalled, "ContainerFailed", "error: no /dev/fuse"},
			{corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "Insufficient cpu"}}},
				v1alpha1.ConditionReconciling, "Unschedulable", "Insufficient cpu"},
		} {
			editStatus(plugin, func(pod *corev1.Pod) { pod.Status = c.status })
			o.reconcile()
			expectCondition(c.condition, metav1.ConditionTrue, c.reason, plugin.Name, c.says)
		}

		By("giving the command for a namespace that refuses the plugin")
		discard(plugin)
		create(&corev1.Event{
			ObjectMeta: named(home, "refused"), InvolvedObject: corev1.ObjectReference{Namespace: home, UID: get(thePlugin()).UID},
			LastTimestamp: metav1.NewTime(time.Now().Add(-time.Minute)), Reason: "FailedCreate", Message: `pods "x" is forbidden: violates PodSecurity "baseline:latest"`,
		})
		o.reconcile()
		expectCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, "PodsRefused", "kubectl label --overwrite namespace "+home+" pod-security.kubernetes.io/enforce=privileged")
		createOperandPod(names.ComponentNode, "b", running())
		reportPlugin(2, 1)
		o.reconcile()
		expectCondition("NodeDaemonSetReady", metav1.ConditionFalse, reasonProgressing)

		By("quoting admission's refusal of the controller")
		editStatus(theController(), func(deployment *appsv1.Deployment) {
			deployment.Status = appsv1.DeploymentStatus{Conditions: []appsv1.DeploymentCondition{{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Message: "exceeded quota"}}}
		})
		o.reconcile()
		expectCondition("ControllerDeploymentReady", metav1.ConditionFalse, "PodsRefused", "exceeded quota")

		By("naming a missing Secret, then a missing CA bundle")
		editSpec(func(spec *v1alpha1.MountpointClusterSpec) { spec.S3 = fullSpec().S3 })
		o.reconcile()
		expectCondition("NodeDaemonSetReady", metav1.ConditionFalse, "SecretMissing", home+"/keys")
		create(&corev1.Secret{ObjectMeta: named(home, "keys")})
		create(&corev1.ConfigMap{ObjectMeta: named(home, "roots"), Data: map[string]string{"misspelt": "x"}})
		o.reconcile()
		expectCondition("NodeDaemonSetReady", metav1.ConditionFalse, "CABundleMissing", `"roots.pem"`)
	})

	It("reports a unit that fails, and still applies the others", func() {
		o.install(v1alpha1.MountpointClusterSpec{})
		editSpec(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.Controller.Replicas, spec.StorageClasses = new(int32(1)), []v1alpha1.StorageClassSpec{{Name: "s3"}}
		})
		o.fault = func(write string) error {
			if strings.Contains(write, "/deployments/") {
				return errors.New("connection reset")
			}
			return nil
		}
		Expect(o.try()).Error().To(MatchError(ContainSubstring("connection reset")))
		expectCondition("ControllerDeploymentReady", metav1.ConditionFalse, reasonFailed, "connection reset")
		Expect(exists(&storagev1.StorageClass{ObjectMeta: named("", "s3")})).To(BeTrue())
	})

	It("says when node protection holds back, and removes the taints when it is turned off", func() {
		o.install(v1alpha1.MountpointClusterSpec{})
		theirs := corev1.Taint{Key: "theirs", Effect: corev1.TaintEffectNoSchedule}
		tainted := createNode("a", corev1.ConditionTrue)
		edit(tainted, func(node *corev1.Node) {
			node.Spec.Taints = []corev1.Taint{theirs, {Key: names.TaintNotReady, Effect: corev1.TaintEffectNoSchedule}}
		})
		createNode("b", corev1.ConditionTrue)
		o.reconcile()
		expectNoCondition(v1alpha1.ConditionTaintsHeldBack)
		o.clock.Step(30 * time.Second)
		o.reconcile()
		expectCondition(v1alpha1.ConditionTaintsHeldBack, metav1.ConditionTrue, "LimitReached", "down on b", "at most 1 of 2")
		newOperator().reconcile()
		expectCondition(v1alpha1.ConditionTaintsHeldBack, metav1.ConditionTrue, "LimitReached")

		editSpec(func(spec *v1alpha1.MountpointClusterSpec) { spec.NodeProtection.Enabled = new(false) })
		o.reconcile()
		Expect(get(tainted).Spec.Taints).To(ConsistOf(theirs))
		expectNoCondition(v1alpha1.ConditionTaintsHeldBack)
	})
})

var _ = It("Node protection's message tells the taints that are there from those that are due", func() {
	nodes := []corev1.Node{{ObjectMeta: named("", "a")}, {ObjectMeta: named("", "b")}}
	decision := nodeprotection.Decision{Tainted: []string{"a"}, Taint: []nodeprotection.Outage{{Node: "a"}}}
	Expect(describeTaints(nodes, decision)).To(Equal("No node is tainted. The controller has yet to taint a, where the plugin is down."))
	nodes[1].Spec.Taints = []corev1.Taint{{Key: names.TaintNotReady}}
	decision = nodeprotection.Decision{Untaint: []nodeprotection.Relief{{Node: "b"}}}
	Expect(describeTaints(nodes, decision)).To(Equal("The taint keeps new pods off b. The controller has yet to take it off b."))
})

var _ = DescribeTable("The operator's cache", func(workloads []v1alpha1.Workload, blocker string) {
	mount := &v1alpha1.S3Mount{Spec: v1alpha1.S3MountSpec{Workloads: workloads}, Status: v1alpha1.S3MountStatus{LiveUpgradeBlocker: "the kernel is too old"}}
	once, err := trim(mount)
	Expect(once, err).To(HaveField("Status.LiveUpgradeBlocker", blocker))
	Expect(trim(once)).To(Equal(once))
},
	Entry("knows why a mount cannot be upgraded live", []v1alpha1.Workload{{UID: "pod"}}, "the kernel is too old"),
	Entry("but not of one that stays only to report a loss", nil, ""))
