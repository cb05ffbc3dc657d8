package gather

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

var _ = DescribeTable("Redaction removes", func(text, want string) {
	Expect(string(redactText([]byte(text)))).To(Equal(want))
},
	Entry("a proxy's password", "via http://me:pa@ss/w@proxy:3128 now", "via http://REDACTED@proxy:3128 now"),
	Entry("a token as a user name", "https://t0ken@host/path", "https://REDACTED@host/path"),
	Entry("a service account token", "sent eyJhbGciOi.eyJzdWIi.c2ln-_ to STS", "sent REDACTED to STS"),
	Entry("an AWS key id", "key AKIAIOSFODNN7EXAMPLE is unknown", "key REDACTED is unknown"),
	Entry("a signed header", "Credential=mine/2026/s3, SignedHeaders=host, Signature=abc123", "Credential=REDACTED, SignedHeaders=host, Signature=REDACTED"),
	Entry("a proxy's header", "Proxy-Authorization: Basic bWU6cHc=", "Proxy-Authorization: Basic REDACTED"),
	Entry("a customer's encryption key", "'--sse-customer-key=abc'", "'--sse-customer-key=REDACTED'"),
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

var _ = DescribeTable("An attribute or option is written", func(value, want string) {
	pv := &corev1.PersistentVolume{}
	pv.Spec.MountOptions = []string{value}
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{VolumeAttributes: map[string]string{"name": value}}
	redactObject(pv)
	Expect(pv.Spec.MountOptions).To(ConsistOf(want))
	Expect(pv.Spec.CSI.VolumeAttributes).To(ConsistOf(want))
},
	Entry("without the password of a proxy that has no scheme", "me:hunter2@proxy:3128", "REDACTED@proxy:3128"),
	Entry("without a password that holds a quote", "http://me:it's@me@proxy:3128", "http://REDACTED@proxy:3128"),
	Entry("without the password in an option", "endpoint-url=me:hunter2@s3.example.com", "endpoint-url=REDACTED@s3.example.com"),
	Entry("without a key among an inline volume's options", "uid=1,secret-key hunter2\ngid=1", "uid=1,secret-key REDACTED\ngid=1"),
	Entry("whole if it is an address", "endpoint-url=https://s3.example.com:9000", "endpoint-url=https://s3.example.com:9000"),
	Entry("whole if it is a prefix", "prefix=me@example.com/", "prefix=me@example.com/"),
)

var _ = Describe("An object is written", func() {
	It("without the copies of it that deployment tools keep", func() {
		long := strings.Repeat("H4sIAAAA", 40)
		pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
			"kapp.k14s.io/original": `{"env":[{"name":"A","value":"hunter2"}]}`, "objectset.rio.cattle.io/applied": long,
			"meta.helm.sh/release-name": "s3", class.AnnotationReclaimBlocked: long,
		}}}
		redactObject(pv)
		Expect(pv.Annotations).To(Equal(map[string]string{
			"kapp.k14s.io/original": redacted, "objectset.rio.cattle.io/applied": redacted,
			"meta.helm.sh/release-name": "s3", class.AnnotationReclaimBlocked: long,
		}))
	})

	It("without the attributes of another driver's inline volume", func() {
		pod := &corev1.Pod{}
		for _, driver := range []string{names.DefaultDriver, "smb.csi.k8s.io"} {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{
				CSI: &corev1.CSIVolumeSource{Driver: driver, VolumeAttributes: map[string]string{"mountOptions": "pass=hunter2"}}}})
		}
		Expect(workloadOutline(pod, names.DefaultDriver).Spec.Volumes).To(HaveExactElements(
			HaveField("CSI.VolumeAttributes", HaveLen(1)), HaveField("CSI", Equal(&corev1.CSIVolumeSource{Driver: "smb.csi.k8s.io"}))))
	})
})
