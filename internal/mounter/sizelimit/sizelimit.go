// Package sizelimit decides whether a mount with enforceSize may begin to write a file.
//
// Only the controller's count can say that a volume is full, since a mount sees neither what a file
// replaces nor what other nodes do. The mount adds up what it has stored. When that could have used
// up its share of the room, it asks for a new count, and new files wait for the answer.
package sizelimit

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	// patience is how long files wait for one count. After 10 s an engine whose threads all wait counts as frozen.
	patience = 8 * time.Second
	// trustFor is how long a mount refuses files before it checks that the controller still counts.
	trustFor = 30 * time.Second
	// A count that takes longer than failAfter, and perObject for each object, is taken to have failed.
	failAfter = time.Minute
	perObject = 2 * time.Millisecond
)

// Config connects a limit to the node plugin. Neither function may block.
type Config struct {
	// Ask has the volume counted. The usage that follows has the token as its Answers.
	Ask func(token string)
	// Refused is called with the cause and the fix whenever a write is refused.
	Refused func(message string)
}

// changes are what the mount has done to the volume.
type changes struct{ stored, deletes int64 }

// question is a count that the mount has asked for.
type question struct {
	token string
	at    time.Time
	// covers are the changes that were complete by then.
	covers   changes
	answered chan struct{}
}

// Limit is for one run of an engine.
type Limit struct {
	config Config

	mu    sync.Mutex
	usage v1alpha1.MountUsage
	// uncounted may be missing from the usage.
	uncounted changes
	// open is nil unless a question is unanswered. heard is when the last one was answered.
	open  *question
	heard time.Time
	// growing is what files that are not stored yet will add.
	growing int64
}

// New asks for a count at once, as an earlier mount may have written since the last.
func New(config Config) *Limit {
	l := &Limit{config: config}
	l.ask()
	return l
}

func (l *Limit) ask() {
	if l.open == nil {
		l.open = &question{token: rand.Text(), at: time.Now(), covers: l.uncounted, answered: make(chan struct{})}
		l.config.Ask(l.open.token)
	}
}

// Update takes the controller's latest word.
func (l *Limit) Update(usage v1alpha1.MountUsage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.usage = usage
	if q := l.open; q != nil && q.token == usage.Answers {
		l.uncounted = changes{l.uncounted.stored - q.covers.stored, l.uncounted.deletes - q.covers.deletes}
		l.open, l.heard = nil, time.Now()
		close(q.answered)
		l.config.Ask("")
	}
	l.askAhead()
}

// askAhead asks before files have to wait, and so that other nodes hear of what this one has stored.
func (l *Limit) askAhead() {
	if !l.failed() && l.uncounted.stored > l.usage.Allowance/2 {
		l.ask()
	}
}

func (l *Limit) failed() bool {
	return l.usage.Problem != "" || l.open != nil && time.Since(l.open.at) > failAfter+time.Duration(l.usage.Objects)*perObject
}

// doubt returns the count for which a new file should wait, or nil.
func (l *Limit) doubt() *question {
	l.mu.Lock()
	defer l.mu.Unlock()
	mayBeWrong := l.usage.Full && l.uncounted.deletes > 0 || !l.usage.Full && l.uncounted.stored > l.usage.Allowance
	if l.failed() || !mayBeWrong && !l.heard.IsZero() {
		return nil
	}
	l.ask()
	return l.open
}

// Admit reports whether a file may be written. It can wait for a count.
func (l *Limit) Admit(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// The first count may have begun before the last change.
	for range 2 {
		if q := l.doubt(); q != nil {
			select {
			case <-q.answered:
			case <-time.After(time.Until(q.at.Add(patience))):
			case <-ctx.Done():
			}
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.usage.Full || l.failed() {
		return true
	}
	if time.Since(l.heard) > trustFor {
		l.ask()
	}
	l.config.Refused(fmt.Sprintf("a write was refused: the volume is full, as it holds %s and its capacity is %s; delete files, or expand the claim",
		volume.FormatBytes(l.usage.Bytes), volume.FormatBytes(l.usage.Capacity)))
	return false
}

// Grow is for an engine that can refuse any write. It reports whether a file that was admitted may
// grow. Open files may add as much as the capacity, less what the volume already holds above it.
func (l *Limit) Grow(bytes int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	capacity := l.usage.Capacity
	if capacity > 0 && !l.failed() && l.growing+bytes > capacity-max(l.usage.Bytes-capacity, 0) {
		l.config.Refused(fmt.Sprintf("a write was refused, and the file is as it was at its last close: the open files would take the volume far over its capacity of %s; write less, or expand the claim",
			volume.FormatBytes(capacity)))
		return false
	}
	l.growing += bytes
	return true
}

// Grown ends what Grow has allowed, once the file is stored or given up.
func (l *Limit) Grown(bytes int64) {
	l.Stored(bytes)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.growing -= bytes
}

// Stored takes the size of a file that a listing would now show.
func (l *Limit) Stored(bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uncounted.stored += bytes
	l.askAhead()
}

// Deleted says that the volume may have room again.
func (l *Limit) Deleted() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uncounted.deletes++
}
