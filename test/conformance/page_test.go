package conformance

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// entry is a piece of code in the first column of a table: a part of a name, in which "…" stands for any text.
type entry struct {
	heading, text string
	names         *regexp.Regexp
}

// page holds the entries of docs/conformance.md.
type page []entry

const cannotRunHeading = "Specs that cannot run here"

// promise returns the outcome that an entry's heading gives to its specs on an engine, or "" if it gives none.
func (e entry) promise(engine v1alpha1.Engine) outcome {
	switch {
	case e.heading == "Families that do not apply":
		return undefined
	case e.heading == "Specs that skip themselves" || e.heading == cannotRunHeading:
		return skipped
	case strings.EqualFold(e.heading, "Specs that fail on "+string(engine)):
		return failed
	}
	return ""
}

func readPage() page {
	GinkgoHelper()
	text, err := os.ReadFile(testenv.RepoPath("docs", "conformance.md"))
	Expect(err).NotTo(HaveOccurred())
	return parsePage(string(text))
}

func parsePage(text string) (p page) {
	code, heading := regexp.MustCompile("`([^`]+)`"), ""
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "#") {
			heading = strings.Trim(line, "# \n")
		} else if strings.HasPrefix(line, "| ") {
			for _, match := range code.FindAllStringSubmatch(strings.Split(line, "|")[1], -1) {
				p = append(p, entry{heading, match[1], regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(match[1]), "…", ".*"))})
			}
		}
	}
	return p
}

// cannotRun matches the names of the specs that must not be started.
func (p page) cannotRun() *regexp.Regexp {
	patterns := []string{"^$"}
	for _, e := range p {
		if e.heading == cannotRunHeading {
			patterns = append(patterns, e.names.String())
		}
	}
	return regexp.MustCompile(strings.Join(patterns, "|"))
}

// differences describes each result that the page does not promise, and each entry that names nothing.
// A spec that the page does not name must pass.
func (p page) differences(results []result, engine v1alpha1.Engine) (found []string) {
	p = slices.DeleteFunc(slices.Clone(p), func(e entry) bool { return e.promise(engine) == "" })
	covers := func(e entry, r result) bool {
		return e.names.MatchString(r.Name) && (e.promise(engine) == undefined) == (r.Outcome == undefined)
	}
	for _, r := range results {
		want := passed
		if i := slices.IndexFunc(p, func(e entry) bool { return covers(e, r) }); i >= 0 {
			want = p[i].promise(engine)
		}
		if r.Outcome != want && r.Outcome != unselected {
			found = append(found, fmt.Sprintf("%s: %s, and not %s: %.300s", r.Name, r.Outcome, want, strings.Join(strings.Fields(r.Message), " ")))
		}
	}
	for _, e := range p {
		if !slices.ContainsFunc(results, func(r result) bool { return covers(e, r) }) {
			found = append(found, fmt.Sprintf("`%s` under %q names nothing", e.text, e.heading))
		}
	}
	return found
}

func TestThePageIsCheckedBothWays(t *testing.T) {
	g := NewWithT(t)
	p := parsePage("## Specs that skip themselves\n| `a…c` | `why` |\n## Specs that fail on rclone\n| `link` | |\n## Families that do not apply\n| `block` | |\n")
	listed := []result{{Name: "abc", Outcome: skipped}, {Name: "link", Outcome: failed}, {Name: "block", Outcome: undefined}}
	g.Expect(p.differences(listed, v1alpha1.EngineRclone)).To(BeEmpty())
	g.Expect(p.differences(listed, v1alpha1.EngineS3FS)).To(ConsistOf(HavePrefix("link: failed, and not passed")))
	g.Expect(p.differences(listed[1:], v1alpha1.EngineRclone)).To(ConsistOf(HaveSuffix("names nothing")))
	for _, other := range []result{
		{Name: "why", Outcome: skipped}, {Name: "link", Outcome: passed}, {Name: "abc", Outcome: failed},
		{Name: "block", Outcome: skipped}, {Name: "abc", Outcome: undefined},
	} {
		g.Expect(p.differences(append(listed, other), v1alpha1.EngineRclone)).To(HaveLen(1), "%+v", other)
	}
}
