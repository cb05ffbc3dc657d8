// Package bench measures a driver on the local cluster. It needs root: run `make bench`.
// docs/performance.md gives the method.
package bench

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"
	"text/tabwriter"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// The kubelets keep Kubernetes' defaults.
var f = framework.New(framework.ClusterOptions{})

// anyDriver marks a benchmark that needs nothing but a driver named s3.csi.aws.com.
var anyDriver = Label("any-driver")

func TestMain(m *testing.M) { framework.Main(m, "bench") }

func TestBench(t *testing.T) { framework.Run(t, "benchmarks") }

// figure is a line of the results.
type figure struct {
	Measure string  `json:"measure"`
	Value   float64 `json:"value"`
	Unit    string  `json:"unit"`
	Note    string  `json:"note,omitempty"`
}

var figures []figure

// record adds a line to the results.
func record(measure string, value float64, unit, note string) {
	figures = append(figures, figure{Measure: measure, Value: value, Unit: unit, Note: note})
}

// recordMedian records the median of samples, and returns it. The note has the two samples between which
// the true median lies with 95% confidence, whatever the distribution; of under 6 samples, their range.
func recordMedian(measure string, values []float64, unit string) float64 {
	n, sorted := len(values), slices.Sorted(slices.Values(values))
	low := max(0, int(float64(n-1)/2-0.98*math.Sqrt(float64(n))))
	record(measure, median(values), unit, fmt.Sprintf("median of %d, within %.3g to %.3g", n, sorted[low], sorted[n-1-low]))
	return median(values)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

// samples returns how often to measure: SAMPLES if that is set, else usual.
func samples(usual int) int { return numberFromEnv("SAMPLES", usual) }

func numberFromEnv(name string, usual int) int {
	GinkgoHelper()
	if os.Getenv(name) == "" {
		return usual
	}
	n, err := strconv.Atoi(os.Getenv(name))
	Expect(n).To(BeNumerically(">", 0), "%s must be a positive number: %v", name, err)
	return n
}

// RESULTS names a file to save the figures in. BASELINE names such a file to compare them with.
var _ = ReportAfterSuite("figures", func(Report) {
	if path := os.Getenv("RESULTS"); path != "" {
		text, err := json.MarshalIndent(figures, "", "  ")
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(path, text, 0o644)).To(Succeed())
	}
	var baseline []figure
	if path := os.Getenv("BASELINE"); path != "" {
		text, err := os.ReadFile(path)
		Expect(err).NotTo(HaveOccurred())
		Expect(json.Unmarshal(text, &baseline)).To(Succeed())
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\nMEASURE\tVALUE\tBASELINE\tRATIO\tNOTE")
	for _, ours := range figures {
		compared := "-\t-"
		if i := slices.IndexFunc(baseline, func(theirs figure) bool { return theirs.Measure == ours.Measure }); i >= 0 {
			compared = fmt.Sprintf("%.2f\t%.2f", baseline[i].Value, ours.Value/baseline[i].Value)
		}
		_, _ = fmt.Fprintf(table, "%s\t%.2f %s\t%s\t%s\n", ours.Measure, ours.Value, ours.Unit, compared, ours.Note)
	}
	Expect(table.Flush()).To(Succeed())
})
