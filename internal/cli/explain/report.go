package explain

import (
	"fmt"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/term"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// Verdict is the answer in one word.
type Verdict string

// The verdicts.
const (
	Healthy Verdict = "Healthy"
	Problem Verdict = "Problem"
	// Unknown means that nothing is known to be wrong, but the volume is not known to work either.
	Unknown Verdict = "Unknown"
)

// State is the state of one link.
type State string

// The states.
const (
	OK      State = "ok"
	Broken  State = "broken"
	Waiting State = "waiting"
	// Hidden means that the user may not read the link's object.
	Hidden State = "hidden"
	// Unread means that reading it failed for another reason.
	Unread State = "unread"
)

// The links, in the order in which they are followed.
const (
	LinkPod      = "pod"
	LinkDriver   = "driver"
	LinkClaim    = "claim"
	LinkVolume   = "volume"
	LinkPlugin   = "node plugin"
	LinkMount    = "mount"
	LinkMountPod = "mount pod"
	LinkEngine   = "engine"
	// LinkUploads is shown only when written files are held or lost, or that cannot be read.
	LinkUploads = "uploads"
	// LinkContainers is shown only when a container does not run, or may not read the volume.
	LinkContainers = "containers"
	// LinkSnapshot is the only link of a VolumeSnapshot.
	LinkSnapshot = "snapshot"
)

// Diagnosis is the output of `explain`.
type Diagnosis struct {
	Object    string  `json:"object"`
	Namespace string  `json:"namespace"`
	Verdict   Verdict `json:"verdict"`
	Summary   string  `json:"summary"`
	// Volumes has the broken ones first.
	Volumes []Chain `json:"volumes"`
}

// Chain is one volume of one pod, followed as far as its first broken link.
type Chain struct {
	Pod     string  `json:"pod,omitempty"`
	Volume  string  `json:"volume,omitempty"`
	Verdict Verdict `json:"verdict"`
	Links   []Link  `json:"links"`
	// Problem is what broke the last link, if anything did.
	problem.Problem
	Identity  string   `json:"identity,omitempty"`
	LastLines []string `json:"lastLines,omitempty"`
	Notes     []string `json:"notes,omitempty"`
}

// Link is one step from a pod to its bucket.
type Link struct {
	Name   string `json:"name"`
	State  State  `json:"state"`
	Detail string `json:"detail,omitempty"`
}

// chainsShown is how many chains the text has for a claim, which can have thousands of pods.
const chainsShown = 5

// Print lays the report out for people.
func (r *Diagnosis) Print(page *term.Page) {
	page.Line(map[Verdict]term.Color{Healthy: term.Green, Problem: term.Red, Unknown: term.Yellow}[r.Verdict], r.Summary)
	for i, chain := range r.Volumes {
		page.Blank()
		if i >= chainsShown && strings.HasPrefix(r.Object, "pvc/") {
			page.Line(term.Plain, fmt.Sprintf("%d more; -o yaml shows them all.", len(r.Volumes)-i))
			return
		}
		chain.print(page)
	}
}

func (c *Chain) print(page *term.Page) {
	if c.Pod != "" {
		page.Line(term.Bold, fmt.Sprintf("Volume %q of pod %s", c.Volume, c.Pod))
	}
	colors := map[State]term.Color{OK: term.Green, Broken: term.Red, Waiting: term.Yellow, Unread: term.Yellow}
	var links, facts [][]term.Cell
	for _, link := range c.Links {
		links = append(links, []term.Cell{{Text: link.Name}, {Text: string(link.State), Color: colors[link.State]}, {Text: link.Detail}})
	}
	page.Table("  ", links)
	fact := func(label string, texts ...string) {
		for _, text := range texts {
			if text != "" {
				facts = append(facts, []term.Cell{{Text: label, Color: term.Bold}, {Text: text}})
				label = ""
			}
		}
	}
	fact("Cause:", c.Cause)
	fact("Fix:", c.Fix)
	fact("Identity:", c.Identity)
	fact("Last lines:", c.LastLines...)
	fact("Notes:", c.Notes...)
	if len(facts) > 0 {
		page.Blank()
		page.Table("  ", facts)
	}
}
