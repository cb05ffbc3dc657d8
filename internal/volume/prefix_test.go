package volume

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("A doubtful prefix", func() {
	DescribeTable("is refused for a new volume, stays for one that exists, and can be reached in the way that the message gives", func(entry, prefix, cause string) {
		v := parsed(source(entry))
		Expect(v).To(And(HaveField("Prefix", prefix), HaveField("ReadOnly", false), HaveField("Warnings", ContainElements(v.Mistakes))))
		Expect(v.CheckNew()).To(MatchError(And(ContainSubstring(cause), ContainSubstring(staysPut), HaveSuffix("bucketName: %q", "s3://bucket/"+prefix))))

		literal := parsed(source("@bucketName=s3://bucket/" + prefix))
		Expect(literal).To(And(HaveField("Prefix", prefix), HaveField("FormerPrefix", "")))
		Expect(literal.CheckNew()).To(Succeed())
	},
		Entry(nil, "prefix=a/,read-only,endpoint-url=http://host/", "a/,read-only,endpoint-url=http://host/", "has no effect as an option"),
		Entry(nil, "prefix=a/,read-olny", "a/,read-olny/", `"read-olny" is read as part of`),
		Entry(nil, "prefix=a/; ro", "a/; ro/", `"ro" is read as part of`),
		Entry(nil, "--prefix a/ --read-olny", "a/ --read-olny/", `"--read-olny" is read as part of`),
		Entry(nil, "prefix=a/../b/", "a/../b/", `".." part`),
		Entry(nil, "prefix=./data", "./data/", `".." part`),
		Entry(nil, "prefix=s3://other/p/", "s3://other/p/", "another bucket"),
	)

	DescribeTable("gets a warning that keeps its files in mind", func(entries, text string) {
		v := parsed(from(entries))
		Expect(v.Warnings).To(ConsistOf(And(ContainSubstring(text), ContainSubstring(staysPut))))
		Expect(v.CheckNew()).To(Succeed())
	},
		Entry(nil, "prefix=logs,read-olny", `"read-olny" is read as part of`),
		Entry(nil, "prefix=logs read-only", `"read-only" is read as part of`),
		Entry(nil, "prefix=a,uid=1/", `"uid=1" is read as part of`),
		Entry(nil, "cache /tmp,prefix=a/", `"prefix=a" is read as part of`),
		Entry(nil, "prefix=/", "give no prefix"),
		Entry(nil, "prefix=data/*", "letter for letter"),
		Entry(nil, "prefix=${POD_NAME}/", "letter for letter"),
		Entry(nil, "prefix=data\u200b", `"\u200b"`),
		Entry(nil, "prefix=/data", `did you mean "data/"?`),
		Entry(nil, "prefix=a//b", `did you mean "a/b/"?`),
		Entry(nil, "@bucketName=s3://bucket/a/../b", `".." part`),
		Entry(nil, "@bucketName=arn:aws:s3:r:1:accesspoint/p|prefix=a/../b", `".." part`),
		Entry(nil, "@prefix=data/", "put it in mountOptions"),
		Entry(nil, "@bucketprefix=data/", "put the option prefix in mountOptions"),
		Entry(nil, "@endpoint=https://store", "put the option endpoint-url in mountOptions"),
		Entry(nil, "@mountOptions=prefix=data/", "move its options"),
	)

	It("is refused as well where the bucket is written as its ARN", func() {
		Expect(parsed(from("@bucketName=arn:aws:s3:::bucket|prefix=a/,read-olny")).CheckNew()).To(MatchError(ContainSubstring("s3://bucket/a/,read-olny/")))
	})

	It("is not one whose names only have blanks, commas or dots", func() {
		for _, prefix := range []string{"my logs/day=7/", "a,b/", "build cache/", "Smith, John/", "year-end reports/", ".hidden/a..b/"} {
			Expect(parsed(source("prefix="+prefix)).Warnings).To(BeEmpty(), prefix)
		}
	})

	It("that is a URI of the volume's bucket is read as meant, and the old reading is not forgotten", func() {
		s := source("prefix=S3://bucket/p")
		v := parsed(s)
		Expect(v).To(And(HaveField("Prefix", "p/"), HaveField("FormerPrefix", "S3://bucket/p/"), HaveField("Warnings", HaveLen(1)), HaveField("Mistakes", BeEmpty())))
		_, prefixes := WrittenLocations(&s)
		Expect(prefixes).To(ConsistOf("p/", "S3://bucket/p/"))
		Expect(v.UseFormerPrefix()).To(Succeed())
		Expect(v.Prefix).To(Equal("S3://bucket/p/"))
		Expect(parsed(from("@engine=s3fs|ro|prefix=s3://bucket/p/")).UseFormerPrefix()).To(MatchError(ContainSubstring("engine: mountpoint")))
	})
})

var _ = Describe("What a mount would fail on", func() {
	DescribeTable("is told beforehand", func(entries, text string, refused bool) {
		v := parsed(from(entries))
		Expect(v.Warnings).To(ConsistOf(ContainSubstring(text)))
		Expect(v.CheckNew() != nil).To(Equal(refused))
	},
		Entry(nil, "@bucketName=dev.test.build|@region=us-west-2", `"region" is a mount option`, false),
		Entry(nil, "@mounter=geesefs", "the attribute engine", false),
		Entry(nil, "@options=--dir-mode 0777", "the field mountOptions", false),
		Entry(nil, "memory-target=1024", "needs Mountpoint 1.24", false),
		Entry(nil, "upload-checksums=sha256", "crc32c, crc64nvme or off", false),
		Entry(nil, "sse=aws:kms|sse-kms-key-id=k1", "not the ARN of a key", true),
		Entry(nil, "sse=aws:kms|sse-kms-key-id=arn:aws:kms:r:1:alias/a", "not the ARN of a key", true),
		Entry(nil, "endpoint-url=http://store|dual-stack", "remove the option", true),
		Entry(nil, "@mountpointContainerResourcesLimitsMemory=512m", "did you mean 512Mi?", false),
		Entry(nil, "@cache=emptyDir|@cacheEmptyDirSizeLimit=100", "did you mean 100Mi?", false),
	)

	DescribeTable("is not suspected of", func(entries string) { Expect(parsed(from(entries)).Warnings).To(BeEmpty()) },
		Entry(nil, "sse=aws:kms|sse-kms-key-id=arn:aws:kms:r:1:key/k1"),
		Entry(nil, "@engine=s3fs|ro|sse=aws:kms|sse-kms-key-id=k1"),
		Entry(nil, "@mountpointContainerResourcesLimitsCpu=500m|@mountpointContainerResourcesRequestsMemory=0"),
	)

	It("is mended where it is only a spelling", func() {
		cluster := source()
		cluster.S3.Endpoint = "HTTP://host/"
		Expect(parsed(cluster).Endpoint).To(Equal("http://host"))
		Expect(parsed(from("endpoint-url=HTTP://host|endpoint-url=http://host")).Endpoint).To(Equal("http://host"))
		Expect(parsed(source("@bucketName=arn:aws:s3:::bucket"))).To(Equal(parsed(source())))
		expectRefused(source("@bucketName=bucket:/folder"), "write s3://bucket/folder/")
	})
})

var _ = DescribeTable("A user other than root", func(entries string, user User, why string) {
	told, _ := parsed(from("ro|" + entries)).KeepsOut(user)
	if why == "" {
		Expect(told).To(BeEmpty())
	}
	Expect(told).To(ContainSubstring(why))
},
	Entry("needs allow-other", "", User{}, "allow-other"),
	Entry("under Mountpoint even as the owner", "uid=7", User{UID: new(int64(7))}, "allow-other"),
	Entry("but not under s3fs", "@engine=s3fs|uid=7", User{UID: new(int64(7))}, ""),
	Entry("unless it is another", "@engine=s3fs|uid=7", User{UID: new(int64(8))}, "allow-other"),
	Entry("gets in with it", "allow-other", User{UID: new(int64(7)), Groups: []int64{7}}, ""),
	Entry("is held to the modes", "allow-other|gid=9|dir-mode=770", User{UID: new(int64(7)), Groups: []int64{7}}, "modes 770"),
	Entry("under s3fs too", "@engine=s3fs|allow-other|dir-mode=700", User{UID: new(int64(7)), Groups: []int64{7}}, "modes 700"),
	Entry("but not by its defaults", "@engine=s3fs|allow-other", User{UID: new(int64(7)), Groups: []int64{7}}, ""),
	Entry("may be in the group", "allow-other|gid=9|dir-mode=770", User{UID: new(int64(7))}, ""),
	Entry("may be the owner", "allow-other|uid=7|dir-mode=700", User{}, ""),
)
