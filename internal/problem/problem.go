// Package problem has the one type in which every component says what is wrong. Events, statuses,
// metrics and the explain command render it, so none of them has to parse another's sentence.
package problem

import (
	"errors"
	"fmt"
	"strings"
)

// Party is whom a problem concerns: the one who can put it right.
type Party string

// The parties.
const (
	// User owns the pod or the claim.
	User Party = "User"
	// Admin runs the cluster, the driver or the store.
	Admin Party = "Admin"
)

// Problem is something that is wrong, and what to do about it. The zero value means that nothing is.
type Problem struct {
	// Reason is one CamelCase word. It is an event's and a status's reason, and a metric's label.
	Reason string `json:"reason,omitempty"`
	// Cause says what happened. It starts in lower case and has no full stop.
	Cause string `json:"cause,omitempty"`
	// Fix says what to do, in the same form. It is empty when there is nothing to do but wait.
	Fix      string `json:"fix,omitempty"`
	Concerns Party  `json:"concerns,omitempty"`
}

// New returns a problem whose cause is formatted as by fmt.Sprintf.
func New(reason, format string, args ...any) Problem {
	return Problem{Reason: reason, Cause: fmt.Sprintf(format, args...)}
}

// WithFix returns the problem with a fix, and with the party who can apply it.
func (p Problem) WithFix(party Party, format string, args ...any) Problem {
	p.Concerns, p.Fix = party, fmt.Sprintf(format, args...)
	return p
}

// Error gives the cause and then the fix.
func (p Problem) Error() string {
	if p.Fix == "" {
		return p.Cause
	}
	return p.Cause + "; " + p.Fix
}

// From returns err as a Problem with the given reason. If err wraps one, that gives the fix.
func From(err error, reason string) Problem {
	p, _ := errors.AsType[Problem](err)
	cause, endsInFix := strings.CutSuffix(err.Error(), "; "+p.Fix)
	if !endsInFix {
		p.Fix, p.Concerns = "", ""
	}
	p.Reason, p.Cause = reason, cause
	return p
}
