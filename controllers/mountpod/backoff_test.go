package mountpod

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = It("The wait after a refusal doubles with time and not with passes, for each mount, up to a limit", func() {
	refusals, start := newBackoff(), time.Now()
	about := func(seconds float64) OmegaMatcher { return BeNumerically("~", 1.1*seconds, 0.1*seconds) }
	for _, step := range []struct{ elapsed, wait float64 }{{0, 3}, {0, 3}, {0, 3}, {3, 3}, {6, 6}, {12, 12}, {24, 24}, {48, 30}, {3600, 30}} {
		Expect(refusals.next("a", start.Add(time.Duration(step.elapsed)*time.Second)).Seconds()).To(about(step.wait))
	}
	later := start.Add(time.Hour)
	Expect(refusals.next("b", later).Seconds()).To(about(3))
	refusals.forget("a")
	Expect(refusals.next("a", later).Seconds()).To(about(3))
})
