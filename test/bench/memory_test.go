package bench

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

const mebibyte = 1 << 20

var _ = Describe("Memory", anyDriver, func() {
	It("of an idle node", func() {
		idle := idlePods()
		By("moving the controllers off node1, where they would share the binary's pages")
		f.Kubectl("cordon", f.Node1.Name)
		uncordon := func() { f.Kubectl("uncordon", f.Node1.Name) }
		DeferCleanup(uncordon)
		replacePods(driverPods(""), idle)
		uncordon()

		mountOnce()
		waitForRest(idle)
		time.Sleep(20 * time.Second)
		var total float64
		var parts []string
		for _, pod := range driverPods("DaemonSet") {
			for _, process := range f.Processes(&pod) {
				// The target is set against AWS's plugin and registrar alone.
				if pod.Spec.NodeName != f.Node1.Name || process.Name() == "livenessprobe" {
					continue
				}
				memory, err := procOf(process).ProcSMapsRollup()
				Expect(err).NotTo(HaveOccurred())
				total += float64(memory.Pss) / mebibyte
				parts = append(parts, fmt.Sprintf("%s %.1f", strings.TrimSuffix(pod.GenerateName, "-"), float64(memory.Pss)/mebibyte))
			}
		}
		Expect(parts).NotTo(BeEmpty())
		record("Idle memory per node (PSS)", total, "MiB", strings.Join(parts, ", "))
	})

	It("of controllers that start beside many unrelated pods", func() {
		idle, count := idlePods(), numberFromEnv("UNRELATED_PODS", 10000)
		size := createUnrelatedPods(count)
		replacePods(driverPods("ReplicaSet"), idle)
		mountOnce()
		waitForRest(idle)

		peaks := map[string]float64{}
		for _, pod := range driverPods("ReplicaSet") {
			role := "Controller"
			if strings.Contains(pod.Name, "operator") {
				role = "Operator"
			}
			for _, process := range f.Processes(&pod) {
				waitUntilQuiet(procOf(process))
				status, err := procOf(process).NewStatus()
				Expect(err).NotTo(HaveOccurred())
				peaks[role] = max(peaks[role], float64(status.VmHWM)/mebibyte)
			}
			Expect(f.Restarts(&pod)).To(BeZero(), "a restart of %s hides its peak", pod.Name)
		}
		Expect(peaks).To(HaveKey("Controller"))
		for _, role := range slices.Sorted(maps.Keys(peaks)) {
			record(fmt.Sprintf("%s's peak memory beside %d pods", role, count), peaks[role], "MiB",
				fmt.Sprintf("peak RSS of the largest replica; pods of %d bytes as JSON", size))
		}
	})
})

func procOf(process framework.Process) procfs.Proc {
	GinkgoHelper()
	proc, err := procfs.NewProc(process.PID)
	Expect(err).NotTo(HaveOccurred())
	return proc
}

// replacePods deletes some of the driver's pods, and waits until it has total again.
func replacePods(pods []corev1.Pod, total int) {
	GinkgoHelper()
	var objects []client.Object
	for _, pod := range pods {
		objects = append(objects, &pod)
	}
	f.Delete(objects...)
	waitForRest(total)
}

// mountOnce makes the driver do its job, so that what is measured has been at work.
func mountOnce() {
	GinkgoHelper()
	pod := readerPod(portableVolume())
	secondsToFirstRead(pod)
	f.Delete(pod)
}

// waitUntilQuiet waits until a process uses under a twentieth of a core.
func waitUntilQuiet(proc procfs.Proc) {
	GinkgoHelper()
	const window = 2 * time.Second
	cpu := func() float64 {
		stat, err := proc.Stat()
		Expect(err).NotTo(HaveOccurred())
		return stat.CPUTime()
	}
	Eventually(func() float64 {
		before := cpu()
		time.Sleep(window)
		return (cpu() - before) / window.Seconds()
	}).Should(BeNumerically("<", 0.05))
}

// createUnrelatedPods creates pods of about 5 kB without volumes, on a node that has no kubelet.
// It returns the size of one as JSON.
func createUnrelatedPods(count int) int {
	GinkgoHelper()
	ctx := context.Background()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "simulated"}}
	f.Create(node)
	DeferCleanup(func() {
		Eventually(func() error {
			return f.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(f.Namespace), client.GracePeriodSeconds(0))
		}).WithTimeout(10 * time.Minute).Should(Succeed())
	})

	template := f.BuildPod("unrelated")
	template.Spec.NodeName = node.Name
	template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	for i := range 25 {
		template.Spec.Containers[0].Env = append(template.Spec.Containers[0].Env,
			corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: strings.Repeat("v", 40)})
	}
	var creators errgroup.Group
	creators.SetLimit(8)
	for i := range count {
		pod := template.DeepCopy()
		pod.Name = fmt.Sprint("unrelated-", i)
		creators.Go(func() error { return f.Client.Create(ctx, pod) })
	}
	Expect(creators.Wait()).To(Succeed())

	stored, err := f.Clientset.CoreV1().RESTClient().Get().Namespace(f.Namespace).Resource("pods").Name("unrelated-0").
		SetHeader("Accept", "application/json").DoRaw(ctx)
	Expect(err).NotTo(HaveOccurred())
	return len(stored)
}
