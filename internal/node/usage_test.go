package node

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

var _ = Describe("A volume's metrics", func() {
	It("add up over its mounts, and go a while after the last", func() {
		m := newVolumeMetrics()
		first, second := m.hold("pv"), m.hold("pv")
		m.add("pv", protocol.Usage{Reads: 2})
		m.add("pv", protocol.Usage{Reads: 3})
		first()
		m.expire(time.Now().Add(2 * usageRetention))
		Expect(testutil.ToFloat64(m.reads)).To(Equal(5.0))
		second()
		m.expire(time.Now())
		Expect(testutil.CollectAndCount(m.requests)).To(Equal(len(protocol.Operations())))
		m.expire(time.Now().Add(usageRetention))
		for _, counters := range m.all() {
			Expect(testutil.CollectAndCount(counters)).To(BeZero())
		}
	})
})
