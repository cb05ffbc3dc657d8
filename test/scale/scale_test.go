// Package scale measures the controller on a real API server with simulated nodes. Run `make scale`.
package scale

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/cluster"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const (
	apps = "default"
	// unrelatedPodsBudgetMiB is a quarter of what AWS's controller takes beside the same pods.
	unrelatedPodsBudgetMiB = 80
	// growthSlack allows for the noise of a shared machine. Quadratic growth would exceed it many times.
	growthSlack = 1.5
)

func TestScale(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Minute)
	SetDefaultEventuallyPollingInterval(20 * time.Millisecond)
	RunSpecs(t, "Scale")
}

type size struct{ nodes, s3Pods, unrelatedPods int }

var (
	small = size{nodes: 100, s3Pods: 500, unrelatedPods: 2000}
	large = size{nodes: 1000, s3Pods: 5000, unrelatedPods: 20000}
)

func (s size) pods() float64 { return float64(s.s3Pods + s.unrelatedPods) }

func (s size) node(i int) string { return fmt.Sprint("node-", i%s.nodes) }

func inParallel(count int, do func(int)) {
	const workers = 8
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			defer GinkgoRecover()
			for i := worker; i < count; i += workers {
				do(i)
			}
		})
	}
	group.Wait()
}

// realisticPod is 5 to 6 kB as the API server stores it.
func realisticPod(name, node string, claims ...string) *corev1.Pod {
	pod := sim.Pod(apps, name, node, claims...)
	for i := range 40 {
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: strings.Repeat("v", 40)})
	}
	return pod
}

// populate gives each node a plugin and a spare, and each S3 pod a volume of its own, which costs the most.
func populate(k8s sim.Cluster, s size) {
	k8s.Prepare()
	driver := k8s.NewMountpointCluster(v1alpha1.MountpointClusterSpec{})
	k8s.Add(sim.PluginDaemonSet())
	inParallel(s.nodes, func(i int) {
		k8s.Add(sim.Node(s.node(i)))
		k8s.StartPlugin(s.node(i))
		k8s.NewSpare(driver, s.node(i))
	})
	inParallel(s.unrelatedPods, func(i int) { k8s.Add(realisticPod(fmt.Sprint("unrelated-", i), s.node(i))) })
	inParallel(s.s3Pods, func(i int) { k8s.Add(s3Pod(k8s, fmt.Sprint("s3-", i), s.node(i))) })
}

// s3Pod makes a bound volume, and returns a pod for it that is not created yet.
func s3Pod(k8s sim.Cluster, name, node string) *corev1.Pod {
	pv, claim := sim.Volume(apps, name)
	k8s.Add(claim)
	k8s.Bind(pv, claim)
	return realisticPod(name, node, name)
}

// countAssigned returns a function that counts the S3Mounts that have had a mount pod.
func countAssigned(server *testenv.APIServer) func() int {
	GinkgoHelper()
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	mounts, err := cache.New(server.Config, cache.Options{Scheme: server.Scheme})
	Expect(err).NotTo(HaveOccurred())
	informer, err := mounts.GetInformer(ctx, &v1alpha1.S3Mount{})
	Expect(err).NotTo(HaveOccurred())
	var mutex sync.Mutex
	assigned := sets.New[string]()
	note := func(object any) {
		mutex.Lock()
		defer mutex.Unlock()
		if mount := object.(*v1alpha1.S3Mount); mount.Spec.MountPod != nil {
			assigned.Insert(mount.Name)
		}
	}
	Expect(informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: note, UpdateFunc: func(_, object any) { note(object) }})).Error().To(Succeed())
	go func() {
		defer GinkgoRecover()
		Expect(mounts.Start(ctx)).To(Succeed())
	}()
	return func() int {
		mutex.Lock()
		defer mutex.Unlock()
		return assigned.Len()
	}
}

func mountPods(k8s sim.Cluster) []corev1.Pod {
	GinkgoHelper()
	var pods corev1.PodList
	Expect(k8s.List(context.Background(), &pods, client.InNamespace(sim.MountNamespace), client.HasLabels{names.LabelMount})).To(Succeed())
	return pods.Items
}

// cost is what one run of the controller took.
type cost struct {
	what                string
	cpuSeconds, peakMiB float64
}

func report(what string, c *controller, elapsed time.Duration) cost {
	taken := cost{what, c.cpuSeconds(), c.peakMiB()}
	AddReportEntry(what, fmt.Sprintf("%.1f s, %.1f s of the controller's CPU, peak memory %.0f MiB", elapsed.Seconds(), taken.cpuSeconds, taken.peakMiB))
	return taken
}

// measured holds the runs of each size that has been through.
var measured = map[size][]cost{}

// expectLinearGrowth compares the two sizes, once both have run.
func expectLinearGrowth() {
	GinkgoHelper()
	if measured[small] == nil || measured[large] == nil {
		return
	}
	pods := large.pods() / small.pods()
	var growths []float64
	for i, before := range measured[small] {
		after := measured[large][i]
		cpu, memory := after.cpuSeconds/before.cpuSeconds, after.peakMiB/before.peakMiB
		AddReportEntry("Growth: "+before.what, fmt.Sprintf("%.0f times the pods take %.1f times the CPU and %.1f times the memory", pods, cpu, memory))
		growths = append(growths, cpu, memory)
	}
	Expect(growths).To(HaveEach(BeNumerically("<=", pods*growthSlack)), "CPU time and peak memory should grow no faster than the pod count")
}

var _ = DescribeTable("The controller", func(s size) {
	server := testenv.StartAPIServer(sim.WithoutControllers)
	k8s := sim.Cluster{Client: server.Client}
	By("filling the API server")
	populate(k8s, s)
	assigned := countAssigned(server)

	By("starting with no mount made")
	first := startController(server)
	elapsed := first.waitFor(assigned, s.s3Pods)
	pods := mountPods(k8s)
	inParallel(len(pods), func(i int) { k8s.SetStatus(&pods[i], sim.Running()) })
	first.waitUntilQuiet()
	costs := []cost{report("First start, until every mount has a pod", first, elapsed)}
	first.stop()

	By("starting with every mount made")
	second := startController(server)
	elapsed = time.Since(second.started)
	second.waitUntilQuiet()
	costs = append(costs, report("Restart, until Ready", second, elapsed))

	const samples = 15
	var latencies []time.Duration
	for i := range samples {
		pod := s3Pod(k8s, fmt.Sprint("late-", i), s.node(i))
		k8s.NewSpare(&v1alpha1.MountpointCluster{}, pod.Spec.NodeName)
		began := time.Now()
		k8s.Add(pod)
		second.waitFor(assigned, s.s3Pods+i+1)
		latencies = append(latencies, time.Since(began))
	}
	slices.Sort(latencies)
	AddReportEntry("One more pod, until its mount has the spare (median)", latencies[samples/2].Round(time.Millisecond).String())
	Expect(mountPods(k8s)).To(HaveLen(s.s3Pods+samples), "each mount should have had one pod")

	measured[s] = costs
	expectLinearGrowth()
	// No limit is set by default, and larger clusters raise the request in step with their pods.
	request := resource.MustParse(cluster.ControllerMemoryRequest)
	for _, taken := range costs {
		Expect(taken.peakMiB).To(BeNumerically("<=", request.AsApproximateFloat64()/mebibyte*s.pods()/small.pods()), taken.what)
	}
},
	Entry("with 100 nodes", Label("small"), small),
	Entry("with 1,000 nodes", Label("large"), large),
)

var _ = It("The controller beside 10,000 unrelated pods, on an API server without streaming lists", Label("unrelated"), func(ctx SpecContext) {
	server := testenv.StartAPIServer(sim.WithoutControllers, func(env *envtest.Environment) {
		env.ControlPlane.GetAPIServer().Configure().Append("feature-gates", "WatchList=false")
	})
	k8s := sim.Cluster{Client: server.Client}
	populate(k8s, size{nodes: 1, s3Pods: 1, unrelatedPods: 10000})
	sample := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: apps, Name: "unrelated-0"}}
	Expect(k8s.Get(ctx, client.ObjectKeyFromObject(sample), sample)).To(Succeed())
	Expect(sample.Size()).To(BeNumerically("~", 5500, 500))

	assigned := countAssigned(server)
	c := startController(server)
	elapsed := c.waitFor(assigned, 1)
	c.waitUntilQuiet()
	report("Start, until the one mount has a pod", c, elapsed)
	Expect(c.peakMiB()).To(BeNumerically("<=", unrelatedPodsBudgetMiB))
})
