package explain

import (
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// This file reads the sentences of an earlier release, which did not pass its problems on as values.

// fromSentence reads an event or a status that has only a reason and a message.
func fromSentence(reason, message string) problem.Problem {
	switch {
	case reason == names.ReasonMountRepaired && saysOutOfMemory(message):
		cause, _, _ := strings.Cut(message, "; ")
		return outOfMemory(cause)
	case usualFixes[reason] != "":
		return problem.New(reason, "%s", message) // What follows a semicolon in these is no fix.
	default:
		return problem.Read(reason, message, "")
	}
}

func saysOutOfMemory(text string) bool { return strings.Contains(text, "OOMKilled") }
