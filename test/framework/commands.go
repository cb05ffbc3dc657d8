package framework

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// Result is what a program printed, and how it ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// RunCommand runs a program to its end. Like the test process, it is on the cluster's network and has
// KUBECONFIG set. An exit code other than 0 does not fail the spec.
func RunCommand(cmd *exec.Cmd) Result {
	GinkgoHelper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		_, exited := errors.AsType[*exec.ExitError](err)
		Expect(exited).To(BeTrue(), "%s: %v", cmd, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

// output returns what a program printed, or an error with its own words.
func output(cmd *exec.Cmd) (string, error) {
	GinkgoHelper()
	result := RunCommand(cmd)
	if result.ExitCode != 0 {
		return result.Stdout, fmt.Errorf("%s: exit code %d: %s%s", cmd, result.ExitCode, result.Stdout, result.Stderr)
	}
	return result.Stdout, nil
}

func mustRun(cmd *exec.Cmd) string {
	GinkgoHelper()
	out, err := output(cmd)
	if err != nil {
		Fail(err.Error())
	}
	return out
}

// CLI runs mountpoint-operator.
func (f *Framework) CLI(args ...string) Result {
	GinkgoHelper()
	return RunCommand(exec.Command(f.Binary, args...))
}

// Kubectl runs kubectl, which must succeed, and returns its output. Its namespace is "default".
func (f *Framework) Kubectl(args ...string) string {
	GinkgoHelper()
	return mustRun(exec.Command("kubectl", args...))
}

// TryKubectl is Kubectl for a command that may fail.
func (f *Framework) TryKubectl(args ...string) (string, error) {
	GinkgoHelper()
	return output(exec.Command("kubectl", args...))
}

// Apply passes manifests to `kubectl apply --server-side`, with further arguments.
func (f *Framework) Apply(manifests string, args ...string) {
	GinkgoHelper()
	cmd := exec.Command("kubectl", append([]string{"apply", "--server-side", "-f", "-"}, args...)...)
	cmd.Stdin = strings.NewReader(manifests)
	mustRun(cmd)
}
