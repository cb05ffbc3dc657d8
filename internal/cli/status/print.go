package status

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/term"
)

// Print lays the report out for people.
func (r *Overview) Print(page *term.Page) {
	if r.Healthy {
		page.Line(term.Green, "No problems found.")
	} else {
		page.Line(term.Red, fmt.Sprintf("Problems (%d):", len(r.Problems)))
	}
	for _, problem := range r.Problems {
		page.Line(term.Plain, "  "+problem.Object+": "+problem.Message)
	}
	for _, warning := range r.Warnings {
		page.Line(term.Yellow, "Warning "+warning.Object+": "+warning.Message)
	}
	table(page, r.Units, term.Cells("UNIT", "READY", "REASON"), func(unit Unit) []term.Cell {
		return []term.Cell{{Text: unit.Name}, judged(yesNo(unit.Ready), unit.Ready), {Text: unit.Reason}}
	})
	table(page, r.Nodes, term.Cells("NODE", "READY", "TAINTED", "SPARE", "MOUNTS", "PLUGIN"), func(node Node) []term.Cell {
		return append([]term.Cell{{Text: node.Name}, judged(yesNo(node.Ready), node.Ready)},
			term.Cells(yesNo(node.Tainted), yesNo(node.Spare), strconv.Itoa(node.Mounts), cmp.Or(node.Plugin, "<none>"))...)
	})
	table(page, r.Mounts, term.Cells("VOLUME", "NODE", "PHASE", "ENGINE", "REPAIRS", "MOUNT POD", "WORKLOADS"), func(mount Mount) []term.Cell {
		return append([]term.Cell{{Text: mount.Volume}, {Text: mount.Node}, judged(string(mount.Phase), mount.Problem == "")},
			term.Cells(string(mount.Engine), fmt.Sprint(mount.Repairs), cmp.Or(mount.MountPod, "<none>"), abridge(mount.Workloads))...)
	})
	r.printUsage(page)
}

func table[T any](page *term.Page, entries []T, header []term.Cell, row func(T) []term.Cell) {
	if len(entries) == 0 {
		return
	}
	rows := [][]term.Cell{header}
	for _, entry := range entries {
		rows = append(rows, row(entry))
	}
	page.Blank()
	page.Table("", rows)
}

func judged(text string, fine bool) term.Cell {
	if fine {
		return term.Cell{Text: text, Color: term.Green}
	}
	return term.Cell{Text: text, Color: term.Red}
}

func yesNo(value bool) string {
	if value {
		return "yes"
	}
	return "no"
}

func abridge(workloads []string) string {
	const shown = 3
	if len(workloads) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(workloads[:shown], ", "), len(workloads)-shown)
	}
	return cmp.Or(strings.Join(workloads, ", "), "no pod")
}
