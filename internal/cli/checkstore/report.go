// Package checkstore tries on a store what the driver relies on, and says what works.
package checkstore

import (
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/term"
)

// Verdict is the answer in one word.
type Verdict string

// The verdicts.
const (
	Usable  Verdict = "Usable"
	Problem Verdict = "Problem"
	// Undecided means that nothing has failed, but that some check did not come to an end.
	Undecided Verdict = "Unknown"
)

// Result is how one check came out.
type Result string

// The results.
const (
	OK Result = "ok"
	// Limited means that the store lacks something which these volumes can do without.
	Limited Result = "limited"
	Failed  Result = "failed"
	// Unknown means that the check was cut short, or met an error that says nothing of what the store supports.
	Unknown Result = "unknown"
	// Skipped means that the check does not apply.
	Skipped Result = "skipped"
)

// Check is one finding.
type Check struct {
	Name   string `json:"name"`
	Result Result `json:"result"`
	// Detail says what was seen, and what follows from it.
	Detail string `json:"detail,omitempty"`
	Fix    string `json:"fix,omitempty"`
}

// Report is the output of `check-store`.
type Report struct {
	Verdict Verdict `json:"verdict"`
	Summary string  `json:"summary"`
	// Endpoint is empty for Amazon S3.
	Endpoint string `json:"endpoint,omitempty"`
	Bucket   string `json:"bucket"`
	// Prefix is the one under which the checks wrote. It is empty if the bucket was not reached.
	Prefix string   `json:"prefix,omitempty"`
	Checks []Check  `json:"checks"`
	Notes  []string `json:"notes,omitempty"`
	// StorageClass has the settings that worked. It is nil unless every check passed with them.
	StorageClass *storagev1.StorageClass `json:"storageClass,omitempty"`
}

func namesWith(checks []Check, result Result) []string {
	var names []string
	for _, check := range checks {
		if check.Result == result {
			names = append(names, check.Name)
		}
	}
	return names
}

func passed(checks []Check) bool {
	return !slices.ContainsFunc(checks, func(c Check) bool { return c.Result == Failed || c.Result == Unknown })
}

func (r *Report) conclude(place string) {
	failed, unknown := namesWith(r.Checks, Failed), namesWith(r.Checks, Unknown)
	switch {
	case len(failed) > 0:
		r.Verdict, r.Summary = Problem, place+" has a problem with: "+strings.Join(failed, ", ")+"."
	case len(unknown) > 0:
		r.Verdict, r.Summary = Undecided, place+" could not be checked to the end."
	case len(namesWith(r.Checks, Limited)) > 0:
		r.Verdict, r.Summary = Usable, place+" can be used, within the limits below."
	default:
		r.Verdict, r.Summary = Usable, place+" can be used."
	}
}

// Print lays the report out for people.
func (r *Report) Print(page *term.Page) {
	page.Line(map[Verdict]term.Color{Usable: term.Green, Problem: term.Red, Undecided: term.Yellow}[r.Verdict], r.Summary)
	page.Blank()
	colors := map[Result]term.Color{OK: term.Green, Failed: term.Red, Limited: term.Yellow, Unknown: term.Yellow}
	var rows [][]term.Cell
	for _, check := range r.Checks {
		rows = append(rows, []term.Cell{{Text: check.Name}, {Text: string(check.Result), Color: colors[check.Result]}, {Text: check.Detail}})
		if check.Fix != "" {
			rows = append(rows, term.Cells("", "", "Fix: "+check.Fix))
		}
	}
	page.Table("  ", rows)
	if len(r.Notes) > 0 {
		page.Blank()
	}
	for _, note := range r.Notes {
		page.Line(term.Plain, "Note: "+note)
	}
	if r.StorageClass == nil {
		return
	}
	page.Blank()
	page.Line(term.Bold, "# A StorageClass with the settings that worked:")
	text, _ := yaml.Marshal(r.StorageClass) // It has only strings, maps and lists.
	for line := range strings.Lines(string(text)) {
		page.Line(term.Plain, strings.TrimSuffix(line, "\n"))
	}
}
