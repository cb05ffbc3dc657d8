// Package preload reads files through a mount, so that its engine puts them into its cache.
//
// Every call in it can wait for the engine, so it runs apart from the mount's loop, and only on a
// connection that has answered.
package preload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	// streams is how many small files are read at once. The engine fetches a large one on many
	// connections by itself, so that takes the place of largeWeight small ones.
	streams     = 16
	largeWeight = 4
	largeSize   = 16 << 20
	// gatedSize is the size above which a reader waits for its file. A smaller one takes a single request.
	gatedSize = 1 << 20
	// stride is the distance between two reads. Mountpoint takes them for one stream, and caches all that lies
	// between, if each is within what is left of its window. That is at least 576 KiB.
	stride = 512 << 10
	// maxFailures ends a preload whose store is out of reach.
	maxFailures = 16
	// reportInterval paces the progress, each step of which is a write to the API server.
	reportInterval = 5 * time.Second
)

// Plan says what to read.
type Plan struct {
	Patterns volume.Patterns
	// Capacity is how many bytes the cache holds.
	Capacity int64
}

type run struct {
	root   int
	log    logr.Logger
	report func(v1alpha1.PreloadStatus)
	pace   rate.Sometimes

	lock     sync.Mutex
	status   v1alpha1.PreloadStatus
	failures int
	failure  error
}

// Run preloads from the mount at dir. It reports its progress now and then, and returns the outcome,
// which means nothing if ctx has ended.
func Run(ctx context.Context, dir string, plan Plan, report func(v1alpha1.PreloadStatus), log logr.Logger) v1alpha1.PreloadStatus {
	root, err := handover.OpenPath(unix.AT_FDCWD, dir)
	if err != nil {
		return v1alpha1.PreloadStatus{Phase: v1alpha1.PreloadIncomplete, Message: "the mount cannot be opened: " + cause(err)}
	}
	defer func() { _ = unix.Close(root) }()
	r := &run{root: root, log: log, report: report, pace: rate.Sometimes{Interval: reportInterval}}
	// The first report comes after an interval too, so that no write of the status is in the way of the pod's start.
	r.pace.Do(func() {})

	var troubles []string
	files, err := list(ctx, root, plan.Patterns)
	switch {
	case errors.Is(err, errTooMany):
		troubles = append(troubles, fmt.Sprintf("%v; narrow the attribute %s", err, volume.AttributePreload))
	case err != nil:
		troubles = append(troubles, fmt.Sprintf("the files could not all be listed: %s; see the mount pod's log", cause(err)))
	case len(files) == 0:
		troubles = append(troubles, fmt.Sprintf("no file matches the attribute %s; write its patterns from the volume's root, with **/ for any depth", volume.AttributePreload))
	}
	r.status = v1alpha1.PreloadStatus{Phase: v1alpha1.PreloadLoading, TotalFiles: int64(len(files))}
	fitting := r.fit(files, plan.Capacity)
	if left := len(files) - len(fitting); left > 0 {
		troubles = append(troubles, fmt.Sprintf("the files take %s and the cache holds %s, so %d of them were left out; enlarge the cache, or narrow the attribute %s",
			volume.FormatBytes(r.status.TotalBytes), volume.FormatBytes(plan.Capacity), left, volume.AttributePreload))
	}
	r.readAll(ctx, fitting)
	if r.failure != nil {
		troubles = append(troubles, fmt.Sprintf("%d files could not be read: %s; see the mount pod's log", r.failures, cause(r.failure)))
	}
	if r.status.Phase, r.status.Message = v1alpha1.PreloadComplete, strings.Join(troubles, ". Also, "); len(troubles) > 0 {
		r.status.Phase = v1alpha1.PreloadIncomplete
	}
	return r.status
}

// fit returns the files that the cache has room for. One more would push the first ones out.
func (r *run) fit(files []file, room int64) (fitting []file) {
	for _, f := range files {
		f.size = min(max(f.size, 0), 1<<46) // No object is larger, and the sum cannot overflow.
		r.status.TotalBytes += f.size
		// The engine stores a header with each block.
		if needed := f.size + f.size/512 + maxPath; needed <= room {
			fitting, room = append(fitting, f), room-needed
		}
	}
	return fitting
}

// readAll takes the files in order, but one that a workload opens at once.
func (r *run) readAll(ctx context.Context, files []file) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	fetches := make([]func(), len(files))
	for i, f := range files {
		fetches[i] = sync.OnceFunc(func() {
			if err := unlessGone(r.read(ctx, f)); err == nil {
				r.advance(1, 0)
			} else if ctx.Err() == nil && r.fail(f, err) >= maxFailures {
				giveUp()
			}
		})
	}
	var reading sync.WaitGroup
	gate, err := newGate(r.root)
	if err == nil {
		defer gate.running.Wait()
		defer gate.lift()
		context.AfterFunc(ctx, gate.lift)
	}
	reading.Go(func() {
		for i := 0; i < len(files) && err == nil; i++ {
			if files[i].size > gatedSize {
				err = unlessGone(gate.add(files[i].path, fetches[i]))
			}
		}
		if err != nil && ctx.Err() == nil {
			r.log.Info("Readers do not wait for the preload, so parts of a file may be fetched twice", "cause", err.Error())
		}
	})
	slots := semaphore.NewWeighted(streams)
	for i, f := range files {
		weight := int64(1)
		if f.size > largeSize {
			weight = largeWeight
		}
		if slots.Acquire(ctx, weight) != nil {
			break
		}
		reading.Go(func() {
			defer slots.Release(weight)
			fetches[i]()
		})
	}
	reading.Wait()
}

// read has the engine fetch one file, in order. It takes a single byte of each stride, and the last.
func (r *run) read(ctx context.Context, f file) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// Direct reads reach the engine in order, do not queue behind a read-ahead, and leave no pages in the plugin's memory.
	fd, err := open(r.root, f.path, unix.S_IFREG, unix.O_DIRECT)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	for at := int64(0); at < f.size; at += stride {
		step := min(stride, f.size-at)
		if _, err := unix.Pread(fd, make([]byte, 1), at+step-1); err != nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		r.advance(0, step)
	}
	return nil
}

func (r *run) advance(files, bytes int64) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.status.Files += files
	r.status.Bytes += bytes
	r.pace.Do(func() { r.report(r.status) })
}

// fail returns how many files have failed.
func (r *run) fail(f file, err error) int {
	r.log.Info("Cannot preload a file", "file", f.path, "cause", err.Error())
	r.lock.Lock()
	defer r.lock.Unlock()
	r.failures++
	r.failure = err
	return r.failures
}

// cause leaves out the file's name, as workloads of several namespaces may be told.
func cause(err error) string {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno.Error()
	}
	return err.Error()
}
