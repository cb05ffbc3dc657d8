package relay

import (
	"context"
	"slices"

	"golang.org/x/sys/unix"
)

// This file holds a volume to its size. Each refusal fails a call, so no file is lost whose close has succeeded.

// ifAdmitted is for a request that makes a file. The limit can wait, and other requests must not.
func (r *Relay) ifAdmitted(q request, pass func(request)) {
	if r.config.Limit == nil {
		pass(q)
		return
	}
	go func(q request) {
		if r.config.Limit.Admit(context.Background()) {
			pass(q)
		} else {
			r.answer(newReply(q.unique(), unix.EDQUOT))
		}
	}(slices.Clone(q))
}

// mayChange comes before a change that takes a file to the given size, at least.
func (r *Relay) mayChange(f *file, size uint64) unix.Errno {
	limit := r.config.Limit
	if limit == nil {
		return 0
	}
	if f.admitted = f.admitted || limit.Admit(context.Background()); !f.admitted {
		return unix.EDQUOT // Nothing is half done, so the file stays usable.
	}
	if f.largest = max(f.largest, f.size.Load()); size > f.largest {
		more := int64(size - f.largest)
		if !limit.Grow(more) {
			return r.spoil(f, unix.EDQUOT)
		}
		f.grown, f.largest = f.grown+more, size
	}
	return 0
}

// settle follows a flush. One that has added nothing keeps the admission: a shell flushes
// between its truncation and its first write, which must not be refused on its own.
func (r *Relay) settle(f *file) {
	if f.largest = 0; f.grown > 0 {
		r.config.Limit.Grown(f.grown)
		f.grown, f.admitted = 0, false
	}
}

func (r *Relay) noteDelete() {
	if r.config.Limit != nil {
		r.config.Limit.Deleted()
	}
}
