package problem

import (
	"encoding/json"
	"strings"
)

// An event's message is for people. These annotations carry the same as values, for programs.
const (
	annotationProblem = "mountpoint-operator.io/problem"
	// AnnotationVolume is the name of the PersistentVolume, or of the inline volume, that an event is about.
	AnnotationVolume = "mountpoint-operator.io/volume"
)

// Annotations returns the annotations of an event that reports the problem. volume may be empty.
func (p Problem) Annotations(volume string) map[string]string {
	encoded, _ := json.Marshal(p) // Strings always encode.
	return map[string]string{annotationProblem: string(encoded), AnnotationVolume: volume}
}

// FromAnnotations returns the problem in an event's annotations. An earlier release's events have none.
func FromAnnotations(annotations map[string]string) (Problem, bool) {
	var p Problem
	err := json.Unmarshal([]byte(annotations[annotationProblem]), &p)
	return p, err == nil && p.Reason != ""
}

// Read rebuilds a problem from a status, whose message is what Error gave. Without a fix, as from
// an earlier release, what follows the message's last semicolon is taken for it.
func Read(reason, message, fix string) Problem {
	if i := strings.LastIndex(message, "; "); fix == "" && i >= 0 {
		fix = message[i+2:]
	}
	return Problem{Reason: reason, Cause: strings.TrimSuffix(message, "; "+fix), Fix: fix}
}
