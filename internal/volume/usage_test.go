package volume

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var _ = Describe("The attribute enforceSize", func() {
	const asked = "@enforceSize=true|@defaultMountOptions=true|"

	DescribeTable("has the volume counted, and puts the guard in the path only where that refuses writes", func(entries string, enforced, guarded bool) {
		Expect(parsed(from(asked + entries))).To(And(
			HaveField("CountUsage", HaveValue(BeTrue())), HaveField("EnforceSize", enforced), HaveField("StoreGuard", guarded), HaveField("Warnings", BeEmpty())))
	},
		Entry("on Amazon S3", "", true, true),
		Entry("on another store", "endpoint-url=http://store", true, true),
		Entry("under s3fs", "@engine=s3fs", true, false),
		Entry("on a read-only volume, under any engine", "ro|@engine=rclone", false, false),
	)

	It("changes nothing when it is off", func() {
		Expect(parsed(from("@enforceSize=False"))).To(Equal(parsed(from(""))))
		Expect(parsed(from("@countUsage=TRUE"))).To(And(HaveField("CountUsage", HaveValue(BeTrue())), HaveField("EnforceSize", false), HaveField("StoreGuard", false)))
	})

	DescribeTable("is refused with the fix", func(entries, text string) { expectRefused(from(entries), text) },
		Entry(nil, "@enforceSize=20Mi", `"true" or "false"`),
		Entry(nil, "@countUsage=often", `"true" or "false"`),
		Entry(nil, asked+"@countUsage=false", "needs the volume to be counted"),
		Entry(nil, asked+"@engine=rclone", `use the attribute engine: s3fs or engine: mountpoint, or remove "enforceSize"`),
		Entry(nil, asked+"@storeGuard=false", "needs the store guard"),
		Entry(nil, asked+"bind=eth0", `"enforceSize" cannot work with the mount option "bind"`),
		Entry(nil, asked+"incremental-upload", `"enforceSize" cannot work with the mount option "incremental-upload"`),
	)
})

var _ = DescribeTable("A spoiled record of usage is no record", func(text string) {
	Expect(UsageOf(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{AnnotationUsage: text}}})).To(BeNil())
}, Entry(nil, ""), Entry(nil, "null"), Entry(nil, `{"bytes":"many"}`), Entry(nil, `{"bytes":-1}`))
