package provisioner

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/class"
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
			inside := slices.ContainsFunc(placesOf(params{"bucketName": c.bucketName}, c.options), func(at place) bool {
				return at.inside(class.Location{Bucket: "shared", Prefix: "a/b/"})
			})
			Expect(inside).To(Equal(c.inside), "%s %q", c.bucketName, c.options)
		}
	})
})
