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
	"math"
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
	// streams is how many files of a single request are read at once.
	streams = 32
	// cacheLag is how long the engine is given to write a file's last block, which it does after it has answered.
	cacheLag = 10 * time.Millisecond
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
	// Capacity is how many bytes the cache holds, or 0 if it has no size.
	Capacity int64
	// Disk is a path on the file system that a cache of no size shares with the node.
	Disk string
}

type run struct {
	plan   Plan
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
	r := &run{plan: plan, root: root, log: log, report: report, pace: rate.Sometimes{Interval: reportInterval}}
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
	fitting := r.fit(files, cmp.Or(plan.Capacity, math.MaxInt64))
	if left := len(files) - len(fitting); left > 0 {
		troubles = append(troubles, fmt.Sprintf("the files take %s and the cache holds %s, so %d of them were left out; enlarge the cache, or narrow the attribute %s",
			volume.FormatBytes(r.status.TotalBytes), volume.FormatBytes(plan.Capacity), left, volume.AttributePreload))
	}
	if err := r.readAll(ctx, fitting); errors.Is(err, errDiskFull) {
		troubles = append(troubles, fmt.Sprintf("%v, so the preload stopped after %s of %s; free that disk, give the volume an ephemeral cache, or narrow the attribute %s",
			err, volume.FormatBytes(r.status.Bytes), volume.FormatBytes(r.status.TotalBytes), volume.AttributePreload))
	}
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

// readAll takes the files in order, but one that a workload opens at once. If it gives up, it returns why.
func (r *run) readAll(ctx context.Context, files []file) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	// Each fetch returns when it has ended.
	fetches := make([]func() time.Time, len(files))
	for i, f := range files {
		fetches[i] = sync.OnceValue(func() time.Time {
			if err := unlessGone(r.read(ctx, f)); err == nil {
				r.advance(1, 0)
			} else if errors.Is(err, errDiskFull) || ctx.Err() == nil && r.fail(f, err) >= maxFailures {
				giveUp(err)
			}
			return time.Now()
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
			err = unlessGone(gate.add(files[i].path, func() { time.Sleep(cacheLag - time.Since(fetches[i]())) }))
		}
		if err != nil && ctx.Err() == nil {
			r.log.Info("Readers do not wait for the preload, so parts of a file may be fetched twice", "cause", err.Error())
		}
	})
	slots := semaphore.NewWeighted(streams)
	for i, f := range files {
		weight := f.weight()
		if slots.Acquire(ctx, weight) != nil {
			break
		}
		reading.Go(func() {
			defer slots.Release(weight)
			fetches[i]()
		})
	}
	reading.Wait()
	return context.Cause(ctx)
}

// weight is how many of the streams a file takes. The engine fetches a large one on many connections by itself.
func (f file) weight() int64 {
	switch {
	case f.size > 16<<20:
		return streams / 4
	case f.size > 1<<20:
		return streams / 16
	}
	return 1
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
		if r.plan.Capacity == 0 && nearlyFull(r.plan.Disk) {
			return errDiskFull
		}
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
