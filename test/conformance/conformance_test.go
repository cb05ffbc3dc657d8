// Package conformance runs Kubernetes' external storage suite on the local cluster, and holds its results to
// docs/conformance.md. It needs root: run `make test-conformance`.
package conformance

import (
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var f = framework.New(framework.ClusterOptions{SyncFrequency: 10 * time.Second, MaxRestartDelay: 10 * time.Second})

func TestMain(m *testing.M) { framework.Main(m, "conformance") }

func TestConformance(t *testing.T) { framework.Run(t, "conformance") }

// loadStandIns gives our own image the names of those that the suite's pods use.
func loadStandIns() {
	GinkgoHelper()
	standIn := f.LoadImage(testenv.RepoPath("bin", "images", "stand-in"))[0]
	used := regexp.MustCompile(`(?m)^\S+/(agnhost|busybox|glibc-dns-testing|nginx|pause):\S+$`)
	for _, name := range used.FindAllString(askSuite("--list-images"), -1) {
		f.TagImage(standIn, name)
	}
}

// makeStorage makes what driver.yaml names.
func makeStorage() {
	GinkgoHelper()
	f.S3.MakeBucket("conformance-inline")
	f.SetS3User("anonymous", "conformance-inline")
	f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.InlineVolumes = true })
	testenv.InstallSnapshotCRDs(f.Config)
	testenv.StartSnapshotController(f.Kubeconfig)
	f.Create(&storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: "conformance"},
		Provisioner: framework.DriverName,
		Parameters:  map[string]string{"bucket": f.S3.NewBucket(), "defaultMountOptions": "true"},
	})
}

var _ = It("Kubernetes' external storage suite does what docs/conformance.md says", func(ctx SpecContext) {
	f.DiscardCluster()
	page := readPage()
	loadStandIns()
	makeStorage()
	for _, node := range f.Nodes() {
		_, err := node.Run(testenv.RepoPath("test", "conformance", "node", "start-ssh"))
		Expect(err).NotTo(HaveOccurred())
	}

	results := runSuite(ctx, page.cannotRun())
	AddReportEntry("Results", summary(results))
	Expect(results).To(ContainElement(HaveField("Outcome", BeElementOf(passed, failed))), "no spec has run")
	if differences := page.differences(results, framework.Engine()); len(differences) > 0 {
		Fail("These differ from docs/conformance.md:\n" + strings.Join(differences, "\n"))
	}

	By("waiting until the driver has cleaned up after the suite")
	Eventually(f.Mounts).Should(BeEmpty())
	Eventually(f.MountPods).Should(BeEmpty())
	Eventually(func() ([]corev1.PersistentVolume, error) {
		var volumes corev1.PersistentVolumeList
		err := f.Client.List(ctx, &volumes)
		return volumes.Items, err
	}).Should(BeEmpty())
})
