package docs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var (
	fencedCode  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func proseOf(file string) string {
	GinkgoHelper()
	text, err := os.ReadFile(file)
	Expect(err).NotTo(HaveOccurred())
	return fencedCode.ReplaceAllString(string(text), "")
}

// anchors returns the ids that GitHub gives to a page's headings.
func anchors(file string) []string {
	var ids []string
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(proseOf(file), -1) {
		id := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[id]++; seen[id] > 1 {
			id = fmt.Sprintf("%s-%d", id, seen[id]-1)
		}
		ids = append(ids, id)
	}
	return ids
}

func brokenLinks(file string) []string {
	var broken []string
	for _, match := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(proseOf(file), ""), -1) {
		if strings.Contains(match[1], ":") {
			continue
		}
		path, anchor, _ := strings.Cut(match[1], "#")
		target := file
		if path != "" {
			target = filepath.Join(filepath.Dir(file), path)
		}
		_, err := os.Stat(target)
		if err != nil || anchor != "" && filepath.Ext(target) == ".md" && !slices.Contains(anchors(target), anchor) {
			broken = append(broken, strings.TrimPrefix(file, root+"/")+": "+match[1])
		}
	}
	return broken
}

var _ = Describe("Relative links", func() {
	It("lead to a file, and to a heading in it", func() {
		var broken []string
		for _, file := range filesUnder(".", ".md") {
			broken = append(broken, brokenLinks(file)...)
		}
		Expect(broken).To(BeEmpty())
	})

	It("are reported when the file or the heading is missing", func() {
		page := filepath.Join(GinkgoT().TempDir(), "page.md")
		Expect(os.WriteFile(page, []byte("# It's `here`: 1.2\n[a](#its-here-12) [b](page.md#gone) [c](gone.md) `[d](code)`\n"), 0o600)).To(Succeed())
		Expect(brokenLinks(page)).To(ConsistOf(HaveSuffix("page.md#gone"), HaveSuffix("gone.md")))
	})
})
