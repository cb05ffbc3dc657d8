package e2e

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	prometheusapi "github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/telemetry/monitoring"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

type monitoringObject[Spec any] struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
}

func readMonitoringObject[Spec any](kind string) (monitoringObject[Spec], error) {
	var object monitoringObject[Spec]
	text, err := f.TryKubectl("get", kind, names.Operator, "-n", framework.OperatorNamespace, "-o", "json")
	if err == nil {
		err = json.Unmarshal([]byte(text), &object)
	}
	return object, err
}

// scrapeConfig does for a PodMonitor what the Prometheus operator and Kubernetes discovery do.
// Debian builds Prometheus without that discovery.
func scrapeConfig(ctx context.Context, monitor monitoring.PodMonitorSpec) (config string, targets int) {
	GinkgoHelper()
	endpoint := monitor.Endpoints[0]
	selector, err := metav1.LabelSelectorAsSelector(&monitor.Selector)
	Expect(err).NotTo(HaveOccurred())
	var pods corev1.PodList
	Expect(f.Client.List(ctx, &pods, client.InNamespace(framework.OperatorNamespace), client.MatchingLabelsSelector{Selector: selector})).To(Succeed())
	token := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: framework.OperatorNamespace, Name: endpoint.Authorization.Credentials.Name}}
	Eventually(func() ([]byte, error) {
		err := f.Refresh(token)
		return token.Data[endpoint.Authorization.Credentials.Key], err
	}).ShouldNot(BeEmpty())

	config = fmt.Sprintf("- job_name: podMonitor\n  scheme: %s\n  honor_labels: %t\n  tls_config: {insecure_skip_verify: %t}\n  authorization: {credentials: %q}\n  relabel_configs:\n",
		endpoint.Scheme, endpoint.HonorLabels, endpoint.TLSConfig.InsecureSkipVerify, token.Data[endpoint.Authorization.Credentials.Key])
	for _, r := range endpoint.Relabelings {
		config += fmt.Sprintf("  - action: %s\n    source_labels: [%s]\n    target_label: %s\n", r.Action, strings.Join(r.SourceLabels, ","), r.TargetLabel)
		if r.Replacement != "" {
			config += fmt.Sprintf("    replacement: %q\n", r.Replacement)
		}
	}
	config += "  static_configs:\n"
	for _, pod := range pods.Items {
		ports := pod.Spec.Containers[0].Ports
		i := slices.IndexFunc(ports, func(port corev1.ContainerPort) bool { return port.Name == endpoint.Port })
		Expect(i).NotTo(Equal(-1), "pod %s has no port named %s", pod.Name, endpoint.Port)
		config += fmt.Sprintf("  - targets: [%q]\n    labels:\n      namespace: %s\n      pod: %s\n      __meta_kubernetes_pod_node_name: %s\n",
			net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(ports[i].ContainerPort))), pod.Namespace, pod.Name, pod.Spec.NodeName)
		for key, value := range pod.Labels {
			config += fmt.Sprintf("      __meta_kubernetes_pod_label_%s: %q\n", regexp.MustCompile(`\W`).ReplaceAllString(key, "_"), value)
		}
	}
	return config, len(pods.Items)
}

func startPrometheus(scrape string, rules monitoring.RuleSpec) prometheusv1.API {
	GinkgoHelper()
	const address = "127.0.0.1:9090" // the network namespace is this process's own
	dir := GinkgoT().TempDir()
	ruleFile, err := json.Marshal(rules)
	Expect(err).NotTo(HaveOccurred())
	Expect(os.WriteFile(filepath.Join(dir, "rules.yaml"), ruleFile, 0o600)).To(Succeed())
	config := "global: {scrape_interval: 2s, evaluation_interval: 2s}\nrule_files: [rules.yaml]\nscrape_configs:\n" + scrape
	Expect(os.WriteFile(filepath.Join(dir, "prometheus.yaml"), []byte(config), 0o600)).To(Succeed())

	cmd := exec.Command(testenv.Program("prometheus"), "--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--web.listen-address="+address, "--log.level=warn")
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, GinkgoWriter, GinkgoWriter
	Expect(cmd.Start()).To(Succeed())
	DeferCleanup(func() {
		Expect(cmd.Process.Kill()).To(Succeed())
		_ = cmd.Wait()
	})
	api, err := prometheusapi.NewClient(prometheusapi.Config{Address: "http://" + address})
	Expect(err).NotTo(HaveOccurred())
	return prometheusv1.NewAPI(api)
}

// dashboardQueries returns the panels' queries, with Grafana's variables filled in.
func dashboardQueries() []string {
	GinkgoHelper()
	text, err := os.ReadFile(testenv.RepoPath("config", "grafana", "dashboard.json"))
	Expect(err).NotTo(HaveOccurred())
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	Expect(json.Unmarshal(text, &dashboard)).To(Succeed())
	var queries []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$node", ".*", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	if framework.Engine() == v1alpha1.EngineRclone { // Its requests are not counted.
		queries = slices.DeleteFunc(queries, func(query string) bool { return strings.Contains(query, "mountpoint_volume_") })
	}
	Expect(queries).NotTo(BeEmpty())
	return queries
}

var _ = Describe("Monitoring", Ordered, func() {
	var (
		monitor    monitoringObject[monitoring.PodMonitorSpec]
		rules      monitoringObject[monitoring.RuleSpec]
		prometheus prometheusv1.API
		targets    int
		writer     *corev1.Pod
		claim      *corev1.PersistentVolumeClaim
		crds       []*apiextensionsv1.CustomResourceDefinition
	)
	query := func(expression string) (model.Vector, error) {
		value, _, _, err := prometheus.Query(context.Background(), expression, time.Time{})
		vector, _ := value.(model.Vector)
		return vector, err
	}
	readMonitor := func() (err error) {
		monitor, err = readMonitoringObject[monitoring.PodMonitorSpec](monitoring.KindPodMonitor)
		return err
	}

	BeforeAll(func(ctx context.Context) {
		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.Monitoring.Labels = map[string]string{"release": "metrics"}
			spec.StorageClasses = []v1alpha1.StorageClassSpec{{Name: "monitored", Bucket: f.S3.NewBucket()}}
		})
		claim = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "small"}, Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new("monitored"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Ki")}},
		}}
		f.Create(claim)
		f.WaitBound(claim)
		writer = f.CreatePod("writer", framework.MountClaim(claim.Name), framework.Once(), framework.Shell("dd if=/dev/zero of=/data/file bs=4096 count=1"))

		By("installing the Prometheus operator's CRDs under the running operator")
		Expect(f.Cluster().Status.Conditions).To(ContainElement(And(
			HaveField("Type", "MonitoringReady"), HaveField("Message", ContainSubstring("CRDs are not installed")))))
		crds = testenv.MonitoringCRDs()
		f.Create(crds[0], crds[1])
		Eventually(readMonitor).Should(Succeed())
		Eventually(func() (err error) {
			rules, err = readMonitoringObject[monitoring.RuleSpec](monitoring.KindRule)
			return err
		}).Should(Succeed())

		var scrape string
		scrape, targets = scrapeConfig(ctx, monitor.Spec)
		prometheus = startPrometheus(scrape, rules.Spec)
		f.WaitSucceeded(writer)
		Eventually(f.Mounts).Should(BeEmpty(), "the upload has finished")
		f.EditCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.Monitoring.ClaimUsage = true })
	})

	It("makes a PodMonitor and a PrometheusRule when their CRDs arrive later, and keeps them", func() {
		Expect(monitor.Labels).To(HaveKeyWithValue("release", "metrics"))
		Expect(rules.Labels).To(HaveKeyWithValue("release", "metrics"))
		Expect(monitoring.Rules()).To(Equal(rules.Spec))

		f.Kubectl("patch", "podmonitor", names.Operator, "-n", framework.OperatorNamespace, "--type=merge", "-p", `{"spec":{"podMetricsEndpoints":[]}}`)
		framework.Within(5*time.Second, "the PodMonitor is put back", func(g Gomega) {
			g.Expect(readMonitor()).To(Succeed())
			g.Expect(monitor.Spec).To(Equal(monitoring.PodMonitor()))
		})
	})

	It("has a real Prometheus scrape all three roles with the PodMonitor's token", func() {
		Eventually(query).WithArguments("up == 1").Should(HaveLen(targets))
		for job, pods := range map[string]int{"mountpoint-operator": 1, "mountpoint-controller": int(*f.Cluster().Spec.Controller.Replicas), "mountpoint-node": 2} {
			Expect(query(fmt.Sprintf(`up{job=%q, node=~"node[12]"}`, job))).To(HaveLen(pods), job)
		}
	})

	It("serves no role's metrics without a token", func() {
		anonymous := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
		up, err := query("up")
		Expect(up, err).To(HaveLen(targets))
		for _, target := range up {
			Expect(anonymous.Get(fmt.Sprintf("https://%s/metrics", target.Metric["instance"]))).To(HaveHTTPStatus(http.StatusUnauthorized))
		}
	})

	It("has series for every metric and label value that a rule or a panel names, and data for every panel", func() {
		panels := dashboardQueries()
		expressions := slices.Clone(panels)
		for _, group := range rules.Spec.Groups {
			for _, rule := range group.Rules {
				expressions = append(expressions, rule.Expr)
			}
		}
		selector := regexp.MustCompile(`\b(mountpoint_\w+|process_\w+|up)\b(\{[^}]*\})?`)
		for _, expression := range expressions {
			selectors := selector.FindAllString(expression, -1)
			Expect(selectors).NotTo(BeEmpty(), expression)
			for _, series := range selectors {
				Eventually(query).WithArguments(series).ShouldNot(BeEmpty(), series)
			}
		}
		for _, panel := range panels {
			Eventually(query).WithArguments(panel).ShouldNot(BeEmpty(), panel)
		}
	})

	It("counts what happened, and starts the alert for a claim far over its size and no other", func() {
		labels := fmt.Sprintf(`{namespace=%q, persistentvolumeclaim=%q}`, f.Namespace, claim.Name)
		for _, fact := range []string{
			"mountpoint_claim_used_bytes" + labels + " == 4096",
			"mountpoint_claim_objects" + labels + " == 1",
			"mountpoint_claim_capacity_bytes" + labels + " == 1024",
			`sum(mountpoint_provision_total{result="success"}) >= 1`,
			"sum(mountpoint_mount_duration_seconds_count) >= 1",
		} {
			Eventually(query).WithArguments(fact).Should(HaveLen(1), fact)
		}
		Eventually(query).WithArguments("ALERTS").Should(ConsistOf(
			HaveField("Metric", HaveKeyWithValue(model.LabelName("alertname"), model.LabelValue("MountpointClaimOverSize")))))
	})

	It("names no workload in a label", func() {
		Expect(query(`{__name__=~"mountpoint_.+", pod!~"mountpoint-(operator|controller|node)-.+"}`)).To(BeEmpty())
		Expect(query(`{__name__=~"mountpoint_.+", pod!=""}`)).NotTo(BeEmpty())
	})

	It("withdraws the token, and stays Ready, when the CRDs go", func() {
		token := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: framework.OperatorNamespace, Name: names.MetricsReader}}
		Expect(f.Refresh(token)).To(Succeed())
		f.Delete(crds[0], crds[1])
		Eventually(f.Gone).WithArguments(token).Should(BeTrue())
		f.WaitReady()
	})
})
