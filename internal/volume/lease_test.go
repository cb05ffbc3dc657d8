package volume

import (
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

var _ = Describe("The attributes roleArn and scopeCredentials", func() {
	const role, scoped, elsewhere = "@roleArn=arn:aws:iam::111122223333:role/team/a", "@scopeCredentials=true|@bucketName=data|", "endpoint-url=http://store|"

	DescribeTable("are read as people write them", func(entries, arn string, scope bool) {
		v := parsed(from(entries))
		Expect(v).To(And(HaveField("RoleARN", arn), HaveField("ScopeCredentials", scope)))
		Expect(v.Leases()).To(Equal(arn != "" || scope))
	},
		Entry(nil, "@scopeCredentials=false|@roleArn=", "", false),
		Entry(nil, "@scope-credentials=True", "", true),
		Entry(nil, "@roleARN= arn:aws-cn:iam::111122223333:role/a\n", "arn:aws-cn:iam::111122223333:role/a", false),
		Entry("Ceph's", "@roleArn=arn:aws:iam:::role/a", "arn:aws:iam:::role/a", false),
		Entry("SeaweedFS's", "@roleArn=arn:aws:iam::role/a", "arn:aws:iam::role/a", false),
	)

	DescribeTable("are refused with the fix", func(entries, text string) { expectRefused(from(entries), text) },
		Entry(nil, "@roleArn=reader", "give a role's ARN"),
		Entry(nil, "@roleArn=arn:aws:iam::111122223333:user/a", "give a role's ARN"),
		Entry(nil, "@roleArn=arn:aws:iam::111122223333:role/${pvc.annotations['role']}", "takes no variable"),
		Entry(nil, "@scopeCredentials=prefix", `"true" or "false"`),
		Entry(nil, "@scopedCredentials=true", `write "scopeCredentials"`),
		Entry(nil, role+"|no-sign-request", "need an identity"),
		Entry(nil, scoped+"no-sign-request", "need an identity"),
		Entry(nil, scoped+"@bucketName=arn:aws:s3:us-east-1:111122223333:accesspoint/point", "name the bucket itself"),
		Entry(nil, scoped+"@bucketName=fast--use1-az4--x-s3", "directory bucket"),
		Entry(nil, scoped+"cache-xz=fast--use1-az4--x-s3", "cache-xz"),
		Entry(nil, scoped+"prefix=s3://data/a/", "written as a URI"),
		Entry(nil, scoped+elsewhere+"prefix=a*/", "use a prefix without them"),
		Entry(nil, scoped+elsewhere+"prefix=a?/", "use a prefix without them"),
		Entry(nil, scoped+elsewhere+"prefix=${aws:username}/", "use a prefix without them"),
		Entry(nil, scoped+"prefix="+strings.Repeat("a", 900)+"/", "shorten the prefix"),
	)

	It("fit a prefix of 600 characters", func() {
		for _, store := range []string{"", elsewhere} {
			parsed(from(scoped + store + "@bucketName=" + strings.Repeat("b", 63) + "|prefix=" + strings.Repeat("a", 599) + "/"))
		}
	})

	It("give an inline volume no way to the driver's identity", func() {
		inline := from(scoped + role)
		inline.Inline, inline.MountOptions = true, nil
		expectRefused(inline, "cannot use the driver's identity")
		inline.SecretRef = &corev1.SecretReference{Namespace: "team", Name: "keys"}
		Expect(parsed(inline).Leases()).To(BeTrue())
		inline.Attributes[AttributeAuthenticationSource] = "driver"
		expectRefused(inline, "cannot use the driver's identity")
	})

	DescribeTable("let an inline volume choose no host by way of a region", func(endpoint, entries string, refused bool) {
		inline := from("@bucketName=data|" + entries)
		inline.Inline, inline.MountOptions, inline.S3.Endpoint = true, nil, endpoint
		inline.SecretRef = &corev1.SecretReference{Namespace: "team", Name: "keys"}
		if refused {
			expectRefused(inline, `"theirs.elb" has a dot`)
		} else {
			parsed(inline)
		}
	},
		Entry(nil, "", role+"|@stsRegion=theirs.elb", true),
		Entry(nil, "", "@mountOptions=region=theirs.elb", true),
		Entry(nil, "", "@bucketName=arn:aws:s3:theirs.elb:111122223333:accesspoint/point", true),
		Entry(nil, "https://s3.eu-west-1.amazonaws.com", role+"|@mountOptions=region=theirs.elb", true),
		Entry(nil, "http://store", scoped+"@authenticationSource=pod|@stsRegion=theirs.elb", true),
		Entry(nil, "", role+"|@stsRegion=eu-west-1", false),
		Entry("where it is only signed", "http://store", role+"|@mountOptions=region=rack.1", false),
	)

	DescribeTable("never send another store's keys to AWS", func(entries, endpoint string) {
		Expect(parsed(from(entries + role)).RoleEndpoint()).To(Equal(endpoint))
	},
		Entry(nil, "", ""),
		Entry(nil, "endpoint-url=https://s3.eu-west-1.amazonaws.com|", ""),
		Entry(nil, elsewhere, "http://store"),
		Entry(nil, elsewhere+"@stsEndpoint=http://sts|", "http://sts"),
	)

	It("give Amazon S3 a policy in which wildcards and variables are plain text", func() {
		Expect(parsed(from(scoped + "ro|prefix=a*?${b}/")).SessionPolicy("aws-cn")).To(MatchJSON(`{"Version": "2012-10-17", "Statement": [
			{"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": ["arn:aws-cn:s3:::data"], "Condition": {"StringLike": {"s3:prefix": ["a${*}${?}${$}{b}/*"]}}},
			{"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": ["arn:aws-cn:s3:::data/a${*}${?}${$}{b}/*"]},
			{"Effect": "Allow", "Action": ["kms:Decrypt"], "Resource": ["*"], "Condition": {"StringLike": {"kms:ViaService": ["s3.*"]}}}]}`))
	})

	It("keep any prefix text in the policy, which is visible ASCII", func() {
		const prefix = `a b"],"x":["\größe😀/`
		text := (&Volume{Bucket: "data", Prefix: prefix}).SessionPolicy("aws")
		Expect(text).To(MatchRegexp(`^[!-~]+$`))
		var read policy
		Expect(json.Unmarshal([]byte(text), &read)).To(Succeed())
		Expect(read.Statement[1].Resource).To(ConsistOf("arn:aws:s3:::data/" + prefix + "*"))
	})
})
