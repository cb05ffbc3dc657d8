package docs

import (
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
)

var _ = Describe("For OpenShift", func() {
	It("every namespace for the driver allows every node", func() {
		var selectors []map[string]string
		for _, file := range append(filesUnder("examples", ".yaml"), filesUnder("config/manager", ".yaml")...) {
			for _, document := range documents(file) {
				if object := decode[metav1.PartialObjectMetadata](document); object.Kind == "Namespace" && object.Labels["example.com/team"] == "" {
					selectors = append(selectors, object.Annotations)
				}
			}
		}
		Expect(selectors).To(HaveEach(HaveKeyWithValue("openshift.io/node-selector", "")))
	})

	It("the example for the service CA trusts the entry that OpenShift writes", func() {
		example := documents(filepath.Join(root, "examples", "openshift", "service-ca.yaml"))
		bundle, cluster := decode[corev1.ConfigMap](example[0]), decode[v1alpha1.MountpointCluster](example[1])
		Expect(bundle.Annotations).To(HaveKeyWithValue("service.beta.openshift.io/inject-cabundle", "true"))
		Expect(cluster.Spec.S3.CABundle).To(HaveValue(Equal(v1alpha1.CABundleReference{Name: bundle.Name, Key: "service-ca.crt"})))
	})

	DescribeTable("whoever uninstalls is told that OLM v1 deletes the CRDs", func(file string) {
		Expect(proseOf(filepath.Join(root, file))).To(MatchRegexp(`ClusterExtension[^.]*\sCRDs`))
	}, Entry("in the manual", "docs/install.md"), Entry("in the console", "bundle/manifests/mountpoint-operator.clusterserviceversion.yaml"))
})

var _ = It("The page on nodes says that Cluster Autoscaler counts mount pods, as their annotation makes it", func() {
	spare := mountpod.Builder{Cluster: &v1alpha1.MountpointClusterSpec{}}.SpareTemplate(&corev1.PodSpec{})
	const annotation = "cluster-autoscaler.kubernetes.io/daemonset-pod"
	Expect(spare.Annotations).To(HaveKeyWithValue(annotation, "true"))
	Expect(proseOf(filepath.Join(root, "docs", "nodes.md"))).To(And(ContainSubstring(annotation), ContainSubstring("Cluster Autoscaler also counts")))
})
