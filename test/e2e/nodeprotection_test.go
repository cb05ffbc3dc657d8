package e2e

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/nodeprotection"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

const imageThatCannotStart = "localhost/absent:1"

func nodesWithTaint(key string) ([]string, error) {
	var nodes corev1.NodeList
	err := f.Client.List(context.Background(), &nodes)
	var tainted []string
	for _, node := range nodes.Items {
		if nodeprotection.HasTaint(&node, key) {
			tainted = append(tainted, node.Name)
		}
	}
	return tainted, err
}

func protectedNodes() ([]string, error) { return nodesWithTaint(names.TaintNotReady) }

// preferNode has the scheduler choose the node if it can.
func preferNode(node *framework.Node) framework.PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Name}}},
			}}},
		}}
	}
}

var _ = It("The local cluster's kubelets are told to accept cgroup v1, which newer ones refuse by default", func() {
	for _, node := range f.Nodes() {
		Expect(os.ReadFile(f.StatePath(node.Name, "kubelet.yaml"))).To(ContainSubstring("\nfailCgroupV1: false"))
	}
})

var _ = Describe("Node protection", func() {
	shortGrace := func(spec *v1alpha1.MountpointClusterSpec) {
		spec.NodeProtection.GracePeriod = &metav1.Duration{Duration: time.Second}
	}
	holdsBack := func() bool {
		return meta.IsStatusConditionTrue(f.Cluster().Status.Conditions, v1alpha1.ConditionTaintsHeldBack)
	}

	It("sends new pods past a node whose plugin is broken, and leaves its running pods alone", func(ctx SpecContext) {
		f.EditCluster(shortGrace)
		volume := f.NewVolume()
		f.S3.Put(volume.Bucket, "file", []byte("data"))
		reader := f.StartPod("reader", framework.Mount(volume), preferNode(f.Node1), framework.Workload("read"))
		Expect(reader.Spec.NodeName).To(Equal(f.Node1.Name))

		plugin := f.PluginOn(f.Node1)
		f.Update(plugin, func() { plugin.Spec.Containers[0].Image = imageThatCannotStart })
		Eventually(protectedNodes).Should(ConsistOf(f.Node1.Name))
		Expect(f.StartPod("new", framework.Mount(volume), preferNode(f.Node1)).Spec.NodeName).To(Equal(f.Node2.Name))

		By("mending it with a new pod, which must tolerate the taint")
		Expect(f.Client.Delete(ctx, plugin)).To(Succeed())
		Eventually(func() bool { return framework.IsReady(f.PluginOn(f.Node1)) }).Should(BeTrue())
		framework.Within(2*time.Second, "the taint's removal", func(g Gomega) { g.Expect(protectedNodes()).To(BeEmpty()) })
		f.WaitForEvent(f.Node1.Object(), nodeprotection.ReasonTainted)
		f.WaitForEvent(f.Node1.Object(), nodeprotection.ReasonUntainted)
		Expect(f.WaitForProgress(reader).Errors).To(BeZero())
		Expect(f.Restarts(reader)).To(BeZero())
	})

	It("taints one of two nodes for an image that cannot start, and none after the rollback", func(ctx SpecContext) {
		f.EditCluster(func(spec *v1alpha1.MountpointClusterSpec) {
			shortGrace(spec)
			spec.Node.Image = imageThatCannotStart
		})
		Eventually(protectedNodes).Should(HaveLen(1))
		By("carrying the rollout on to the node at which the DaemonSet stopped")
		for _, node := range f.Nodes() {
			if plugin := f.PluginOn(node); plugin.Spec.Containers[0].Image != imageThatCannotStart {
				Expect(f.Client.Delete(ctx, plugin)).To(Succeed())
			}
		}
		Eventually(holdsBack).Should(BeTrue())
		Consistently(protectedNodes, time.Second).Should(HaveLen(1))

		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.Node.Image = "" })
		Eventually(protectedNodes).Should(BeEmpty())
		Eventually(holdsBack).Should(BeFalse())
	})

	It("lets an install become Ready where every node has the start-up taint", framework.Bare, func() {
		key := names.StartupTaint(framework.DriverName)
		f.Kubectl("taint", "nodes", "--all", key+":NoExecute", key+":NoSchedule")
		f.Install(f.DefaultCluster())
		Eventually(nodesWithTaint).WithArguments(key).Should(BeEmpty())
		f.Sh(f.StartPod("app", framework.Mount(f.NewVolume())), "ls /data")
	})

	It("takes no notice of an S3 outage, but does of a frozen plugin", framework.Long, func() {
		f.EditCluster(shortGrace)
		for i, node := range f.Nodes() {
			f.StartPod(fmt.Sprint("app", i), framework.Mount(f.NewVolume()), framework.OnNode(node))
		}
		f.Stop(framework.S3Server)
		Consistently(protectedNodes, 35*time.Second).Should(BeEmpty())
		f.Start(framework.S3Server)

		plugin := f.PluginOn(f.Node1)
		process := f.Process(plugin, names.Binary)
		process.Signal(syscall.SIGSTOP)
		framework.Within(30*time.Second, "a frozen plugin's loss of readiness", func(g Gomega) {
			g.Expect(f.Refresh(plugin)).To(Succeed())
			g.Expect(framework.IsReady(plugin)).To(BeFalse())
		})
		Eventually(protectedNodes).Should(ConsistOf(f.Node1.Name))
		_ = process.TrySignal(syscall.SIGCONT) // The liveness probe may have ended it.
		Eventually(protectedNodes).Should(BeEmpty())
	})
})
