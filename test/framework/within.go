package framework

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// Within waits until check passes, and reports how long that took against a promised limit. So
// that a busy machine does not fail the spec, it allows six times the limit, and at least 30 s.
// With STRICT=1 it allows just the limit.
func Within(limit time.Duration, what string, check func(Gomega)) {
	GinkgoHelper()
	WithinSince(time.Now(), limit, what, check)
}

// WithinSince is Within with a clock that started earlier.
func WithinSince(start time.Time, limit time.Duration, what string, check func(Gomega)) {
	GinkgoHelper()
	allowed := max(6*limit, 30*time.Second)
	if strictLimits() {
		allowed = limit
	}
	// Eventually checks once even when no time is left, so the time is checked as well.
	Eventually(check).WithTimeout(max(0, allowed-time.Since(start))).WithPolling(pollInterval/2).Should(Succeed(), "%s, within %s", what, allowed)
	took := time.Since(start)
	AddReportEntry("time", fmt.Sprintf("%s: %s (limit %s)", what, took.Round(10*time.Millisecond), limit))
	Expect(took).To(BeNumerically("<=", allowed), what)
}
