package monitoring

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

func TestMonitoring(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Monitoring")
}

func read(elem ...string) string {
	GinkgoHelper()
	text, err := os.ReadFile(testenv.RepoPath(elem...))
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}

func alerts() []Rule {
	GinkgoHelper()
	spec, err := Rules()
	Expect(err).NotTo(HaveOccurred())
	var rules []Rule
	for _, group := range spec.Groups {
		rules = append(rules, group.Rules...)
	}
	Expect(rules).NotTo(BeEmpty())
	return rules
}

var _ = Describe("The alerts", func() {
	DescribeTable("pass promtool's", func(args ...string) {
		cmd := exec.Command(testenv.Program("promtool"), args...)
		cmd.Dir = testenv.RepoPath("config", "prometheus")
		out, err := cmd.CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), string(out))
		Expect(string(out)).To(ContainSubstring("SUCCESS"))
	},
		Entry("check", "check", "rules", "--lint-fatal", "rules.yaml"),
		Entry("unit tests", "test", "rules", "rules_test.yaml"),
	)

	It("each have a test that fires it and one that does not", func() {
		tests := read("config", "prometheus", "rules_test.yaml")
		for _, rule := range alerts() {
			Expect(tests).To(ContainSubstring("- name: %s fires\n", rule.Alert))
			Expect(tests).To(ContainSubstring("- name: %s stays quiet\n", rule.Alert))
		}
	})

	It("each link to an entry of the runbook, which has no others", func() {
		var entries, wanted []string
		for _, match := range regexp.MustCompile(`(?m)^### (Mountpoint\w+)$`).FindAllStringSubmatch(read("docs", "monitoring.md"), -1) {
			entries = append(entries, match[1])
		}
		for _, rule := range alerts() {
			wanted = append(wanted, rule.Alert)
			Expect(rule.Annotations["runbook_url"]).To(HaveSuffix("/docs/monitoring.md#" + strings.ToLower(rule.Alert)))
			Expect(rule.Labels["severity"]).To(BeElementOf("info", "warning", "critical"))
		}
		Expect(entries).To(ConsistOf(wanted))
	})
})

var _ = Describe("The configuration for a plain Prometheus", func() {
	It("selects and labels targets as the PodMonitor does", func() {
		type relabeling struct {
			Sources     []string `json:"source_labels"`
			Target      string   `json:"target_label"`
			Replacement string   `json:"replacement"`
			Regex       string   `json:"regex"`
		}
		var config struct {
			Jobs []struct {
				Scheme      string       `json:"scheme"`
				HonorLabels bool         `json:"honor_labels"`
				Relabelings []relabeling `json:"relabel_configs"`
				Discovery   []struct {
					Selectors []struct{ Label string }
				} `json:"kubernetes_sd_configs"`
			} `json:"scrape_configs"`
		}
		Expect(yaml.Unmarshal([]byte(read("config", "prometheus", "prometheus.yaml")), &config)).To(Succeed())
		job, monitor := config.Jobs[0], PodMonitor()
		endpoint := monitor.Endpoints[0]
		Expect(job.Discovery[0].Selectors[0].Label).To(Equal(metav1.FormatLabelSelector(&monitor.Selector)))
		Expect(job.Scheme).To(Equal(endpoint.Scheme))
		Expect(job.HonorLabels).To(Equal(endpoint.HonorLabels))
		Expect(job.Relabelings).To(ContainElement(HaveField("Regex", endpoint.Port)))
		for _, r := range endpoint.Relabelings {
			Expect(job.Relabelings).To(ContainElement(relabeling{Sources: r.SourceLabels, Target: r.TargetLabel, Replacement: r.Replacement}))
		}
	})
})
