package testenv

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// startLimit is how long a store may take to start on a busy machine.
const startLimit = 3 * time.Minute

// startDaemon runs a server until the calling Ginkgo node's clean-up.
func startDaemon(cmd *exec.Cmd) {
	GinkgoHelper()
	cmd.Stdout, cmd.Stderr = GinkgoWriter, GinkgoWriter
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Expect(cmd.Start()).To(Succeed())
	DeferCleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// output runs a store's administration program, and returns what it prints.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr, cmd.SysProcAttr = &stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

func mustOutput(cmd *exec.Cmd) string {
	GinkgoHelper()
	out, err := output(cmd)
	Expect(err).NotTo(HaveOccurred())
	return out
}

// await returns once the server takes the keys.
func (s *S3) await() {
	GinkgoHelper()
	Eventually(func() error {
		_, err := s.Client.ListBuckets(context.Background(), &s3.ListBucketsInput{}, func(o *s3.Options) { o.RetryMaxAttempts = 1 })
		return err
	}, startLimit, 100*time.Millisecond).Should(Succeed())
}
