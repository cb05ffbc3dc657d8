package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/version"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const clusterCRD = "mountpointclusters.mountpoint-operator.io"

// helmRelease is a release named "s3", of a copy of the chart.
type helmRelease struct{ namespace, dir string }

func newHelmRelease(namespace string) helmRelease {
	GinkgoHelper()
	r := helmRelease{namespace, GinkgoT().TempDir()}
	Expect(os.CopyFS(filepath.Join(r.dir, "chart"), os.DirFS(testenv.RepoPath("charts", "mountpoint-operator")))).To(Succeed())
	return r
}

func (r helmRelease) try(args ...string) framework.Result {
	GinkgoHelper()
	cmd := exec.Command(testenv.Program("helm"), append(args, "--namespace", r.namespace)...)
	cmd.Dir = r.dir
	return framework.RunCommand(cmd)
}

func (r helmRelease) helm(args ...string) {
	GinkgoHelper()
	Expect(r.try(args...)).To(HaveField("ExitCode", 0))
}

// deploy packages the chart, and installs or upgrades to it with values that create the MountpointCluster.
func (r helmRelease) deploy(verb string, spec v1alpha1.MountpointClusterSpec, args ...string) {
	GinkgoHelper()
	var values struct {
		Cluster struct {
			Create bool                           `json:"create"`
			Spec   v1alpha1.MountpointClusterSpec `json:"spec"`
		} `json:"cluster"`
	}
	values.Cluster.Create, values.Cluster.Spec = true, spec
	text, err := yaml.Marshal(values)
	Expect(err).NotTo(HaveOccurred())
	Expect(os.WriteFile(filepath.Join(r.dir, "values.yaml"), text, 0o600)).To(Succeed())
	r.helm("package", "chart")
	r.helm(append([]string{verb, "s3", "mountpoint-operator-" + version.Version + ".tgz", "--values=values.yaml"}, args...)...)
}

// addColumn changes the chart's CRD as a later release might.
func (r helmRelease) addColumn(name string) {
	GinkgoHelper()
	path := filepath.Join(r.dir, "chart", "crds", "mountpoint-operator.io_mountpointclusters.yaml")
	text, err := os.ReadFile(path)
	Expect(err).NotTo(HaveOccurred())
	const columns = "additionalPrinterColumns:\n"
	changed := strings.Replace(string(text), columns, columns+"    - {name: "+name+", type: string, jsonPath: .spec.engine}\n", 1)
	Expect(os.WriteFile(path, []byte(changed), 0o600)).To(Succeed())
}

func installWithHelm(name string) {
	release, spec := newHelmRelease(name), f.DefaultCluster().Spec
	release.deploy("install", spec, "--create-namespace")
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	Expect(f.Refresh(namespace)).To(Succeed())
	Expect(namespace.Labels).To(HaveKeyWithValue("pod-security.kubernetes.io/enforce", "privileged"))

	By("adding the keys, which the chart does not hold")
	f.Create(f.DriverSecret(name))
	f.WaitReady()
	pod := mountAndWrite()

	By("upgrading to a chart with another CRD and other values")
	release.addColumn("Engine")
	spec.StorageClasses = []v1alpha1.StorageClassSpec{{Name: "from-values"}}
	release.deploy("upgrade", spec)
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: clusterCRD}}
	Expect(f.Refresh(crd)).To(Succeed())
	Expect(crd.Spec.Versions[0].AdditionalPrinterColumns).To(ContainElement(HaveField("Name", "Engine")))
	Expect(f.Cluster().Spec.StorageClasses).To(ConsistOf(HaveField("Name", "from-values")))

	By("uninstalling while the volume is in use")
	refused := release.try("uninstall", "s3")
	Expect(refused.ExitCode).NotTo(BeZero())
	Expect(refused.Stderr).To(And(ContainSubstring("nothing was deleted"), ContainSubstring(pod.Namespace+"/"+pod.Name)))
	Expect(f.Cluster().DeletionTimestamp).To(BeNil())
	f.WaitReady()
	Expect(f.Sh(pod, "echo again >/data/second && cat /data/file")).To(Equal("installed\n"))

	By("uninstalling once it is not")
	f.Delete(pod)
	release.helm("uninstall", "s3")
	Expect(f.Gone(f.DefaultCluster())).To(BeTrue())
	// Helm leaves the CRDs and the namespace. The operator's lease goes with that.
	Eventually(installedObjects).WithPolling(time.Second).Should(HaveEach(Or(
		HavePrefix("CustomResourceDefinition "), HavePrefix("APIService "), Equal("Lease "+name+"/mountpoint-operator"), Equal("Namespace /"+name),
		BeElementOf("Secret "+name+"/"+framework.DriverSecretName, "ServiceAccount "+name+"/default", "ConfigMap "+name+"/kube-root-ca.crt"))))
	f.Kubectl("delete", "namespace/"+name, "crd/"+clusterCRD, "crd/s3mounts.mountpoint-operator.io")
	expectNothingInstalled()
}

var _ = It("A Helm release can be upgraded after a refused uninstall, and keeps the driver when its values are lost", framework.Bare, framework.Long, func() {
	f.TagImage(framework.Image, committedImage)
	release := newHelmRelease(f.Namespace)
	f.Create(f.DriverSecret(f.Namespace))
	release.deploy("install", f.DefaultCluster().Spec)
	f.WaitReady()
	pod := mountAndWrite()
	Expect(release.try("uninstall", "s3").ExitCode).NotTo(BeZero())

	release.helm("rollback", "s3", "1")
	release.helm("upgrade", "s3", "chart", "--reset-values")

	Expect(f.Cluster()).To(And(HaveField("DeletionTimestamp", BeNil()), HaveField("Spec.S3.Endpoint", framework.S3Endpoint)))
	f.WaitReady()
	Expect(f.Sh(pod, "cat /data/file")).To(Equal("installed\n"))
})
