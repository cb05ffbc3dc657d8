package nodeprotection_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/nodeprotection"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var (
	server *testenv.APIServer
	k8s    sim.Cluster
)

func TestNodeProtection(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	SetDefaultConsistentlyDuration(400 * time.Millisecond)
	RunSpecs(t, "Node protection")
}

var _ = BeforeSuite(func() {
	server = testenv.StartAPIServer(sim.WithoutControllers)
	k8s = sim.Cluster{Client: server.Client}
	k8s.Prepare()
	k8s.Add(sim.PluginDaemonSet())
})

func nodesWith(taint corev1.Taint) func() ([]string, error) { return nodesIn(k8s, taint) }

func nodesIn(reader client.Reader, taint corev1.Taint) func() ([]string, error) {
	return func() ([]string, error) {
		var nodes corev1.NodeList
		err := reader.List(context.Background(), &nodes)
		var found []string
		for _, node := range nodes.Items {
			if slices.Contains(node.Spec.Taints, taint) {
				found = append(found, node.Name)
			}
		}
		return found, err
	}
}

// interferingWriter lets another writer in just before the first patch.
type interferingWriter struct {
	client.Client
	interfere func()
}

func (w interferingWriter) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	w.interfere()
	return w.Client.Patch(ctx, object, patch, options...)
}

var _ = Describe("Node protection", func() {
	var cluster *v1alpha1.MountpointCluster
	var controller *sim.Manager
	foreign := func(key string) corev1.Taint { return corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule} }

	BeforeEach(func() {
		DeferCleanup(k8s.Clear, &corev1.Node{}, &storagev1.CSINode{}, sim.PluginPod(""), &v1alpha1.MountpointCluster{})
		cluster = k8s.NewMountpointCluster(v1alpha1.MountpointClusterSpec{NodeProtection: v1alpha1.NodeProtectionSpec{
			GracePeriod: &metav1.Duration{Duration: 200 * time.Millisecond},
		}})
		controller = sim.StartManager(server.Config, func(_ context.Context, mgr manager.Manager) error {
			return nodeprotection.Setup(mgr, names.DefaultNamespace)
		})
	})

	It("taints a node whose plugin goes, lifts the taint when it is back, and reports both", func(ctx SpecContext) {
		sick := sim.Node("sick")
		k8s.StartPlugin("sick")
		k8s.StartPlugin("well")
		// The event names the first cause that the controller sees.
		Eventually(func(g Gomega) {
			var pods corev1.PodList
			var registered storagev1.CSINodeList
			g.Expect(errors.Join(controller.Cache.List(ctx, &pods), controller.Cache.List(ctx, &registered))).To(Succeed())
			g.Expect(pods.Items).To(And(HaveLen(2), HaveEach(HaveField("Status.Phase", corev1.PodRunning))))
			g.Expect(registered.Items).To(HaveLen(2))
		}).Should(Succeed())
		k8s.Add(sick, sim.Node("well"))
		k8s.Remove(sim.CSINode("sick"))
		Eventually(nodesWith(ourTaint)).Should(ConsistOf("sick"))
		Eventually(sim.Gauges).Should(And(HaveKeyWithValue("mountpoint_tainted_nodes", 1.0), HaveKeyWithValue("mountpoint_taints_held_back", 0.0)))

		k8s.Add(sim.CSINode("sick"))
		Eventually(nodesWith(ourTaint)).Should(BeEmpty())
		Eventually(k8s.Events).WithArguments(sick).Should(ConsistOf(
			And(HavePrefix(nodeprotection.ReasonTainted), ContainSubstring("not registered")), HavePrefix(nodeprotection.ReasonUntainted)))
	})

	It("holds the limit when every plugin is down, and lifts all taints when it is turned off", func() {
		for i := range 10 {
			k8s.Add(sim.Node(fmt.Sprint("node-", i)))
		}
		Eventually(sim.Gauges).Should(HaveKeyWithValue("mountpoint_taints_held_back", 7.0))
		Eventually(nodesWith(ourTaint)).Should(HaveLen(3))
		k8s.Edit(cluster, func() { cluster.Spec.NodeProtection.Enabled = new(false) })
		Eventually(nodesWith(ourTaint)).Should(BeEmpty())
	})

	It("holds the limit while its cache has not seen its own taint", func() {
		k8s.StartPlugin("a")
		k8s.StartPlugin("b")
		k8s.Add(sim.Node("a"), sim.Node("b", startupTaint))
		Eventually(nodesWith(startupTaint)).Should(BeEmpty())
		Eventually(nodesIn(controller.Cache, startupTaint)).Should(BeEmpty())
		controller.Hold(&corev1.Node{})
		k8s.Remove(sim.CSINode("b"))
		Eventually(nodesWith(ourTaint)).Should(ConsistOf("b"))
		k8s.Add(sim.CSINode("b"))
		k8s.Remove(sim.CSINode("a"))
		Consistently(nodesWith(ourTaint), time.Second).Should(HaveLen(1))
		controller.CatchUp()
		Eventually(nodesWith(ourTaint)).Should(ConsistOf("a"))
	})

	It("lifts the start-up taint only once the driver is registered, and whenever it comes back, with protection off", func() {
		k8s.Edit(cluster, func() { cluster.Spec.NodeProtection.Enabled = new(false) })
		node, plugin := sim.Node("new", startupTaint), sim.PluginPod("new")
		k8s.Add(node, plugin)
		k8s.SetStatus(plugin, sim.Running())
		Consistently(nodesWith(startupTaint)).Should(ConsistOf("new"))
		k8s.Add(sim.CSINode("new"))
		Eventually(nodesWith(startupTaint)).Should(BeEmpty())

		again := foreign(startupTaint.Key)
		k8s.Edit(node, func() { node.Spec.Taints = []corev1.Taint{again} })
		Eventually(nodesWith(again)).Should(BeEmpty())
	})

	It("keeps a taint that another writer adds between its read and its write", func(ctx SpecContext) {
		node := sim.Node("node", startupTaint)
		k8s.Add(node)
		tainter := nodeprotection.Tainter{Live: k8s, Writer: interferingWriter{k8s, sync.OnceFunc(func() {
			k8s.Edit(node, func() { node.Spec.Taints = append(node.Spec.Taints, foreign("theirs")) })
		})}}
		Expect(tainter.Remove(ctx, "node", startupTaint.Key)).To(BeTrue())
		Expect(k8s.Refresh(node)).To(Succeed())
		Expect(node.Spec.Taints).To(ConsistOf(foreign("theirs")))
		Expect(tainter.Remove(ctx, "absent", startupTaint.Key)).To(BeFalse())
	})

	It("loses no taint and leaves none on 200 nodes that another writer edits at the same time", func() {
		const nodes = 200
		k8s.Edit(cluster, func() { cluster.Spec.NodeProtection.MaxTainted = new(intstr.FromString("100%")) })
		var group sync.WaitGroup
		for worker := range 10 {
			group.Go(func() {
				defer GinkgoRecover()
				for i := worker; i < nodes; i += 10 {
					// Odd nodes get a plugin, so both of our taints must go. Even ones must get the taint.
					node := sim.Node(fmt.Sprint("node-", i), foreign("theirs-0"))
					if i%2 == 1 {
						node.Spec.Taints = append(node.Spec.Taints, startupTaint, ourTaint)
						k8s.StartPlugin(node.Name)
					}
					k8s.Add(node)
					for step := range 4 {
						k8s.Edit(node, func() {
							at := slices.Index(node.Spec.Taints, foreign(fmt.Sprint("theirs-", step)))
							Expect(at).To(BeNumerically(">=", 0), "an edit was lost")
							node.Spec.Taints[at] = foreign(fmt.Sprint("theirs-", step+1))
						})
					}
				}
			})
		}
		group.Wait()

		Eventually(func(g Gomega) {
			var list corev1.NodeList
			g.Expect(k8s.List(context.Background(), &list)).To(Succeed())
			g.Expect(list.Items).To(HaveLen(nodes))
			for _, node := range list.Items {
				want := []corev1.Taint{foreign("theirs-4")}
				if node.Name[len(node.Name)-1]%2 == 0 {
					want = append(want, ourTaint)
				}
				g.Expect(node.Spec.Taints).To(ConsistOf(want), node.Name)
			}
		}).Should(Succeed())
	})
})
