package volume

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("The attribute renameByCopy", func() {
	const asked = "@renameByCopy=true|allow-delete|allow-overwrite|"

	DescribeTable("puts the guard in the path only where it has to rename", func(entries string, guarded bool) {
		Expect(parsed(from(asked + entries))).To(And(HaveField("RenameByCopy", guarded), HaveField("StoreGuard", guarded), HaveField("Warnings", BeEmpty())))
	},
		Entry("on Amazon S3", "", true),
		Entry("at a VPC endpoint", "endpoint-url=https://bucket.vpce-1.s3.us-east-1.vpce.amazonaws.com", true),
		Entry("on another store", "endpoint-url=http://store|bucket-type=directory", true),
		Entry("in S3 Express", "@bucketName=fast--use1-az4--x-s3", false),
		Entry("when it is off", "@renameByCopy=False", false),
		Entry("on a read-only volume", "ro", false),
		Entry("under an engine that renames", "@engine=rclone", false),
	)

	DescribeTable("is refused with the fix", func(entries, text string) { expectRefused(from(entries), text) },
		Entry(nil, "@renameByCopy=copy", `"true" or "false"`),
		Entry(nil, "@renameByCopy=true", "add the mount option allow-delete"),
		Entry(nil, asked+"@storeGuard=false", "needs the store guard"),
		Entry(nil, asked+"bind=eth0", `"renameByCopy" cannot work with the mount option "bind"`),
		Entry(nil, asked+"@bucketName=arn:aws:s3:us-east-1:111122223333:accesspoint/point", "alias"),
	)
})

var _ = DescribeTable("The kernel's checks are left out only where they keep nobody out", func(entries string, open bool) {
	Expect(parsed(from("@defaultMountOptions=true|" + entries)).OpenToAll()).To(Equal(open))
},
	Entry(nil, "@engine=rclone", true),
	Entry(nil, "@renameByCopy=true", true),
	Entry(nil, "", false),
	Entry(nil, "@engine=rclone|allow-other=false", false),
	Entry(nil, "@engine=rclone|dir-mode=775", false),
	Entry(nil, "@engine=rclone|file-mode=664", false),
	Entry(nil, "@engine=rclone|ro", false),
)
