package protocol

import (
	"net/http"
	"time"
)

// Operation is a kind of request to the store.
type Operation string

// The operations.
const (
	Get    Operation = "get"
	Head   Operation = "head"
	List   Operation = "list"
	Put    Operation = "put"
	Delete Operation = "delete"
)

// Operations returns them all. A report has no other.
func Operations() []Operation { return []Operation{Get, Head, List, Put, Delete} }

// Usage is what an engine has done since the last report of it.
type Usage struct {
	Calls map[Operation]Calls `json:"calls,omitempty"`
	// Received and Sent are bytes of objects.
	Received uint64 `json:"received,omitempty"`
	Sent     uint64 `json:"sent,omitempty"`
	// Reads counts the kernel's requests to read, and CacheHits those that the volume's cache has served whole.
	Reads     uint64 `json:"reads,omitempty"`
	CacheHits uint64 `json:"cacheHits,omitempty"`
}

// Calls counts the requests of one operation. Each try is one.
type Calls struct {
	Requests uint64 `json:"requests,omitempty"`
	Errors   uint64 `json:"errors,omitempty"`
	// Wait is the sum of the times until the first byte of each of the Answers.
	Answers uint64        `json:"answers,omitempty"`
	Wait    time.Duration `json:"wait,omitempty"`
}

// IsError reports whether a request counts as failed, by its HTTP status or a number below 100 for no answer.
// "Not found" is how a look-up learns that a name is free.
func IsError(status int) bool {
	return status < http.StatusContinue || status >= http.StatusBadRequest && status != http.StatusNotFound
}

// Plus returns the sum, and changes neither.
func (u Usage) Plus(other Usage) Usage {
	sum := Usage{
		Calls: map[Operation]Calls{}, Received: u.Received + other.Received, Sent: u.Sent + other.Sent,
		Reads: u.Reads + other.Reads, CacheHits: u.CacheHits + other.CacheHits,
	}
	for _, operation := range Operations() {
		a, b := u.Calls[operation], other.Calls[operation]
		if calls := (Calls{a.Requests + b.Requests, a.Errors + b.Errors, a.Answers + b.Answers, a.Wait + b.Wait}); calls != (Calls{}) {
			sum.Calls[operation] = calls
		}
	}
	return sum
}

// sanitized has only the known operations, and no time that would make a counter fall.
func (u Usage) sanitized() Usage {
	u = u.Plus(Usage{})
	for operation, calls := range u.Calls {
		calls.Wait = max(calls.Wait, 0)
		u.Calls[operation] = calls
	}
	return u
}
