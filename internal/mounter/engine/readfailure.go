package engine

import (
	"regexp"
	"strings"
)

// ReadUnanswered is for a store that cannot be reached, or stays silent.
const ReadUnanswered = "a read failed: the store did not answer; check that it is up, and the network between it and the mount pod"

var (
	unanswered = regexp.MustCompile(`CRT error|request send failed`)
	// quotedName can hold any word, such as "forbidden".
	quotedName = regexp.MustCompile(`(file|key|name) "([^"\\]|\\.)*"`)
)

// ReadFailure words an engine's error for a look-up, a listing or a read. It returns "" unless the
// store is the cause, as a file that is missing or has changed is the workload's own affair.
func ReadFailure(text string) string {
	text = quotedName.ReplaceAllString(text, "")
	if meaning := StoreRefusal(text); meaning != "" {
		return "a read failed: " + strings.Replace(meaning, "put and delete", "list and get", 1)
	}
	if unanswered.MatchString(text) {
		return ReadUnanswered
	}
	return ""
}
