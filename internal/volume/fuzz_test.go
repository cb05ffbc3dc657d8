package volume

import (
	"slices"
	"strings"
	"testing"
	"unicode"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

// FuzzParse holds the promise that no text can add a flag or a line, or leave the inline allow-list.
func FuzzParse(f *testing.F) {
	f.Add("bucket", "uid=1000,gid=1000|prefix a b/", "cache", "emptyDir", false)
	f.Add("s3://bucket/x", "--allow_other --region: x|future=a,b", "engine", "rclone", false)
	f.Add("arn:aws:s3:::x", "ro|endpoint-url=http://a:1/|metadata-ttl 5m|part-size=8Mi", "mountpointContainerResourcesLimitsCpu", "1e3", false)
	f.Add("bucket", "", "mountOptions", "prefix=a,sse=AES256\nro", true)
	f.Fuzz(func(t *testing.T, bucket, options, attribute, value string, inline bool) {
		g := NewWithT(t)
		s := source()
		s.MountOptions, s.Attributes = strings.Split(options, "|"), map[string]string{AttributeBucketName: bucket, attribute: value}
		s.Inline, s.SecretRef = inline, &corev1.SecretReference{Name: "keys"}
		v, err := Parse(s)
		if err != nil {
			g.Expect(err.Error()).To(ContainSubstring("; "))
			return
		}
		g.Expect(v.Bucket).To(MatchRegexp(`^[A-Za-z0-9_][A-Za-z0-9._:/-]*$`))
		g.Expect(v.Prefix).To(Or(BeEmpty(), HaveSuffix("/")))
		g.Expect(strings.ContainsFunc(v.Endpoint+v.Region+v.STSEndpoint+v.HTTPSProxy+v.NoProxy, unicode.IsControl)).To(BeFalse())
		reserved := slices.Concat(withoutEffect, []string{"o", "ca-bundle", "profile", "cache", "log-directory", "read-only", "prefix", "endpoint-url"})
		for _, option := range v.Options {
			g.Expect(option.Name).To(And(MatchRegexp(`^[a-z0-9][a-z0-9-]*$`), Not(BeElementOf(reserved))))
			g.Expect(strings.ContainsAny(option.Value, "\x00\r\n")).To(BeFalse())
			known, _ := lookUp(option.Name)
			g.Expect(known.inline || !inline).To(BeTrue())
		}
		if inline {
			g.Expect(v.Endpoint + v.STSEndpoint + v.HTTPSProxy + v.ServiceAccountName).To(BeEmpty())
			g.Expect(v.Cache).To(BeNil())
		}
	})
}
