// Package testenv starts real servers for tests that run without root: a Kubernetes API server
// with the project's CRDs, an S3 server, and a proxy that injects faults in front of it.
// Its functions are for Ginkgo nodes: they fail the spec on error and stop what they start.
package testenv

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// RepoPath returns the absolute path of a file of the repository.
func RepoPath(elem ...string) string {
	_, thisFile, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(thisFile), "..", ".."}, elem...)...)
}

// Program returns what hack/tools.sh prints for name, such as the path of "rclone" or "weed".
// The program is installed if it is missing.
func Program(name string) string {
	GinkgoHelper()
	var stderr strings.Builder
	cmd := exec.Command(RepoPath("hack", "tools.sh"), name)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	Expect(err).NotTo(HaveOccurred(), "hack/tools.sh %s: %s", name, &stderr)
	return strings.TrimSpace(string(out))
}
