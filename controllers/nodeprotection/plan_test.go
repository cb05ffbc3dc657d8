package nodeprotection_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/nodeprotection"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
)

var (
	ourTaint     = corev1.Taint{Key: names.TaintNotReady, Effect: corev1.TaintEffectNoSchedule}
	startupTaint = corev1.Taint{Key: names.StartupTaint(sim.DriverName), Effect: corev1.TaintEffectNoExecute}
)

var _ = Describe("Plan", func() {
	start := time.Now()
	var s nodeprotection.Snapshot
	healthyNodes := func(count int) {
		s = nodeprotection.Snapshot{
			Cluster: &v1alpha1.MountpointCluster{Spec: v1alpha1.MountpointClusterSpec{DriverName: sim.DriverName}},
			Plugin:  &sim.PluginDaemonSet().Spec.Template.Spec,
		}
		for i := range count {
			name := fmt.Sprint("n", i)
			pod := sim.PluginPod(name)
			pod.Status = sim.Running()
			s.Nodes, s.CSINodes, s.PluginPods = append(s.Nodes, *sim.Node(name)), append(s.CSINodes, *sim.CSINode(name)), append(s.PluginPods, *pod)
		}
	}
	after := func(elapsed time.Duration) nodeprotection.Decision {
		return nodeprotection.Plan(s, nodeprotection.Plan(s, nil, start).DownSince, start.Add(elapsed))
	}
	limitNamespace := func() {
		s.Cluster.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionNamespaceLimitsNodes, Status: metav1.ConditionTrue}}
	}
	BeforeEach(func() { healthyNodes(4) })

	It("still taints a node whose plugin pod is sick, while the namespace may keep the plugin off others", func() {
		limitNamespace()
		s.PluginPods = s.PluginPods[1:]
		s.PluginPods[0].Status.Conditions = nil
		Expect(after(time.Hour).Tainted).To(ConsistOf("n1"))
	})

	DescribeTable("keeps the start-up taint, or else taints after the grace period", func(breakFirst func(), cause string) {
		s.Nodes[0].Spec.Taints = []corev1.Taint{startupTaint}
		Expect(after(0).Started).To(ConsistOf("n0"))
		breakFirst()
		Expect(after(time.Hour)).To(And(HaveField("Taint", BeEmpty()), HaveField("HeldBack", BeEmpty()), HaveField("Started", BeEmpty())))

		s.Nodes[0].Spec.Taints = nil
		Expect(after(29 * time.Second)).To(And(HaveField("Taint", BeEmpty()), HaveField("Recheck", time.Second)))
		Expect(after(30 * time.Second).Taint).To(ConsistOf(And(HaveField("Node", "n0"), HaveField("Cause", ContainSubstring(cause)))))
	},
		Entry("where the plugin's pod is missing", func() { s.PluginPods = s.PluginPods[1:] }, "missing"),
		Entry("where it is not Ready", func() { s.PluginPods[0].Status.Conditions = nil }, "not Ready"),
		Entry("where it is being deleted", func() { s.PluginPods[0].DeletionTimestamp = &metav1.Time{} }, "not Ready"),
		Entry("where only another driver is registered", func() { s.CSINodes[0].Spec.Drivers[0].Name = "other" }, "not registered"),
	)

	It("starts the grace period again after a recovery, so that two rollouts do not add up", func() {
		pods := s.PluginPods
		var decision nodeprotection.Decision
		for i := range 10 {
			s.PluginPods = pods[i%2:]
			decision = nodeprotection.Plan(s, decision.DownSince, start.Add(time.Duration(i)*20*time.Second))
			Expect(decision.Taint).To(BeEmpty())
		}
	})

	DescribeTable("holds to the limit when every plugin is down", func(nodes int, maxTainted intstr.IntOrString, tainted int) {
		healthyNodes(nodes)
		s.PluginPods, s.Cluster.Spec.NodeProtection.MaxTainted = nil, &maxTainted
		Expect(after(time.Hour)).To(And(HaveField("Taint", HaveLen(tainted)), HaveField("HeldBack", HaveLen(nodes-tainted))))
	},
		Entry("rounding up", 11, intstr.FromString("30%"), 4),
		Entry("one of two", 2, intstr.FromString("30%"), 1),
		Entry("never the only node", 1, intstr.FromString("30%"), 0),
		Entry("never all", 5, intstr.FromString("100%"), 4),
		Entry("a number", 5, intstr.FromInt32(2), 2),
		Entry("none", 5, intstr.FromInt32(0), 0),
	)

	DescribeTable("leaves one of two workers untainted", func(others corev1.NodeSpec) {
		healthyNodes(5)
		s.PluginPods = s.PluginPods[2:]
		s.Plugin.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		Expect(after(time.Hour).Tainted).To(ConsistOf("n0", "n1"))
		for i := 2; i < 5; i++ {
			s.Nodes[i].Spec = others
		}
		Expect(after(time.Hour)).To(And(HaveField("Tainted", ConsistOf("n0")), HaveField("HeldBack", ConsistOf("n1"))))

		s.Nodes[0].Spec.Taints, s.Nodes[1].Spec.Taints = []corev1.Taint{ourTaint}, []corev1.Taint{ourTaint}
		Expect(after(0).Untaint).To(ConsistOf(And(HaveField("Node", "n1"), HaveField("Cause", ContainSubstring("last node")))))
	},
		Entry("beside a control plane", corev1.NodeSpec{Taints: []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}}}),
		Entry("beside nodes that evict", corev1.NodeSpec{Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoExecute}}}),
		Entry("beside cordoned nodes", corev1.NodeSpec{Unschedulable: true}),
	)

	It("keeps taints across a restart, and lifts those over a lowered limit", func() {
		s.PluginPods = nil
		s.Nodes[2].Spec.Taints, s.Nodes[3].Spec.Taints = []corev1.Taint{ourTaint}, []corev1.Taint{ourTaint}
		for _, elapsed := range []time.Duration{0, time.Hour} {
			Expect(after(elapsed)).To(And(HaveField("Tainted", ConsistOf("n2", "n3")), HaveField("Taint", BeEmpty()), HaveField("Untaint", BeEmpty())))
		}
		s.Cluster.Spec.NodeProtection.MaxTainted = new(intstr.FromInt32(1))
		Expect(after(0).Untaint).To(ConsistOf(HaveField("Node", "n3")))
	})

	DescribeTable("neither taints nor counts a node, and lifts its taint", func(exempt func(), protected int) {
		s.PluginPods = s.PluginPods[2:]
		s.Nodes[0].Spec.Taints, s.Nodes[3].Spec.Taints = []corev1.Taint{ourTaint}, []corev1.Taint{startupTaint}
		exempt()
		Expect(after(time.Hour)).To(And(HaveField("Untaint", ConsistOf(HaveField("Node", "n0"))), HaveField("Protected", protected),
			HaveField("Tainted", Not(ContainElement("n0"))), HaveField("Started", ConsistOf("n3"))))
	},
		Entry("that is not Ready", func() { s.Nodes[0].Status.Conditions[0].Status = corev1.ConditionUnknown }, 3),
		Entry("that the plugin's selector leaves out", func() {
			s.Plugin.NodeSelector, s.Nodes[0].Labels = map[string]string{corev1.LabelOSStable: "linux"}, nil
		}, 3),
		Entry("with a taint that the plugin does not tolerate", func() {
			s.Plugin.Tolerations = nil
			s.Nodes[0].Spec.Taints = append(s.Nodes[0].Spec.Taints, corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule})
		}, 3),
		Entry("that still has the start-up taint", func() { s.Nodes[0].Spec.Taints = append(s.Nodes[0].Spec.Taints, startupTaint) }, 3),
		Entry("that has no plugin pod, while the namespace may keep it off", limitNamespace, 2),
		Entry("when protection is off", func() { s.Cluster.Spec.NodeProtection.Enabled = new(false) }, 0),
		Entry("in a teardown", func() { s.Cluster.Status.TeardownStarted = &metav1.Time{} }, 0),
		Entry("without a DaemonSet", func() { s.Plugin = nil }, 0),
	)
})
