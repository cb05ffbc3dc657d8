package s3fs

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestS3FS(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "s3fs")
}

var _ = DescribeTable("What must stay free of a node's disk of 1,000 bytes", func(free, want int) {
	Expect(nodeFloor(1000, uint64(free))).To(BeEquivalentTo(want))
},
	Entry("is what the kubelet evicts at", 600, 150),
	Entry("is that still, with little room above it", 170, 150),
	Entry("is half the rest on a node that is fuller", 100, 50),
)
