package gather

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("Redaction removes", func(text, want string) {
	Expect(string(redactText([]byte(text)))).To(Equal(want))
},
	Entry("a proxy's password", "via http://me:pa@ss/w@proxy:3128 now", "via http://REDACTED@proxy:3128 now"),
	Entry("a token as a user name", "https://t0ken@host/path", "https://REDACTED@host/path"),
	Entry("a service account token", "sent eyJhbGciOi.eyJzdWIi.c2ln-_ to STS", "sent REDACTED to STS"),
	Entry("an AWS key id", "key AKIAIOSFODNN7EXAMPLE is unknown", "key REDACTED is unknown"),
	Entry("a signed header", "Credential=mine/2026/s3, SignedHeaders=host, Signature=abc123", "Credential=REDACTED, SignedHeaders=host, Signature=REDACTED"),
	Entry("a presigned URL's secrets", "?X-Amz-Security-Token=abc&X-Amz-Signature=def&x=1", "?X-Amz-Security-Token=REDACTED&X-Amz-Signature=REDACTED&x=1"),
	Entry("a variable", "AWS_SECRET_ACCESS_KEY=wJalr/K7+x ok", "AWS_SECRET_ACCESS_KEY=REDACTED ok"),
	Entry("a quoted argument", "unexpected argument '--secret-key=hunter2' found", "unexpected argument '--secret-key=REDACTED' found"),
	Entry("JSON", `{"SecretAccessKey": "hunter2","Token":"abc"}`, `{"SecretAccessKey": "REDACTED","Token":"REDACTED"}`),
	Entry("JSON in a log's quotes", `msg="{\"password\":\"hunter2\"}"`, `msg="{\"password\":\"REDACTED\"}"`),
	Entry("XML", "<SessionToken>abc</SessionToken>", "<SessionToken>REDACTED</SessionToken>"),
	Entry("a private key", "a\n-----BEGIN EC PRIVATE KEY-----\nMHc\n-----END EC PRIVATE KEY-----\nb", "a\nREDACTED\nb"),
)

var _ = DescribeTable("Redaction keeps", func(text string) {
	Expect(string(redactText([]byte(text)))).To(Equal(text))
},
	Entry("the names of Secrets", "credentialsSecret: aws-secret\nsecretName: tls\ncsi.storage.k8s.io/provisioner-secret-name: keys"),
	Entry("an endpoint and an image digest", "https://s3.example.com:9000/bucket registry.example.com/app@sha256:abc"),
	Entry("the store's reason", "answered InvalidAccessKeyId: The access key ID you provided does not exist"),
	Entry("a pod's token settings", "automountServiceAccountToken: false\nserviceAccountToken:\n  path: token"),
)
