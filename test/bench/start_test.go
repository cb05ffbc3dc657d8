package bench

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var _ = Describe("Pod start", anyDriver, func() {
	It("with no volume, a first mount and a shared mount", func() {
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
		base := recordMedian("Pod start, no volume", plain, "s")
		record("Time that a first mount adds", recordMedian("Pod start, first mount", first, "s")-base, "s", "")
		record("Time that a shared mount adds", recordMedian("Pod start, shared mount", second, "s")-base, "s", "")
	})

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
			f.Delete(objects...)
		}
		recordMedian(fmt.Sprintf("%d pods with new volumes, until all have read", burst), times, "s")
	})
})
