package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("The troubleshooting page", func() {
	It("quotes only messages and reasons that the code has", func() {
		// The kernel's and the scheduler's.
		others := []string{
			"Operation not permitted", "Invalid argument", "Function not implemented", "Permission denied",
			"Transport endpoint is not connected", "pod has unbound immediate PersistentVolumeClaims", "had untolerated taint",
		}
		var code strings.Builder
		for _, file := range slices.Concat(filesUnder("internal", ".go"), filesUnder("controllers", ".go")) {
			if !strings.HasSuffix(file, "_test.go") {
				text, err := os.ReadFile(file)
				Expect(err).NotTo(HaveOccurred())
				code.Write(text)
			}
		}
		var quoted, unknown []string
		headingsAndFirstCells := regexp.MustCompile("(?m)^(### .*|\\| `[^|]*)")
		for _, place := range headingsAndFirstCells.FindAllString(proseOf(filepath.Join(root, "docs", "troubleshooting.md")), -1) {
			quoted = append(quoted, inlineCode.FindAllString(place, -1)...)
		}
		Expect(quoted).NotTo(BeEmpty())
		for _, message := range quoted {
			for part := range strings.SplitSeq(strings.Trim(message, "`"), "…") {
				if part = strings.TrimSpace(part); !slices.Contains(others, part) && !strings.Contains(code.String(), part) {
					unknown = append(unknown, part)
				}
			}
		}
		Expect(unknown).To(BeEmpty())
	})
})
