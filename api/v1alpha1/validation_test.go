package v1alpha1_test

import (
	"context"
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

func TestValidation(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "API validation")
}

var (
	ctx   = context.Background()
	admin client.Client
)

var _ = BeforeSuite(func() { admin = testenv.StartAPIServer().Client })

// build takes YAML, as the Go types cannot hold much of what a user can write.
func build(kind, name, spec string) *unstructured.Unstructured {
	GinkgoHelper()
	object := &unstructured.Unstructured{}
	Expect(yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: %s}", v1alpha1.GroupVersion, kind, name, spec), object)).To(Succeed())
	return object
}

func create(object client.Object) {
	GinkgoHelper()
	Expect(admin.Create(ctx, object)).To(Succeed())
	DeferCleanup(func() { Expect(admin.Delete(ctx, object)).To(Succeed()) })
}

func trySpec(object client.Object, change string) error {
	GinkgoHelper()
	patch, err := yaml.YAMLToJSON([]byte("spec: " + change))
	Expect(err).NotTo(HaveOccurred())
	return admin.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch), client.DryRunAll)
}

var _ = Describe("A MountpointCluster", func() {
	try := func(name, spec string) error {
		return admin.Create(ctx, build("MountpointCluster", name, spec), client.DryRunAll, client.FieldValidation("Strict"))
	}

	It("must be named cluster", func() {
		Expect(try("cluster", "{}")).To(Succeed())
		Expect(try("other", "{}")).To(MatchError(ContainSubstring("must be 'cluster'")))
	})

	It("gets its defaults without a spec, and a status that kstatus does not take for current", func() {
		cluster := &v1alpha1.MountpointCluster{}
		cluster.Name = v1alpha1.ClusterName
		create(cluster)
		Expect(cluster.Spec).To(And(
			HaveField("DriverName", "s3.csi.aws.com"), HaveField("Engine", v1alpha1.EngineMountpoint),
			HaveField("Node.KubeletDir", "/var/lib/kubelet"), HaveField("Node.HostPID", HaveValue(BeTrue())),
			HaveField("MountPods.Namespace", "mountpoint-mounts"), HaveField("MountPods.Spare", HaveValue(BeTrue())),
			HaveField("NodeProtection.Enabled", HaveValue(BeTrue()))))
		Expect(cluster.Status.ObservedGeneration).To(BeEquivalentTo(-1))
	})

	urls := func(field string) TableEntry {
		return Entry(field, "{s3: {"+field+": %s}}", field+" must be an http",
			[]string{`""`, `"https://s3.example.com"`, `"http://10.0.0.1:9000/base"`, `"http://[::1]:9000"`},
			[]string{"s3.example.com", `"ftp://example.com"`, `"https://"`, `"https://user:secret@example.com"`, `"http://a b"`})
	}
	DescribeTable("checks a field",
		func(spec, message string, accepted, refused []string) {
			for _, value := range accepted {
				object := build("MountpointCluster", "cluster", fmt.Sprintf(spec, value))
				Expect(admin.Create(ctx, object, client.DryRunAll, client.FieldValidation("Strict"))).To(Succeed(), value)
				// What the server takes and the roles cannot decode would stop all their watches.
				stored, err := object.MarshalJSON()
				Expect(err).NotTo(HaveOccurred())
				Expect(yaml.Unmarshal(stored, &v1alpha1.MountpointCluster{})).To(Succeed(), value)
			}
			for _, value := range refused {
				Expect(try("cluster", fmt.Sprintf(spec, value))).To(MatchError(ContainSubstring(message)), value)
			}
		},
		urls("endpoint"), urls("stsEndpoint"), urls("containerCredentialsURI"),
		Entry("kubeletDir", "{node: {kubeletDir: %s}}", "kubeletDir must be an absolute path",
			[]string{"/k", "/var/lib/k0s/kubelet/", "/data/.kubelet", `"/my disk/kubelet"`},
			[]string{`""`, "var/lib/kubelet", "/", "//", "/.", "/var/..", "/var/../etc"}),
		Entry("gracePeriod", "{nodeProtection: {gracePeriod: %s}}", "gracePeriod must be a duration",
			[]string{"0s", "30s", "1m30s", "1.5h", "99999h99999h99999h99999h99999h"}, []string{`"30"`, "-5s", "1d", "soon", `""`, "9999999h"}),
		Entry("maxTainted", "{nodeProtection: {maxTainted: %s}}", "maxTainted must be a number",
			[]string{"0", "5", "0%", "100%"}, []string{"-1", "101%", `"5"`, "half", "3000000000"}),
		Entry("default classes", "{storageClasses: [{name: a, default: true}, {name: b%s}]}", "only one class can be the default",
			[]string{"", ", default: false"}, []string{", default: true"}),
		Entry("class names", "{storageClasses: [{name: a}, {name: %s}]}", "storageClasses[1]", []string{"b.c"}, []string{"a", "Upper"}),
		Entry("secretName", "{certificates: {secretName: %s}}", "the operator's own Secret",
			[]string{`""`, "webhook-tls"}, []string{"mountpoint-webhook-self-signed"}),
		Entry("driverName", "{driverName: %s}", "spec.driverName", []string{"s3.example.com"}, []string{`""`, "S3", `"a'b"`, "a..b"}),
		Entry("credentialsSecret", "{s3: {credentialsSecret: %s}}", "spec.s3.credentialsSecret", []string{"aws-secret"}, []string{"../keys", "ns/name"}),
		Entry("caBundle", "{s3: {caBundle: {name: %s}}}", "spec.s3.caBundle.name", []string{"my-ca"}, []string{`""`, "ns/name"}),
		Entry("engine", "{engine: %s}", "spec.engine", []string{"s3fs", "rclone"}, []string{"goofys"}),
		Entry("replicas", "{controller: {replicas: %s}}", "spec.controller.replicas", []string{"1"}, []string{"0"}))

	It("keeps the fields that live mounts depend on, also when they are left out", func() {
		cluster := build("MountpointCluster", "cluster", "{driverName: s3.example.com, node: {kubeletDir: /k}, mountPods: {namespace: mounts}}")
		create(cluster)
		Expect(trySpec(cluster, "{engine: rclone, node: {hostPID: false}, mountPods: {spare: false}}")).To(Succeed())
		for change, message := range map[string]string{
			"{driverName: other.example.com}": "driverName cannot be changed",
			"{driverName: null}":              "driverName cannot be changed",
			"null":                            "driverName cannot be changed",
			"{node: {kubeletDir: /other}}":    "kubeletDir cannot be changed",
			"{node: null}":                    "kubeletDir cannot be changed",
			"{mountPods: {namespace: other}}": "namespace cannot be changed",
			"{mountPods: null}":               "namespace cannot be changed",
		} {
			Expect(trySpec(cluster, change)).To(MatchError(ContainSubstring(message)), change)
		}
	})
})

var _ = Describe("An S3Mount", func() {
	It("keeps its sharing key, while its workloads and mount pod change", func() {
		mount := build("S3Mount", "mount", `{nodeName: a, image: one, source: {volumeName: v, volumeHandle: h, engine: mountpoint, s3: {endpoint: "https://s3.example.com"}}}`)
		create(mount)
		Expect(trySpec(mount, "{workloads: [{uid: u, namespace: ns, name: pod}], mountPod: {name: mp, uid: 01234567-89ab-cdef-0123-456789abcdef}}")).To(Succeed())
		for change, message := range map[string]string{
			"{nodeName: b}":                        "nodeName is part of the sharing key",
			"{image: two}":                         "image is part of the sharing key",
			"{source: {mountOptions: [uid=1]}}":    "source is part of the sharing key",
			"{source: {s3: {region: elsewhere}}}":  "source is part of the sharing key",
			"{mountPod: {name: mp, uid: ../../x}}": "spec.mountPod.uid",
		} {
			Expect(trySpec(mount, change)).To(MatchError(ContainSubstring(message)), change)
		}
	})

	DescribeTable("checks the store's URLs as the MountpointCluster does", func(field string) {
		try := func(url string) error {
			spec := fmt.Sprintf("{nodeName: a, image: one, source: {volumeName: v, volumeHandle: h, engine: rclone, s3: {%s: %q}}}", field, url)
			return admin.Create(ctx, build("S3Mount", "mount", spec), client.DryRunAll)
		}
		Expect(try("https://example.com")).To(Succeed())
		Expect(try("https://user:secret@example.com")).To(MatchError(ContainSubstring(field + " must be an http")))
	}, Entry(nil, "endpoint"), Entry(nil, "stsEndpoint"), Entry(nil, "containerCredentialsURI"))
})
