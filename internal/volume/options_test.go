package volume

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// source describes a static volume. An argument that starts with "@" is an attribute, as in
// "@cache=emptyDir", and any other is an entry of mountOptions.
func source(entries ...string) v1alpha1.MountSource {
	s := v1alpha1.MountSource{Attributes: map[string]string{"bucketName": "bucket"}}
	for _, entry := range entries {
		if attribute, ok := strings.CutPrefix(entry, "@"); ok {
			name, value, _ := strings.Cut(attribute, "=")
			s.Attributes[name] = value
		} else {
			s.MountOptions = append(s.MountOptions, entry)
		}
	}
	return s
}

func parsed(s v1alpha1.MountSource) *Volume {
	GinkgoHelper()
	v, err := Parse(s)
	Expect(err).NotTo(HaveOccurred())
	return v
}

func expectRefused(s v1alpha1.MountSource, text string) {
	GinkgoHelper()
	Expect(Parse(s)).Error().To(MatchError(And(ContainSubstring(text), ContainSubstring("; "))))
}

var _ = Describe("Mount options", func() {
	DescribeTable("mean the same however they are typed", func(plain string, spellings ...string) {
		want := parsed(source(strings.Fields(plain)...))
		Expect(want).NotTo(Equal(parsed(source())))
		for _, spelling := range spellings {
			Expect(parsed(source(strings.Split(spelling, "|")...))).To(Equal(want), spelling)
		}
	},
		Entry(nil, "region=eu-west-1", "region eu-west-1", "--region eu-west-1", "--region=eu-west-1", "  region   eu-west-1\n",
			"region = eu-west-1", "Region: eu-west-1", "region\teu-west-1", "region\u00a0eu-west-1", "region=eu-west-1|--region eu-west-1", "–region=eu-west-1"),
		Entry(nil, "allow-other", "--allow_other", "allow-other=", "allowOther", "ALLOW-OTHER", "allow-other=true", "allow-other true",
			"allow-other|allow-root", "allow-other,", "|allow-other|foreground|-f|--help|-h|version|-v", "rw,nosuid,_netdev,allow_other", "allow-other|allow-delete=false"),
		Entry(nil, "uid=1000 gid=2000", "uid=1000,gid=2000", "uid 1000, gid 2000", "uid=1000 gid=2000", "--uid 1000 --gid 2000", "uid = 1000 , gid = 02000"),
		Entry(nil, "allow-delete allow-overwrite", "allow-delete,allow-overwrite", "--allow-delete --allow-overwrite", "allow-delete allow-overwrite"),
		Entry(nil, "read-only", "ro", "--read-only", "readOnly"),
		Entry(nil, "prefix=data/ debug", "prefix=data|-d", "prefix=data/,debug", "prefix data, debug", "debug,prefix=data/", "--prefix data/ --debug", "prefix=data|prefix=data/|debug"),
		Entry(nil, "file-mode=660", "file-mode 0660", "file_mode=0o660"),
		Entry(nil, "metadata-ttl=300", "metadata-ttl 5m", "metadata-ttl=300s"),
		Entry(nil, "part-size=16777216", "part-size 16Mi", "part-size=16MiB"),
	)

	DescribeTable("keep a prefix's own text", func(entry, prefix string) {
		Expect(parsed(source(entry)).Prefix).To(Equal(prefix))
	},
		Entry(nil, "prefix logs/day=7/", "logs/day=7/"),
		Entry(nil, "prefix=logs/day=7/", "logs/day=7/"),
		Entry(nil, "prefix=my logs/", "my logs/"),
		Entry(nil, "prefix=a,uid=1/", "a,uid=1/"),
		Entry(nil, "prefix=a,b", "a,b/"),
		Entry(nil, `prefix=it's "x"/`, `it's "x"/`),
		Entry(nil, "prefix --allow-other/", "--allow-other/"),
		Entry(nil, "prefix=Données/", "Données/"),
	)

	It("pass on newer ones as one argument each, with a warning", func() {
		v := parsed(source("future-size 5 --allow-delete,x", "future-flag", "bind eth0", "bind eth1"))
		var args []string
		for _, option := range v.Options {
			args = append(args, option.Argument())
		}
		Expect(args).To(Equal([]string{"--bind=eth0", "--bind=eth1", "--future-flag", "--future-size=5 --allow-delete,x"}))
		Expect(v.Warnings).To(HaveLen(2))
	})

	It("take aws-max-attempts for the environment", func() {
		Expect(parsed(source("aws-max-attempts 3"))).To(And(HaveField("MaxAttempts", 3), HaveField("Options", BeEmpty())))
	})

	DescribeTable("warn", func(entry, text string) {
		Expect(parsed(source(entry)).Warnings).To(ConsistOf(ContainSubstring(text)))
	},
		Entry(nil, "allow-delte", `did you mean "allow-delete"?`),
		Entry(nil, "endpoint=http://s3", `did you mean "endpoint-url"?`),
		Entry(nil, "prefix=/data/", `did you mean "data/"?`),
		Entry(nil, "log-directory /etc", "is ignored"),
		Entry(nil, "auto-unmount", "is ignored"),
	)

	DescribeTable("are refused with the fix", func(entries, text string) { expectRefused(source(strings.Split(entries, "|")...), text) },
		Entry(nil, "-o allow_other", `without it, such as "allow_other"`),
		Entry(nil, "ca-bundle /etc/shadow", "spec.s3.caBundle"),
		Entry(nil, "CA_Bundle=/etc/shadow", "spec.s3.caBundle"),
		Entry(nil, "profile admin", "nodePublishSecretRef"),
		Entry(nil, "uid=1|uid=2", `twice, as "1" and "2"`),
		Entry(nil, "allow-delete|allow-delete=no", "twice"),
		Entry(nil, "uid=nobody", "whole number"),
		Entry(nil, "uid=0", "root has access"),
		Entry(nil, "gid=0", "fsGroup: 0"),
		Entry(nil, "dir-mode=0888", "octal"),
		Entry(nil, "prefix=", "needs a value"),
		Entry(nil, `prefix="logs/"`, "write prefix=logs/"),
		Entry(nil, "prefix=a/\nendpoint = http://elsewhere", "line break"),
		Entry(nil, "region=us east", "letters"),
		Entry(nil, "region=x/y", "a region such as"),
		Entry(nil, "allow-delete=maybe", "takes no value"),
		Entry(nil, "endpoint-url=s3.example.com", "write https://s3.example.com"),
		Entry(nil, "part-size=1000", "of bytes from 5242880"),
		Entry(nil, "part-size=8Mi|read-part-size=8Mi", "keep either"),
		Entry(nil, "sse=rot13", "aws:kms"),
		Entry(nil, "sse-kms-key-id=arn:aws:kms:r:1:key/x", "sse=aws:kms"),
		Entry(nil, "metadata-ttl=soon", "indefinite"),
		Entry(nil, "=5", "not the name"),
	)

	It("never repeat a password", func() {
		Expect(Parse(source("endpoint-url=https://user:hunter2@s3"))).Error().To(MatchError(Not(ContainSubstring("hunter2"))))
	})

	It("are limited in number and length", func() {
		var many []string
		for i := range MaxOptions + 1 {
			many = append(many, fmt.Sprint("x", i))
		}
		Expect(parsed(source(many[1:]...)).Options).To(HaveLen(MaxOptions))
		expectRefused(source(many...), "limit of 64")
		expectRefused(source(strings.Join(many, ",")), "limit of 64")
		expectRefused(source(slices.Repeat([]string{"ro"}, MaxOptions+1)...), "limit of 64")
		expectRefused(source("x="+strings.Repeat("y", MaxOptionLength)), "limit of 2048")
	})
})
