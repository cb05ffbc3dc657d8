package main

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/install/manifests"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// installation returns what the command "manifests" prints.
func installation(options manifests.Options) []client.Object {
	GinkgoHelper()
	rendered, err := manifests.Render(options)
	Expect(err).NotTo(HaveOccurred())
	return testenv.DecodeManifests(string(rendered))
}

func ofType[T client.Object](objects []client.Object) []T {
	var found []T
	for _, object := range objects {
		if object, ok := object.(T); ok {
			found = append(found, object)
		}
	}
	return found
}

func helmTemplate(root, values string, args ...string) (string, error) {
	cmd := exec.Command(testenv.Program("helm"),
		append([]string{"template", "release", filepath.Join(root, chartDir), "--kube-version=1.31.2-eks-1", "--values=-"}, args...)...)
	cmd.Stdin = strings.NewReader(values)
	return run(cmd)
}

func render(root, values string, args ...string) []client.Object {
	GinkgoHelper()
	out, err := helmTemplate(root, values, args...)
	Expect(err).NotTo(HaveOccurred())
	return testenv.DecodeManifests(out)
}

var _ = Describe("The chart", Ordered, ContinueOnFailure, func() {
	var dir string
	BeforeAll(func() { dir = generateInto("registry.example.com:5000/operator:v1") })

	It("passes helm lint", func() {
		mustRun(testenv.Program("helm"), "lint", "--strict", "--kube-version=1.31.0", "--set=cluster.create=true", filepath.Join(dir, chartDir))
	})

	DescribeTable("installs what `manifests` prints, less the namespace", func(namespace, values, driverName string) {
		want := installation(manifests.Options{Image: "registry.example.com:5000/operator:v1", Namespace: namespace, DriverName: driverName})
		got := render(dir, values, "--namespace", namespace, "--include-crds", "--no-hooks")
		Expect(slices.DeleteFunc(got, is[*v1alpha1.MountpointCluster])).To(ConsistOf(slices.DeleteFunc(want, is[*corev1.Namespace])))
	},
		Entry("by default", names.DefaultNamespace, "", ""),
		Entry("in a namespace whose name looks like a number", "1234", "", ""),
		Entry("for another driver name", "storage", "cluster: {create: true, spec: {driverName: s3.example.com}}", "s3.example.com"),
	)

	DescribeTable("names the image", func(values, want string) {
		Expect(ofType[*appsv1.Deployment](render(dir, "image: "+values))[0].Spec.Template.Spec.Containers[0].Image).To(Equal(want))
	},
		Entry("in a mirror", "{repository: 'mirror:443/a/b'}", "mirror:443/a/b:v1"),
		Entry("by another tag", "{tag: v2}", "registry.example.com:5000/operator:v2"),
		Entry("by digest", "{tag: v2, digest: '"+digest+"'}", "registry.example.com:5000/operator@"+digest),
	)

	It("keeps a release's digest in a mirror", func() {
		objects := render(generateInto("registry.example.com/operator@"+digest), "image: {repository: mirror/operator}")
		Expect(ofType[*appsv1.Deployment](objects)[0].Spec.Template.Spec.Containers[0].Image).To(Equal("mirror/operator@" + digest))
	})

	It("gives the operator and both hooks the pod settings", func() {
		objects := render(dir, `
cluster: {create: true}
imagePullSecrets: [{name: registry}]
env: [{name: HTTPS_PROXY, value: "http://proxy:3128"}]
resources: {limits: {memory: 1Gi}}
nodeSelector: {pool: infra}
tolerations: [{key: infra, operator: Exists}]
podLabels: {team: "a: b", app.kubernetes.io/name: other}
podAnnotations: {note: "{{ text }}"}
priorityClassName: high
logLevel: debug`)
		operator, jobs := ofType[*appsv1.Deployment](objects)[0], ofType[*batchv1.Job](objects)
		Expect(jobs).To(HaveLen(2))
		Expect(operator.Spec.Template.Spec.Containers[0].Args).To(ConsistOf("--log-level=debug"))
		for _, pod := range []corev1.PodTemplateSpec{operator.Spec.Template, jobs[0].Spec.Template, jobs[1].Spec.Template} {
			Expect(pod.Labels).To(And(HaveKeyWithValue("team", "a: b"), HaveKeyWithValue(names.LabelName, names.Binary)))
			Expect(pod.Annotations).To(And(HaveKeyWithValue("note", "{{ text }}"), HaveKey("openshift.io/required-scc")))
			Expect(pod.Spec.ImagePullSecrets).To(ConsistOf(HaveField("Name", "registry")))
			Expect(pod.Spec.NodeSelector).To(Equal(map[string]string{"pool": "infra", "kubernetes.io/os": "linux"}))
			Expect(pod.Spec.Tolerations).To(ContainElements(HaveField("Key", "infra"), HaveField("Key", names.TaintNotReady)))
			Expect(pod.Spec.PriorityClassName).To(Equal("high"))
			Expect(pod.Spec.SecurityContext.RunAsNonRoot).To(HaveValue(BeTrue()))
			Expect(pod.Spec.Containers).To(ConsistOf(And(
				HaveField("Env", ContainElements(HaveField("Name", "HTTPS_PROXY"), HaveField("Name", "POD_NAME"))),
				HaveField("Resources.Limits", HaveKey(corev1.ResourceMemory)),
			)))
		}
	})

	It("removes the driver only if it made it, and only through the hook", func() {
		Expect(ofType[*batchv1.Job](render(dir, ""))).To(ConsistOf(HaveField("Name", "mountpoint-operator-prepare")))
		Expect(ofType[*v1alpha1.MountpointCluster](render(dir, "cluster: {create: true, spec: {engine: rclone}}"))).To(ConsistOf(And(
			HaveField("Spec.Engine", v1alpha1.EngineRclone), HaveField("Annotations", HaveKeyWithValue("helm.sh/resource-policy", "keep")))))
	})

	DescribeTable("holds the hook's rights to named objects", func(values string, want ...string) {
		var named []string
		for _, role := range ofType[*rbacv1.ClusterRole](render(dir, values, "--namespace=storage", "--show-only=templates/hook-prepare.yaml")) {
			for _, rule := range role.Rules {
				Expect(rule.ResourceNames).NotTo(BeEmpty())
				named = append(named, rule.ResourceNames...)
			}
		}
		Expect(named).To(ConsistOf(append(want, "mountpointclusters.mountpoint-operator.io", "s3mounts.mountpoint-operator.io")))
	},
		Entry("by default", "", "storage"),
		Entry("without labelNamespace", "labelNamespace: false"),
	)

	DescribeTable("refuses values that would do nothing or no good", func(values, message string) {
		Expect(helmTemplate(dir, values)).Error().To(MatchError(ContainSubstring(message)))
	},
		Entry("a misspelt name", "clustr: {create: true}", "clustr"),
		Entry("a spec without create", "cluster: {spec: {engine: rclone}}", "--set cluster.create=true"),
		Entry("a tag in the repository", "image: {repository: 'registry/operator:v1'}", "repository"),
	)
})

func is[T client.Object](object client.Object) bool {
	_, ok := object.(T)
	return ok
}

var _ = DescribeTable("kustomize builds what `manifests` prints", func(path string, options manifests.Options) {
	built := mustRun(filepath.Join(testenv.Program("envtest"), "kubectl"), "kustomize", testenv.RepoPath(path))
	Expect(testenv.DecodeManifests(built)).To(ConsistOf(installation(options)))
},
	Entry("by default", "config/default", manifests.Options{Image: defaultImage, Namespace: names.DefaultNamespace}),
	Entry("with the example overlay", "examples/kustomize", manifests.Options{Image: "registry.example.com/mountpoint-operator:v0.1.0", Namespace: "s3-storage"}),
)
