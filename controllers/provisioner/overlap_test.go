package provisioner

import (
	"math/rand/v2"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

var _ = Describe("Another volume", func() {
	It("is inside s3://shared/a/b/ in any spelling, and in no other case", func() {
		const accessPoint = "arn:aws:s3:eu-west-1:123456789012:accesspoint/team"
		for _, c := range []struct {
			inside     bool
			bucketName string
			options    []string
		}{
			{true, "shared", []string{"prefix=a/b/"}},
			{true, "shared", []string{"prefix a/b"}},
			{true, "Shared", []string{"--prefix=a/b/c/"}},
			{true, "shared", []string{"allow-delete,prefix=a/b/"}},
			{true, "shared", []string{"prefix=/a//b/"}},
			{true, "shared", []string{"prefix=x/../a/./b/"}},
			{true, "shared", []string{"prefix=x/", "prefix=a/b/"}},
			{true, "shared", []string{"sse=aws:kms", "prefix=a/b/,sse-kms-key-id=K"}},
			{true, "shared", []string{"uid=nobody,=,prefix=a/b/"}},
			{true, "arn:aws-cn:s3:::shared/a/b/", nil},
			{true, "s3://shared/a/b/", nil},
			{true, "S3://shared", []string{"prefix=a/b/"}},
			{true, "shared/a/b", nil},
			{true, "arn:aws:s3:::shared", []string{"prefix=a/b/"}},
			{true, accessPoint, []string{"prefix=a/b/"}},
			{true, "team-0123456789-s3alias", []string{"prefix=a/b/c/"}},
			{false, accessPoint, nil},
			{false, "shared", nil},
			{false, "shared", []string{"prefix=a/"}},
			{false, "shared", []string{"prefix=a/bc/"}},
			{false, "shared", []string{"user-agent-prefix=a/b/"}},
			{false, "shared-2", []string{"prefix=a/b/"}},
		} {
			inside := slices.ContainsFunc(placesOf(&v1alpha1.MountSource{Attributes: params{"bucketName": c.bucketName}, MountOptions: c.options}), func(at place) bool {
				return at.inside(class.Location{Bucket: "shared", Prefix: "a/b/"})
			})
			Expect(inside).To(Equal(c.inside), "%s %q", c.bucketName, c.options)
		}
	})

	It("is seen at the bucket and prefix that it mounts, however it is written", func() {
		random := rand.New(rand.NewPCG(1, 1))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		mountable := 0
		for range 5000 {
			source := v1alpha1.MountSource{Inline: random.IntN(2) == 0, Attributes: params{
				pick("bucketName", "bucket-name", "BUCKET_NAME", " bucket name"): pick("shared", " shared ", "s3://shared", "S3://shared/a/b"),
				"authenticationSource": "pod",
			}}
			var entries []string
			for range random.IntN(4) {
				entry := pick("", " ", "--", "allow-delete,", "allow-delete --", "region=eu-west-1,")
				entry += pick("prefix=a/b/", "prefix a/b", "Prefix: a/b/", `prefix="a/b/"`, "prefix=a,b/", "prefix=/a//b", "sse=aws:kms", "read-only")
				entries = append(entries, entry+pick("", "", " ", ",", ",sse-kms-key-id=K", " --allow-other"))
			}
			if source.Inline {
				source.Attributes[pick("mountOptions", "mount-options", "MountOptions")] = strings.Join(entries, "\n")
			} else {
				source.MountOptions = entries
			}
			if parsed, err := volume.Parse(source); err == nil {
				mountable++
				Expect(placesOf(&source)).To(ContainElement(place{bucket: parsed.Bucket, prefix: parsed.Prefix}), "%+v", source)
			}
		}
		Expect(mountable).To(BeNumerically(">", 1000))
	})
})
