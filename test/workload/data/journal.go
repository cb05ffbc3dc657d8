package data

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// Verb is a kind of edit.
type Verb string

// The edits of an "edit-loop".
const (
	// Write makes a new file with the bytes that Content gives.
	Write Verb = "write"
	// Append opens a log, adds one line and closes it.
	Append Verb = "append"
	// Rename gives a written file a new name.
	Rename Verb = "rename"
	// Delete removes a written file.
	Delete Verb = "delete"
)

// Edit is one step of an "edit-loop", which logs it before it begins and again if it succeeds.
// An edit that is not done may have had its effect or not.
type Edit struct {
	Verb Verb   `json:"verb"`
	Name string `json:"name"`
	// Size belongs to a write, Line to an append, and To to a rename.
	Size int64  `json:"size,omitempty"`
	Line int    `json:"line,omitempty"`
	To   string `json:"to,omitempty"`

	Began time.Time `json:"began"`
	Ended time.Time `json:"ended,omitzero"`
}

// Done reports whether the edit succeeded.
func (e Edit) Done() bool { return !e.Ended.IsZero() }

// Text returns the line that an append adds.
func (e Edit) Text() string { return fmt.Sprintf("line %d\n", e.Line) }

// ParseEdits returns the edits in a log, each once, in the order in which they began.
func ParseEdits(log string) []Edit {
	type identity struct {
		verb Verb
		name string
		line int
	}
	var edits []Edit
	index := map[identity]int{}
	for line := range strings.Lines(log) {
		var edit Edit
		if json.Unmarshal([]byte(line), &edit) != nil || edit.Verb == "" {
			continue
		}
		id := identity{edit.Verb, edit.Name, edit.Line}
		if i, begun := index[id]; begun {
			edits[i] = edit
		} else {
			index[id], edits = len(edits), append(edits, edit)
		}
	}
	return edits
}
