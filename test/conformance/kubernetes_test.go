package conformance

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

type outcome string

const (
	passed  outcome = "passed"
	failed  outcome = "failed"
	skipped outcome = "skipped"
	// undefined is a family of specs that the suite leaves out, as it needs what driver.yaml does not declare.
	undefined outcome = "families not defined"
	// unselected is a spec that FOCUS or LABELS leaves out.
	unselected outcome = "not selected"
)

// result is what became of a spec or a family. Message is the suite's reason for a skip or a failure.
type result struct {
	Name, Message string
	Outcome       outcome
}

// suiteEnvironment holds none of the user's settings, so the suite finds no other cluster and no other SSH key.
func suiteEnvironment() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "HOME=" + f.StatePath("ssh"), "KUBECONFIG=" + f.Kubeconfig,
		"KUBE_SSH_USER=root", "KUBE_SSH_KEY_PATH=" + f.StatePath("ssh", "key")}
}

func suiteFlags() []string {
	return []string{"--provider=local", "--storage.testdriver=" + testenv.RepoPath("test", "conformance", "driver.yaml")}
}

// askSuite returns one of the lists that Kubernetes' test binary can print.
func askSuite(flag string) string {
	GinkgoHelper()
	cmd := exec.Command(testenv.Program("e2e.test"), append(suiteFlags(), flag)...)
	cmd.Env = append(suiteEnvironment(), "DEBUG_STORAGE_TESTSUITE=1")
	answer := framework.RunCommand(cmd)
	Expect(answer.ExitCode).To(BeZero(), answer.Stderr)
	return answer.Stdout
}

var undefinedLine = regexp.MustCompile(`(?m)^Skipping registration: (.*) \[Driver: ` + regexp.QuoteMeta(framework.DriverName) + `\] - (.*)$`)

// runSuite runs the specs, except those whose names match cannotRun, and returns a result for each spec and undefined family.
func runSuite(ctx context.Context, cannotRun *regexp.Regexp) []result {
	GinkgoHelper()
	var results []result
	for _, match := range undefinedLine.FindAllStringSubmatch(askSuite("--list-tests"), -1) {
		results = append(results, result{Name: match[1], Message: match[2], Outcome: undefined})
	}
	// A disruptive spec stops a kubelet, so no other may run beside it.
	for _, disruptive := range []bool{false, true} {
		for _, spec := range runGinkgo(ctx, disruptive, cannotRun) {
			if spec.LeafNodeType != types.NodeTypeIt {
				Expect(spec.Failed()).To(BeFalse(), "the suite's %s failed: %s", spec.LeafNodeType, spec.FailureMessage())
			} else if strings.HasPrefix(spec.FullText(), "External Storage") && slices.Contains(spec.Labels(), "Disruptive") == disruptive {
				results = append(results, resultOf(spec, cannotRun))
			}
		}
	}
	return results
}

func resultOf(spec types.SpecReport, cannotRun *regexp.Regexp) result {
	_, name, _ := strings.Cut(spec.FullText(), framework.DriverName+"] ")
	r := result{Name: name, Message: spec.FailureMessage(), Outcome: unselected}
	switch {
	case spec.State == types.SpecStatePassed:
		r.Outcome = passed
	case spec.Failed():
		r.Outcome = failed
	case r.Message != "" || cannotRun.MatchString(name):
		r.Outcome = skipped
	}
	return r
}

// runGinkgo runs the disruptive specs or the others, and keeps their report and output under bin/conformance.
func runGinkgo(ctx context.Context, disruptive bool, skip *regexp.Regexp) types.SpecReports {
	GinkgoHelper()
	name, labels, processes := "parallel", "!Disruptive", cmp.Or(os.Getenv("PROCS"), "1")
	if disruptive {
		name, labels, processes = "disruptive", "Disruptive", "1"
	}
	if chosen := os.Getenv("LABELS"); chosen != "" {
		labels += " && (" + chosen + ")"
	}
	dir := testenv.RepoPath("bin", "conformance", string(framework.Engine()), name)
	Expect(os.RemoveAll(dir)).To(Succeed())
	Expect(os.MkdirAll(dir, 0o755)).To(Succeed())
	log, err := os.Create(filepath.Join(dir, "output.log"))
	Expect(err).NotTo(HaveOccurred())
	defer func() { _ = log.Close() }()
	fmt.Printf("Running the %s specs; their output is in %s\n", name, log.Name())

	ginkgo, err := exec.Command("go", "tool", "-n", "ginkgo").Output()
	Expect(err).NotTo(HaveOccurred())
	cmd := exec.CommandContext(ctx, strings.TrimSpace(string(ginkgo)), append([]string{
		"-v", "--no-color", "--silence-skips", "--timeout=3h", "--procs=" + processes, "--output-dir=" + dir, "--json-report=report.json",
		"--focus=External Storage.*(" + os.Getenv("FOCUS") + ")", "--skip=" + skip.String(), "--label-filter=" + labels,
		testenv.Program("e2e.test"), "--"}, suiteFlags()...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = suiteEnvironment(), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	ended := cmd.Run() // It fails with any spec, so the report decides.

	text, err := os.ReadFile(filepath.Join(dir, "report.json"))
	Expect(err).NotTo(HaveOccurred(), "Ginkgo ended with %v", ended)
	var reports []types.Report
	Expect(json.Unmarshal(text, &reports)).To(Succeed())
	Expect(reports).To(HaveExactElements(HaveField("SpecialSuiteFailureReasons", BeEmpty())))
	return reports[0].SpecReports
}

func summary(results []result) string {
	counts := map[outcome]int{}
	for _, r := range results {
		counts[r.Outcome]++
	}
	var parts []string
	for _, kind := range []outcome{passed, failed, skipped, unselected, undefined} {
		parts = append(parts, fmt.Sprintf("%d %s", counts[kind], kind))
	}
	return strings.Join(parts, ", ")
}
