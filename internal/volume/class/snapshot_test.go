package class_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

var _ = Describe("A snapshot", func() {
	type given = map[string]string
	s3 := v1alpha1.S3Spec{Endpoint: "https://store", ForcePathStyle: true}
	plan := func(sharesBucket bool, parameters given, options ...string) (*class.Snapshot, error) {
		source, err := volume.Parse(v1alpha1.MountSource{Engine: v1alpha1.EngineMountpoint, Attributes: given{"bucketName": "source"}, MountOptions: options, S3: s3})
		Expect(err).NotTo(HaveOccurred())
		return class.PlanSnapshot("snapshot-1", source, sharesBucket, parameters, &s3)
	}

	DescribeTable("has a handle that leads back to it", func(handle string, sharesBucket bool, parameters given, options ...string) {
		planned, err := plan(sharesBucket, parameters, options...)
		Expect(err).NotTo(HaveOccurred())
		Expect(planned.Handle()).To(Equal(handle))
		parsed, err := class.ParseSnapshot(" " + handle + "\n")
		Expect(err).NotTo(HaveOccurred())
		Expect(parsed.Volume("driver", nil)).To(Equal(planned.Volume("driver", nil)))
	},
		Entry("beside its source", "s3://source/.snapshots/snapshot-1/", true, nil),
		Entry("in a bucket of its own", "s3://snapshot-1/data/", false, nil),
		Entry("in its class's bucket", "s3://vault/.snapshots/snapshot-1/", false, given{"bucket": " vault"}),
		Entry("in another store", "s3://snapshot-1/data/?endpoint-url=http%3A%2F%2Fother%3A9000&force-path-style=false&region=r", false, nil,
			"endpoint-url=http://other:9000", "force-path-style=false", "region=r"))

	It("is encrypted and stored as its source is, unless its class says otherwise", func() {
		options := func(parameters given) []string {
			planned, err := plan(true, parameters, "sse=aws:kms", "sse-kms-key-id=key", "storage-class=STANDARD_IA")
			Expect(err).NotTo(HaveOccurred())
			return planned.Volume("driver", nil).Spec.MountOptions[1:]
		}
		Expect(options(nil)).To(ConsistOf("sse=aws:kms", "sse-kms-key-id=key", "storage-class=STANDARD_IA"))
		Expect(options(given{"sse": "AES256", "storage-class": "GLACIER_IR"})).To(ConsistOf("sse=AES256", "storage-class=GLACIER_IR"))
	})

	DescribeTable("is refused for a class with", func(parameters given, cause string) {
		Expect(plan(false, parameters)).Error().To(MatchError(ContainSubstring(cause)))
	},
		Entry("a misspelt parameter", given{"Bucket": "vault"}, "use bucket"),
		Entry("a path", given{"bucket": "vault/path"}, "give one name"),
		Entry("two options in one", given{"sse": "AES256,endpoint-url=http://other"}, "give one name"),
		Entry("the source's own bucket", given{"bucket": "source"}, "not be apart"))

	It("has no handle that could name a volume, or the world outside its prefix", func() {
		for _, handle := range []string{
			"", "snapshot-1", "s3://bucket/", "s3://bucket/pvc-1/", "s3://pvc-1/data/", "s3://bucket/.snapshots/", "s3://bucket/.snapshots/snapshot-1/../../pvc-1/",
			"s3://snapshot-1/other/", "s3://snapshot-1/data/?prefix=x", "s3://snapshot-1/data/?region=a,prefix=x",
		} {
			Expect(class.ParseSnapshot(handle)).Error().To(HaveOccurred(), handle)
		}
	})
})
