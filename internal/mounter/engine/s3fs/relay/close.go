package relay

import (
	"slices"

	"golang.org/x/sys/unix"
)

// This file decides when a file is stored: at a close, an fsync or its last release.

// flush is for a close or an fsync.
func (r *Relay) flush(f *file, q request) reply {
	writes, closes := slices.Contains(f.writers, q.handle()), q.opcode() == opFlush
	switch {
	case !writes && f.created:
		// At any handle's end s3fs forgets the file, and finds it again only in the store.
		if errno := r.store(f, f.creator); !closes || q.handle() == f.creator {
			return newReply(q.unique(), errno)
		}
		return newReply(q.unique(), 0) // A failure is for the writer's own close.
	case closes && (f.synced || !writes):
		// There is nothing to store, but s3fs would look the file up and then forget its attributes.
		return newReply(q.unique(), 0)
	case !writes && !closes && f.changed && len(f.writers) > 0:
		// s3fs would ignore an fsync through a descriptor that only reads.
		return newReply(q.unique(), r.store(f, f.writers[0]))
	case !writes:
		return r.call(q)
	}
	if errno := r.mayStore(f); errno != 0 {
		return newReply(q.unique(), errno)
	}
	defer r.settle(f)
	answer := r.call(q)
	f.created = f.created && answer.errno() != 0
	f.synced = !closes && !q.syncsOnlyData() && answer.errno() == 0
	return answer
}

// mayStore comes before each flush, whose caller hears of any failure.
func (r *Relay) mayStore(f *file) unix.Errno {
	if f.changed && !r.fits(f, 0) {
		r.spoil(f, unix.ENOSPC)
	}
	f.changed = false
	return f.failed()
}

func (r *Relay) store(f *file, handle uint64) unix.Errno {
	if errno := r.mayStore(f); errno != 0 {
		return errno
	}
	defer r.settle(f)
	errno := r.ask(opFlush, f.node, handle, 0, 0).errno()
	f.created = f.created && errno != 0
	return errno
}

func (r *Relay) release(f *file, q request) reply {
	r.closeHandle(f, q.handle())
	return r.call(q)
}

func (r *Relay) closeHandle(f *file, handle uint64) {
	if slices.Contains(f.writers, handle) {
		// A mapped file is written after its close.
		if f.changed && len(f.writers) == 1 && r.store(f, handle) != 0 {
			r.config.Tell(LateFailure)
		}
		if f.failed() != 0 {
			// The upload is refused, but s3fs then forgets the attributes of its copy.
			r.ask(opFlush, f.node, handle, 0, 0)
		}
	}
	f.writers = slices.DeleteFunc(f.writers, func(writer uint64) bool { return writer == handle })
	f.created = f.created && handle != f.creator
	if f.handles--; f.handles == 0 {
		r.settle(f)
		f.next, f.jumps = 0, 0
		f.changed, f.admitted, f.synced = false, false, false
		f.failure.Store(0)
	}
	r.refer(f, -1)
}
