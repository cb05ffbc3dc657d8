package mountpoint

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

var _ = DescribeTable("A line of mount-s3's metrics is counted", func(message string, expected protocol.Usage) {
	var total protocol.Usage
	if usage, counted := usageOf(message); counted {
		total = usage
	}
	Expect(total).To(Equal(expected))
},
	EntryDescription("%[1]s"),
	Entry(nil, "s3.request_count[s3_request=UploadPart]: 3 (n=3)", callsOf(protocol.Put, protocol.Calls{Requests: 3})),
	Entry(nil, "s3.request_errors[s3_request=HeadObject,http_status=403]: 2 (n=2)", callsOf(protocol.Head, protocol.Calls{Errors: 2})),
	Entry(nil, "s3.request_first_byte_latency(μs)[s3_request=GetObject]: n=2: min=28032 p10=28032 p50=28032 avg=30000.00 p90=31968 max=31968",
		callsOf(protocol.Get, protocol.Calls{Answers: 2, Wait: 60 * time.Millisecond})),
	Entry(nil, "fuse.total_bytes[type=read]: 4096 (n=2)", protocol.Usage{Reads: 2}),
	Entry(nil, "fuse.cache_hit: 1", protocol.Usage{CacheHits: 1}),
	Entry(nil, "s3.request_errors[s3_request=HeadObject,http_status=404]: 2 (n=2)", protocol.Usage{}),
	Entry(nil, "s3.request_count[s3_request=Unknown]: 1", protocol.Usage{}),
)

func callsOf(operation protocol.Operation, calls protocol.Calls) protocol.Usage {
	return protocol.Usage{Calls: map[protocol.Operation]protocol.Calls{operation: calls}}
}
