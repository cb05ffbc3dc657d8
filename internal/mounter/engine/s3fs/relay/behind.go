package relay

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"
)

// This file lets a program go on to its next large write while s3fs copies the last one.

// leastBehind keeps small writes, such as a log's lines and a database's pages, waiting for s3fs.
const leastBehind = 64 << 10

// streams reports whether a write only adds to a file that nothing else is using.
func (r *Relay) streams(f *file, q request) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return q.length() >= leastBehind && q.offset() == f.size.Load() && !q.fromCache() && f.handles == 1 && f.reads == 0
}

// writeBehind answers a write before the engine has it. The file's turn lasts until it has, so the next
// write and any flush come later, and they fail if this one did.
func (r *Relay) writeBehind(f *file, q request) {
	r.behind.RLock()
	defer r.behind.RUnlock()
	r.answer(writtenReply(q.unique(), q.length()))
	answer := r.call(q)
	if answer.errno() != 0 || answer.written() != q.length() {
		r.spoil(f, cmp.Or(answer.errno(), unix.EIO))
		return
	}
	f.wrote(q.offset() + q.length())
}

// afterWrites holds a request that takes no turn until the engine has every write that was answered.
// Otherwise it could show a file without them.
func (r *Relay) afterWrites(q request, pass func(request)) {
	locked := func(q request) {
		defer r.behind.Unlock()
		pass(q)
	}
	if r.behind.TryLock() {
		locked(q)
		return
	}
	go func(q request) {
		r.behind.Lock()
		locked(q)
	}(slices.Clone(q))
}

// pass sends a request that can show or move a file, and whose reply goes straight to the kernel.
func (r *Relay) pass(q request) { r.afterWrites(q, func(q request) { r.send(q, nil) }) }
