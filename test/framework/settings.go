package framework

import (
	"cmp"
	"os"
	"os/exec"

	"github.com/onsi/ginkgo/v2"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// Images that every node has. NextImage is Image under another name and digest, to upgrade to.
const (
	Image         = "localhost/mountpoint-operator:dev"
	NextImage     = "localhost/mountpoint-operator:next"
	WorkloadImage = "localhost/workload:dev"
)

// ReleasedImage holds the release that hack/versions.env names. InstallRelease loads it.
const ReleasedImage = "localhost/mountpoint-operator:released"

// Labels of specs.
var (
	// Long leaves a spec to `make test-e2e-long`.
	Long = ginkgo.Label("long")
	// Bare starts a spec on a cluster on which nothing is installed.
	Bare = ginkgo.Label(bareLabel)
	// These run a spec only when that engine is under test. A spec can have two of them.
	MountpointOnly = ginkgo.Label(string(v1alpha1.EngineMountpoint))
	S3FSOnly       = ginkgo.Label(string(v1alpha1.EngineS3FS))
	RcloneOnly     = ginkgo.Label(string(v1alpha1.EngineRclone))
)

const bareLabel = "bare"

// Engines returns the engines in the image: s3fs, rclone, and mountpoint if mount-s3 is on PATH or
// named in MOUNT_S3.
func Engines() []v1alpha1.Engine {
	if _, err := exec.LookPath(cmp.Or(os.Getenv("MOUNT_S3"), "mount-s3")); err == nil {
		return []v1alpha1.Engine{v1alpha1.EngineMountpoint, v1alpha1.EngineS3FS, v1alpha1.EngineRclone}
	}
	return []v1alpha1.Engine{v1alpha1.EngineS3FS, v1alpha1.EngineRclone}
}

// Engine returns the engine under test, which the default installation has in spec.engine:
// the one named in ENGINE, else the first of Engines.
func Engine() v1alpha1.Engine {
	return cmp.Or(v1alpha1.Engine(os.Getenv("ENGINE")), Engines()[0])
}

// imageArchive is an archive with an image to test in place of the one built from the checkout.
func imageArchive() string { return os.Getenv("IMAGE_ARCHIVE") }

// testRelease says to test the released binary in place of the one built from the checkout.
func testRelease() bool { return os.Getenv("RELEASED") != "" }

// keepCluster says to leave the cluster up, and as it is after the first failure.
func keepCluster() bool { return os.Getenv("KEEP") != "" }

// existingCluster says to use the running cluster in CLUSTER_STATE, with whatever driver it has.
func existingCluster() bool { return os.Getenv("EXISTING") != "" }

// strictLimits says to hold Within to its exact limits.
func strictLimits() bool { return os.Getenv("STRICT") != "" }
