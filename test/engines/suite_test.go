// Package engines tests the mounter with real engines on real FUSE mounts, without a cluster.
// It needs root; `make test-engines` runs it.
package engines

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine/s3fs/fusermount"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const (
	mountpoint = v1alpha1.EngineMountpoint
	s3fs       = v1alpha1.EngineS3FS
	rclone     = v1alpha1.EngineRclone
)

var store *testenv.S3

func TestEngines(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	RunSpecs(t, "Engines")
}

// mountS3 is empty on a machine without Mountpoint.
func mountS3() string {
	onPath, _ := exec.LookPath("mount-s3")
	return cmp.Or(os.Getenv("MOUNT_S3"), onPath)
}

// describeEngines declares specs for those of the engines that this machine has.
func describeEngines(text string, engines []v1alpha1.Engine, body func(v1alpha1.Engine)) bool {
	for _, engine := range engines {
		if engine != mountpoint || mountS3() != "" {
			Describe(text+" on "+string(engine), Label(string(engine)), func() { body(engine) })
		}
	}
	return true
}

var all = []v1alpha1.Engine{mountpoint, s3fs, rclone}

var _ = BeforeSuite(func() {
	Expect(os.Geteuid()).To(BeZero(), "these specs call mount(2), and need root")
	programs := GinkgoT().TempDir()
	for _, name := range []string{"s3fs", "rclone"} {
		Expect(os.Symlink(testenv.Program(name), filepath.Join(programs, name))).To(Succeed())
	}
	if _, err := os.Stat(fusermount.Preferred); err == nil {
		// The image has no such program. `make test-engines` runs the suite in a mount namespace of its own.
		Expect(unix.Mount(os.DevNull, fusermount.Preferred, "", unix.MS_BIND, "")).To(Succeed())
		DeferCleanup(unix.Unmount, fusermount.Preferred, 0)
	}
	if path := mountS3(); path != "" {
		Expect(os.Symlink(path, filepath.Join(programs, "mount-s3"))).To(Succeed())
	}
	GinkgoT().Setenv("PATH", programs+":"+os.Getenv("PATH"))
	GinkgoT().Setenv("AWS_EC2_METADATA_DISABLED", "true")
	store = testenv.StartS3()
})
