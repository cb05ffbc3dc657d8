package bench

import (
	"fmt"
	"runtime"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

var _ = Describe("Pod start", anyDriver, func() {
	DescribeTable("with no volume, a first mount and a shared mount", func(node string, spinners int) {
		for i := range spinners {
			f.StartPod(fmt.Sprint("spinner-", i), framework.OnNode(f.Node1), framework.Shell("while :; do :; done"), requestCPU)
		}
		idle := idlePods()
		var plain, first, second []float64
		for range samples(15) {
			volume := portableVolume()
			none, one, two := readerPod(nil), readerPod(volume), readerPod(volume)
			waitForRest(idle)
			plain = append(plain, secondsToFirstRead(none))
			waitForRest(idle)
			first = append(first, secondsToFirstRead(one))
			waitForRest(idle + 1)
			second = append(second, secondsToFirstRead(two))
			f.Delete(none, one, two)
		}
		base := recordMedian("Pod start, no volume, "+node, plain, "s")
		record("Time that a first mount adds, "+node, recordMedian("Pod start, first mount, "+node, first, "s")-base, "s", "")
		record("Time that a shared mount adds, "+node, recordMedian("Pod start, shared mount, "+node, second, "s")-base, "s", "")
		// A pod that misses one of the kubelet's looks waits for the next. The median can hide that, and the mean cannot.
		record("Mean time that a first mount adds, "+node, mean(first)-mean(plain), "s", fmt.Sprintf("at most %.2f s", slices.Max(first)-base))
		GinkgoWriter.Printf("no volume: %.2f\nfirst mount: %.2f\nshared mount: %.2f\n", plain, first, second)
	},
		EntryDescription("on %[1]s"),
		Entry(nil, "a quiet node", 0),
		Entry(nil, "a busy node", runtime.NumCPU()),
	)

	It("of 20 pods with 20 new volumes at once", func() {
		const burst = 20
		idle := idlePods()
		var times []float64
		for range samples(9) {
			var pods []*corev1.Pod
			var objects []client.Object
			for range burst {
				pod := readerPod(portableVolume())
				pods, objects = append(pods, pod), append(objects, pod)
			}
			waitForRest(idle)
			times = append(times, secondsToFirstRead(pods...))
			GinkgoWriter.Printf("all had read after %.1f s\n", times[len(times)-1])
			f.Delete(objects...)
		}
		recordMedian(fmt.Sprintf("%d pods with new volumes, until all have read", burst), times, "s")
	})
})
