package protocol

import (
	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = ginkgo.It("keeps no unknown operation and no negative time of a report of usage", func() {
	report := Report{Usage: &Usage{Sent: 1, Calls: map[Operation]Calls{"later": {Requests: 1}, Get: {Requests: 2, Wait: -1}}}}
	Expect(report.sanitized().Usage).To(Equal(&Usage{Sent: 1, Calls: map[Operation]Calls{Get: {Requests: 2}}}))
})
