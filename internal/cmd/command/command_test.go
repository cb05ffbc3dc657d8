package command

import (
	"errors"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/install"
)

func TestCommand(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Command")
}

func execute(result error, argv ...string) (code int, stdout, stderr string) {
	runE := func(*cobra.Command, []string) error { return result }
	var out, errOut strings.Builder
	code = run(argv, &out, &errOut, []*cobra.Command{
		{Use: "node", Short: "a role", RunE: runE},
		{Use: "status", Short: "a command", Args: cobra.NoArgs, RunE: runE},
	})
	return code, out.String(), errOut.String()
}

var _ = Describe("The binary", func() {
	DescribeTable("turns a command's result into an exit code", func(result error, code int, message string) {
		got, stdout, stderr := execute(result, "mountpoint-operator", "status")
		Expect(got).To(Equal(code))
		Expect(stdout).To(BeEmpty())
		Expect(stderr).To(Equal(message))
	},
		Entry("success", nil, 0, ""),
		Entry("an error", errors.New("no"), 1, "error: no\n"),
		Entry("a finding, which the command has printed", &ExitError{Code: 1}, 1, ""),
		Entry("an error with a code", &ExitError{Code: 2, Err: errors.New("no")}, 2, "error: no\n"),
	)

	DescribeTable("exits 2 for a wrong command line, and points to the help", func(help string, args ...string) {
		code, _, stderr := execute(nil, append([]string{"mountpoint-operator"}, args...)...)
		Expect(code).To(Equal(2))
		Expect(stderr).To(ContainSubstring("See '" + help + " --help'."))
	},
		Entry("an unknown command", "mountpoint-operator", "stauts"),
		Entry("an unknown flag", "mountpoint-operator status", "status", "--nope"),
		Entry("an argument too many", "mountpoint-operator status", "status", "x"),
	)

	DescribeTable("exits 2 for a flag's wrong value", func(message string, args ...string) {
		var stdout, stderr strings.Builder
		Expect(run(append([]string{"mountpoint-operator"}, args...), &stdout, &stderr, []*cobra.Command{install.ManifestsCommand(), install.UninstallCommand()})).To(Equal(2))
		Expect(stderr.String()).To(ContainSubstring(message))
	},
		Entry("of manifests", "--image", "manifests"),
		Entry("of uninstall", "--timeout must be more than zero", "uninstall", "--timeout=0", "--kubeconfig=/no/such/kubeconfig"),
	)

	It("lists the roles apart from the commands", func() {
		_, stdout, _ := execute(nil, "mountpoint-operator", "--help")
		Expect(stdout).To(MatchRegexp(`Install and diagnose:\n +status .*\n\nRoles, which run in the cluster:\n +node `))
	})

	It("calls itself kubectl mountpoint, and has no roles, as a plugin", func() {
		_, stdout, _ := execute(nil, "/usr/local/bin/kubectl-mountpoint", "--help")
		Expect(stdout).To(ContainSubstring("kubectl mountpoint [command]"))
		Expect(stdout).NotTo(ContainSubstring("a role"))
	})

	It("completes for kubectl under the name that kubectl looks for", func() {
		code, stdout, _ := execute(nil, "/usr/local/bin/kubectl_complete-mountpoint", "sta")
		Expect(code).To(BeZero())
		Expect(stdout).To(HavePrefix("status\ta command\n"))
	})
})
