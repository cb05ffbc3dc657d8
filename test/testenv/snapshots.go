package testenv

import (
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// InstallSnapshotCRDs installs Kubernetes' VolumeSnapshot kinds, unless they are there.
func InstallSnapshotCRDs(config *rest.Config) {
	GinkgoHelper()
	files, err := filepath.Glob(filepath.Join(filepath.Dir(Program("snapshot-controller")), "crd", "snapshot.*.yaml"))
	Expect(err).NotTo(HaveOccurred())
	Expect(envtest.InstallCRDs(config, envtest.CRDInstallOptions{Paths: files, MaxTime: time.Minute})).To(HaveLen(3))
}

// StartSnapshotController runs Kubernetes' snapshot controller, which needs its CRDs.
func StartSnapshotController(kubeconfig string) {
	GinkgoHelper()
	// It does not watch claims. After seeing a stale one, it would wait 15 minutes for its next resync.
	cmd := exec.Command(Program("snapshot-controller"), "--kubeconfig="+kubeconfig, "--resync-period=1s",
		"--kube-api-qps=200", "--kube-api-burst=200", "--retry-interval-start=50ms", "--retry-interval-max=1s")
	cmd.Stdout, cmd.Stderr, cmd.Env = GinkgoWriter, GinkgoWriter, []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Expect(cmd.Start()).To(Succeed())
	DeferCleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}
