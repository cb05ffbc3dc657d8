// Package compat checks that the checkout still offers every name that a release has offered.
package compat

import (
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestCompat(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Compatibility")
}

// gone returns the released lines that are not among the offered ones.
func gone(released, offered []string) []string {
	return slices.DeleteFunc(slices.Clone(released), func(line string) bool { return slices.Contains(offered, line) })
}

var _ = DescribeTable("The checkout has every released", func(file string, surface func() []string) {
	file = "testdata/" + file
	text, err := os.ReadFile(file)
	Expect(err).NotTo(HaveOccurred())
	released := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	offered := surface()
	Expect(strings.Join(gone(released, offered), "\n")).To(BeEmpty(), "these lines of %s were released, and are gone or changed", file)

	// Recording comes after the check, so it can only add.
	if os.Getenv("RECORD") != "" {
		released = slices.Compact(slices.Sorted(slices.Values(offered)))
		Expect(os.WriteFile(file, []byte(strings.Join(released, "\n")+"\n"), 0o644)).To(Succeed())
	}
	Expect(released).NotTo(BeEmpty())
},
	Entry("field and value of a CRD", "crds.txt", crdSurface),
	Entry("subcommand and flag", "commands.txt", commandSurface),
	Entry("metric", "metrics.txt", metricSurface),
	Entry("Go name in api/", "api.txt", apiSurface),
)
