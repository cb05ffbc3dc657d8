package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// committedImage is the full name of the image in config/, bundle/ and the chart.
const committedImage = "docker.io/library/mountpoint-operator:dev"

// Each way installs on the cluster that the one before it has left, as a user who changes over would.
var _ = DescribeTableSubtree("Installing", Ordered, framework.Bare, func(namespace string) {
	BeforeAll(func() { f.TagImage(framework.Image, committedImage) })

	It("with `manifests`, from a binary outside the checkout, mounts a volume and uninstalls", func() {
		dir := GinkgoT().TempDir()
		runIn(dir, "cp", f.Binary, dir)
		manifests := runIn(dir, "./mountpoint-operator", "manifests", "--image", framework.Image, "--namespace", namespace)
		Expect(os.WriteFile(filepath.Join(dir, "install.yaml"), []byte(manifests), 0o600)).To(Succeed())
		runIn(dir, "kubectl", "apply", "--server-side", "-f", "install.yaml")
		createDriver(namespace)

		f.Delete(mountAndWrite())

		runIn(dir, "./mountpoint-operator", "uninstall")
		runIn(dir, "kubectl", "delete", "-f", "install.yaml")
		expectNothingInstalled()
	})

	It("with `kubectl apply -k` on a git URL mounts a volume and uninstalls", func() {
		target := kustomizeTarget(namespace)
		f.Kubectl("apply", "-k", target)
		createDriver(namespace)

		f.Delete(mountAndWrite())

		runIn("", f.Binary, "uninstall")
		f.Kubectl("delete", "-k", target)
		expectNothingInstalled()
	})

	It("with the packaged chart mounts a volume, upgrades the CRDs, and uninstalls only once no volume is in use", func() {
		installWithHelm(namespace)
	})

	It("with the bundle's deployment and permissions mounts a volume under an assigned uid, and uninstalls", func() {
		installAsOLMWould(namespace)
	})
},
	Entry("in another namespace", "s3-storage"),
	Entry("in the default namespace", framework.Long, names.DefaultNamespace),
)

// runIn runs a program, which must succeed, in a folder and returns its output.
func runIn(dir, program string, args ...string) string {
	GinkgoHelper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	result := framework.RunCommand(cmd)
	Expect(result.ExitCode).To(BeZero(), "%s: %s%s", cmd, result.Stdout, result.Stderr)
	return result.Stdout
}

// kustomizeTarget returns the git URL of config/default, or for another namespace an overlay on it.
func kustomizeTarget(namespace string) string {
	GinkgoHelper()
	repository := GinkgoT().TempDir()
	runIn(repository, "cp", "-r", testenv.RepoPath("config"), ".")
	runIn(repository, "git", "init", "--initial-branch=main")
	runIn(repository, "git", "add", ".")
	runIn(repository, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false", "commit", "-m", "Add config")
	url := "file://" + repository + "//config/default?ref=main"
	if namespace == names.DefaultNamespace {
		return url
	}
	overlay := GinkgoT().TempDir()
	Expect(os.WriteFile(filepath.Join(overlay, "kustomization.yaml"),
		[]byte("resources: ['"+url+"']\nnamespace: "+namespace+"\n"), 0o600)).To(Succeed())
	return overlay
}

// createDriver gives a new operator the keys and a MountpointCluster, and waits until all is ready.
func createDriver(namespace string) {
	GinkgoHelper()
	f.Create(f.DriverSecret(namespace))
	Eventually(func() error { return f.Client.Create(context.Background(), f.DefaultCluster()) }).Should(Succeed())
	f.WaitReady()
	Expect(f.Cluster().Status.Namespace).To(Equal(namespace))
}

// mountAndWrite returns a running pod whose write has reached its bucket.
func mountAndWrite() *corev1.Pod {
	GinkgoHelper()
	volume := f.NewVolume()
	pod := f.StartPod("writer", framework.Mount(volume), framework.NonRoot())
	f.Sh(pod, "echo installed >/data/file")
	Eventually(f.S3.Get).WithArguments(volume.Bucket, "file").Should(BeEquivalentTo("installed\n"))
	return pod
}

// installedObjects lists each object, of any kind, that has the project's name in its name or namespace or label.
func installedObjects() ([]string, error) {
	lists, err := f.Clientset.Discovery().ServerPreferredResources()
	if err != nil {
		return nil, err
	}
	var found []string
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists) {
		for _, resource := range list.APIResources {
			if resource.Kind == "Event" || resource.Kind == "Endpoints" { // the one is history, the other deprecated
				continue
			}
			var objects metav1.PartialObjectMetadataList
			objects.SetGroupVersionKind(schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind+"List"))
			if err := f.Client.List(context.Background(), &objects); err != nil {
				return nil, err
			}
			for _, object := range objects.Items {
				if id := object.Namespace + "/" + object.Name; strings.Contains(id, "mountpoint") || object.Labels[names.LabelName] == names.Binary {
					found = append(found, resource.Kind+" "+id)
				}
			}
		}
	}
	return found, nil
}

func expectNothingInstalled() {
	GinkgoHelper()
	Eventually(installedObjects).WithPolling(time.Second).Should(BeEmpty())
	expectCleanNodes()
}

func expectCleanNodes() {
	GinkgoHelper()
	for _, node := range f.Nodes() {
		Expect(node.FUSEMounts()).To(BeEmpty())
		Expect(filepath.Glob(node.Path("/var/lib/kubelet") + "/plugins*/*")).NotTo(ContainElement(Not(HaveSuffix("/plugins/kubernetes.io"))))
		registration, object := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}, node.Object()
		Expect(f.Refresh(registration)).To(Succeed())
		Expect(registration.Spec.Drivers).To(BeEmpty())
		Expect(f.Refresh(object)).To(Succeed())
		Expect(object.Spec.Taints).To(BeEmpty())
	}
}
