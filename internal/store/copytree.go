package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// ErrPaused ends a TreeCopy whose turn is over.
var ErrPaused = errors.New("the copy has paused")

// Position is how far a TreeCopy has come. Its size does not depend on the number of objects.
type Position struct {
	// Copied is as far as every object has been copied, and Counted as far as they have been counted.
	Copied  Mark `json:"copied"`
	Counted Mark `json:"counted"`
	// Resumed says that objects beyond Copied may be there already.
	Resumed bool `json:"resumed,omitempty"`
	// Uploads has the key of each object that may have an unfinished upload, with the version of its
	// source. Some stores list an upload only when they are asked for its key.
	Uploads map[string]string `json:"uploads,omitempty"`
}

// Mark is a place between two pages of a listing, with the sum of what lies before it.
type Mark struct {
	Cursor  string `json:"cursor,omitempty"`
	End     bool   `json:"end,omitempty"`
	Objects int64  `json:"objects"`
	Bytes   int64  `json:"bytes"`
}

// Tally is a TreeCopy's progress.
type Tally struct {
	Done Usage
	// Total is nil until the source has been counted.
	Total *Usage
	// Failed is true for the last tally of a run that ends neither whole nor with a pause.
	Failed bool
}

// TreeCopy copies every object under a prefix to a prefix to which nobody else writes.
// Each copy is one whole version of its object, from some moment of the run.
type TreeCopy struct {
	Copier
	// Source is empty or ends in a slash. Target ends in one.
	Source, Target string
	// Nested says that Target lies inside Source, and is to be left out.
	Nested bool
	// ProveRead copies an object only after the keys of From have read from it.
	ProveRead bool
	// Turn, unless it is zero, is how long Run goes on before it pauses. It first gets something done.
	Turn time.Duration
	// Save keeps a position, from which a later Run goes on whatever happens to this one.
	Save func(Position) error
	// Watch is called at each Interval, and at the end. Its error ends the run.
	Watch    func(Tally) error
	Interval time.Duration
}

// treeRun is one call of Run.
type treeRun struct {
	TreeCopy
	started  time.Time
	requests *semaphore.Weighted
	// gate ends when no further request is to start. Those under way are never cut off, since
	// the store would carry them out all the same, at a time that nobody knows.
	gate  context.Context
	close context.CancelCauseFunc
	// resumed says that an earlier run may have copied objects beyond the position.
	resumed bool
	// looking holds for as long as objects turn out to have been copied before.
	looking, moved atomic.Bool
	// objects and bytes are those beyond the position.
	objects, bytes atomic.Int64

	mu       sync.Mutex
	position Position
}

// Run copies from a position to the end, or until it pauses. It returns the position that it has reached.
// Unless ctx has ended, none of its requests is under way by then.
func (t TreeCopy) Run(ctx context.Context, from Position) (Position, error) {
	r := &treeRun{TreeCopy: t, started: time.Now(), requests: newLimit(t.parallel()), position: from, resumed: from.Resumed}
	r.position.Uploads = maps.Clone(from.Uploads)
	r.gate, r.close = context.WithCancelCause(ctx)
	r.looking.Store(from.Resumed)
	var helpers sync.WaitGroup
	helpers.Go(r.watch)
	err := r.save(func(p *Position) { p.Resumed = true })
	if err == nil {
		err = r.copyPages(ctx, &helpers)
	}
	r.close(nil)
	helpers.Wait()
	last := r.tally()
	last.Failed = err != nil && !errors.Is(err, ErrPaused)
	_ = r.Watch(last) // There is nothing left to end.
	return r.position, err
}

func (r *treeRun) watch() {
	ticks := time.NewTicker(r.Interval)
	defer ticks.Stop()
	for {
		select {
		case <-r.gate.Done():
			return
		case <-ticks.C:
		}
		if err := r.Watch(r.tally()); err != nil {
			r.close(err)
		}
		r.pauseIfDue()
	}
}

func (r *treeRun) pauseIfDue() {
	if r.Turn > 0 && time.Since(r.started) > r.Turn && r.moved.Load() {
		r.close(ErrPaused)
	}
}

func (r *treeRun) tally() Tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	copied, counted := r.position.Copied, r.position.Counted
	t := Tally{Done: Usage{Objects: copied.Objects + r.objects.Load(), Bytes: copied.Bytes + r.bytes.Load()}}
	if copied.End {
		t.Total = &t.Done
	} else if counted.End {
		t.Total = &Usage{Objects: max(counted.Objects, t.Done.Objects), Bytes: max(counted.Bytes, t.Done.Bytes)}
	}
	return t
}

func (r *treeRun) change(do func(*Position)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do(&r.position)
}

func (r *treeRun) save(do func(*Position)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	do(&r.position)
	saved := r.position
	saved.Uploads = maps.Clone(saved.Uploads)
	return r.Save(saved)
}

// listed is a page of the source, and the mark behind it.
type listed struct {
	entries []entry
	end     Mark
	err     error
}

func (r *treeRun) list(from Mark) listed {
	page, err := r.From.listObjects(r.gate, r.Source, cursor{id: from.Cursor}, pageSize)
	switch {
	case err != nil:
		return listed{err: cmp.Or(context.Cause(r.gate), err)}
	case page.next != nil && (page.next.id == "" || page.next.id == from.Cursor):
		return listed{err: r.From.endless(r.Source)}
	}
	l := listed{end: from, entries: slices.DeleteFunc(page.entries, func(e entry) bool { return r.Nested && strings.HasPrefix(e.key, r.Target) })}
	if l.end.End = page.next == nil; !l.end.End {
		l.end.Cursor = page.next.id
	}
	for _, e := range l.entries {
		l.end.Bytes += e.size
		if e.counts() {
			l.end.Objects++
		}
	}
	return l
}

// count runs ahead of the copy. If it fails, the total is unknown until the next run.
func (r *treeRun) count(mark Mark) {
	for !mark.End {
		page := r.list(mark)
		if page.err != nil {
			return
		}
		mark = page.end
		r.change(func(p *Position) { p.Counted = mark })
	}
}

func (r *treeRun) copyPages(ctx context.Context, helpers *sync.WaitGroup) error {
	if r.position.Copied.End {
		return nil
	}
	page := r.list(r.position.Copied)
	if page.err != nil {
		return page.err
	}
	counted := r.position.Counted
	if counted == (Mark{}) && r.position.Copied == (Mark{}) {
		counted = page.end
		r.change(func(p *Position) { p.Counted = counted })
	}
	helpers.Go(func() { r.count(counted) })
	for ; page.err == nil; r.looking.Store(false) {
		end, next := page.end, make(chan listed, 1)
		if !end.End {
			helpers.Go(func() { next <- r.list(end) })
		}
		if err := r.copyPage(ctx, page.entries); err != nil {
			return err
		}
		// What is left belongs to objects that have gone since an earlier run.
		if err := r.To.AbortUploads(ctx, r.position.Uploads); err != nil {
			return err
		}
		err := r.save(func(p *Position) {
			p.Uploads = nil
			p.Copied = Mark{Cursor: end.Cursor, End: end.End, Objects: p.Copied.Objects + r.objects.Swap(0), Bytes: p.Copied.Bytes + r.bytes.Swap(0)}
		})
		if err != nil || end.End {
			return err
		}
		r.moved.Store(true)
		page = <-next
	}
	return page.err
}

// copyPage returns the first failure in the listing's order, so that the same trouble gives the same message.
func (r *treeRun) copyPage(ctx context.Context, entries []entry) error {
	failures := make([]error, len(entries))
	var group errgroup.Group
	group.SetLimit(r.parallel())
	for i, e := range entries {
		if r.gate.Err() != nil {
			break
		}
		group.Go(func() error {
			r.pauseIfDue() // A slow Watch must not lengthen the turn.
			if err := r.copyEntry(ctx, e); err != nil && !errors.Is(err, context.Cause(r.gate)) {
				failures[i] = fmt.Errorf("the object %.200q cannot be copied: %w", strings.TrimPrefix(e.key, r.Source), err)
				r.close(failures[i])
			}
			return nil
		})
	}
	_ = group.Wait() // The failures are in the slice.
	return cmp.Or(cmp.Or(failures...), context.Cause(r.gate))
}
