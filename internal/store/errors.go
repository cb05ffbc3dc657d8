package store

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// Error is a request that failed. Its text leaves out request ids and ports, so it stays the
// same for as long as the cause does.
type Error struct {
	// Operation is S3's name for the request.
	Operation string
	// Status is the HTTP status, or 0 if there was no answer.
	Status int
	// Code is S3's name for the refusal.
	Code string
	// Refusal is what the code and the store's message come to.
	Refusal Refusal
	// Cause and Fix are in a user's words.
	Cause, Fix string

	bucket string
	// message is the store's own, and region is where it says that the bucket is.
	message, region string
	// expected is the region for which the store wants requests signed. Mountpoint does not follow it, so no engine does.
	expected string
}

func (e *Error) Error() string {
	if e.Code != "" {
		said := strings.TrimSuffix(fmt.Sprintf("%.64s (%s)", e.Code, e.message), " ()")
		return fmt.Sprintf("S3 refused %s on bucket %q with %s; %s", e.Operation, e.bucket, said, e.Fix)
	}
	return fmt.Sprintf("%s on bucket %q failed: %s; %s", e.Operation, e.bucket, e.Cause, e.Fix)
}

// Unwrap gives the cause and the fix as a Problem.
func (e *Error) Unwrap() error {
	return problem.Problem{Cause: e.Cause, Fix: e.Fix, Concerns: problem.Admin}
}

// Refused reports whether the store has said that it did not carry out the request.
// After any other error it may have.
func Refused(err error) bool {
	status := statusOf(err)
	return status >= 300 && status < 500 || status == http.StatusNotImplemented
}

// Taken reports whether a request to make something failed because it is there already.
func Taken(err error) bool {
	return statusOf(err) == http.StatusConflict || statusOf(err) == http.StatusPreconditionFailed
}

// RegionNamedBy returns the region in which a refusal says that the bucket is, or "".
func RegionNamedBy(err error) string {
	if failure, ok := errors.AsType[*Error](err); ok {
		return cmp.Or(failure.region, failure.expected)
	}
	return ""
}

func unsupported(err error) bool {
	return statusOf(err) == http.StatusNotImplemented || statusOf(err) == http.StatusMethodNotAllowed || codeOf(err) == "NotImplemented"
}

func statusOf(err error) int {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Status
	}
	return 0
}

func codeOf(err error) string {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Code
	}
	return ""
}
