package relay

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// gapSize bounds what s3fs fetches around one run of bytes, to fill its parts up to the least size.
const gapSize = 10 << 20

// file is what the relay knows of a file that is open, or that has requests waiting.
type file struct {
	node uint64

	// The relay's lock guards these. References are handles, and requests that are not answered yet.
	references, reads int
	last              chan struct{}
	// fetching is the file's share of the relay's, for as long as it has reads.
	fetching uint64

	// Reads see these without taking a turn.
	size atomic.Uint64
	// failure is the errno that every call gets once the engine's copy of the file is spoiled.
	failure atomic.Uintptr

	// The request whose turn it is owns these.
	handles int
	writers []uint64
	// created is true from the file's create until it is stored. s3fs stores it through creator, even if that handle only reads.
	created bool
	creator uint64
	// synced is true if an fsync has stored everything, and the file has not been opened or changed since.
	synced bool
	// next is where the last write ended, and jumps counts those that began elsewhere.
	next, jumps uint64
	// changed is true if no flush has followed the last change.
	changed bool
	// admitted is true once the size limit has let a change begin. Since the last flush, the file's
	// size has been largest at most, of which the limit has allowed grown.
	admitted bool
	largest  uint64
	grown    int64
}

func (f *file) failed() unix.Errno { return unix.Errno(f.failure.Load()) }

// hold returns a node's file with one more reference. The caller has the lock.
func (r *Relay) hold(node uint64) *file {
	f := r.files[node]
	if f == nil {
		f = &file{node: node, last: done()}
		r.files[node] = f
	}
	f.references++
	return f
}

// refer changes the number of references.
func (r *Relay) refer(f *file, change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f.references += change; f.references == 0 {
		delete(r.files, f.node)
	}
}

// inTurn answers the requests for one file in the order in which they came, and returns a channel
// that is closed once this one is answered.
func (r *Relay) inTurn(q request, handle func(*file, request) reply) <-chan struct{} {
	return r.takeTurn(q.node(), func(f *file) { r.answer(handle(f, q)) })
}

func (r *Relay) takeTurn(node uint64, act func(*file)) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.hold(node)
	earlier, over := f.last, make(chan struct{})
	f.last = over
	go func() {
		<-earlier
		act(f)
		r.refer(f, -1)
		close(over)
	}()
	return over
}

func (r *Relay) addHandle(f *file, handle uint64, writes bool) {
	r.refer(f, 1)
	if f.handles++; writes {
		f.writers = append(f.writers, handle)
	}
}

func (r *Relay) create(q request) {
	writes, done := q.opensToWrite(), r.config.Creating(q.newName())
	r.send(q, func(answer reply) {
		done()
		if answer.errno() == 0 {
			node, handle := answer.created()
			r.takeTurn(node, func(f *file) {
				f.admitted, f.created, f.creator = true, true, handle
				r.addHandle(f, handle, writes)
			})
		}
		r.answer(answer)
	})
}

func (r *Relay) open(f *file, q request) reply {
	f.synced = false
	if errno := f.failed(); errno != 0 {
		return newReply(q.unique(), errno)
	}
	if f.handles > 0 && !f.changed && !f.created {
		// s3fs trusts what it knows of a file that is open, and would miss another client's change.
		// An fsync through a handle that does not exist only makes it forget that.
		r.ask(opFsync, f.node, 0, 0)
	}
	answer := r.call(q)
	if answer.errno() != 0 {
		return answer
	}
	// s3fs has just asked the store. The kernel's idea of the size can be older.
	attributes := r.ask(opGetattr, f.node, 0, 0)
	errno := attributes.errno()
	if errno == 0 && f.handles > 0 && attributes.attributeSize() != f.size.Load() {
		// s3fs has resized its copy of the old content, and fills it up with zeros.
		errno = r.spoil(f, unix.ESTALE)
	}
	if errno != 0 {
		r.ask(opRelease, f.node, answer.openedHandle(), 0, 0)
		return newReply(q.unique(), errno)
	}
	f.size.Store(attributes.attributeSize())
	r.addHandle(f, answer.openedHandle(), q.opensToWrite())
	return answer
}

// read takes no turn, so that the kernel can read ahead.
func (r *Relay) read(q request) {
	r.mu.Lock()
	f := r.hold(q.node())
	if f.reads++; f.reads == 1 {
		f.fetching = min(f.size.Load(), r.config.Prefetch)
		r.fetching += f.fetching
	}
	r.mu.Unlock()
	finish := func(answer reply) {
		r.mu.Lock()
		if f.reads--; f.reads == 0 {
			r.fetching -= f.fetching
		}
		r.mu.Unlock()
		r.refer(f, -1)
		r.answer(answer)
		if answer.errno() == unix.ENOSPC {
			r.config.Tell(NoSpace)
		}
	}
	if f.failed() == unix.ESTALE {
		finish(newReply(q.unique(), unix.ESTALE))
		return
	}
	r.send(q, finish)
}

func (r *Relay) write(f *file, q request) {
	f.synced = false
	if q.appends() {
		q.setOffset(f.size.Load())
	}
	// A mapped file's pages can come after its close, and do not make it longer.
	if f.failed() == 0 && !q.fromCache() {
		if errno := r.mayChange(f, q.offset()+q.length()); errno != 0 {
			r.answer(newReply(q.unique(), errno))
			return
		}
	}
	if q.offset() != f.next {
		f.jumps++
	}
	errno := f.failed()
	switch {
	case errno != 0:
	case q.offset()+q.length() > r.config.MaxSize:
		errno = unix.EFBIG
	case !r.fits(f, q.length()):
		errno = unix.ENOSPC
	case r.streams(f, q):
		r.writeBehind(f, q)
		return
	default:
		answer := r.call(q)
		if errno = answer.errno(); errno == 0 {
			f.wrote(q.offset() + answer.written())
			r.answer(answer)
			return
		}
	}
	r.answer(newReply(q.unique(), r.spoil(f, errno)))
}

func (f *file) wrote(end uint64) {
	f.next, f.changed = end, true
	f.size.Store(max(f.size.Load(), end))
}

// fits must be stricter than the check that s3fs makes itself. When that one fails, s3fs starts to
// upload the file as it is written, and then drops or misplaces whatever is not written in order.
func (r *Relay) fits(f *file, more uint64) bool {
	r.mu.Lock()
	reserved := r.fetching
	r.mu.Unlock()
	return r.config.Room() >= more+reserved+min(f.size.Load(), gapSize*(f.jumps+1))
}

// spoil gives the engine's copy of a file up, so that the object stays as it was at the last flush.
// s3fs cannot be kept from uploading the copy, so it gets a mark that the store guard refuses.
func (r *Relay) spoil(f *file, errno unix.Errno) unix.Errno {
	if !f.failure.CompareAndSwap(0, uintptr(errno)) {
		return f.failed()
	}
	r.settle(f) // It will add nothing now, and may stay open for long.
	r.ask(opSetattr, f.node, setTimes, 0, 0, 0, r.config.Spoiled, uint64(time.Now().Unix()), 0, 0, 0, 0, 0)
	if trouble, known := troubles[errno]; known {
		r.config.Tell(trouble)
	}
	return errno
}

var troubles = map[unix.Errno]Trouble{unix.ENOSPC: NoSpace, unix.EFBIG: TooLarge, unix.ESTALE: ChangedElsewhere}

func (r *Relay) setattr(f *file, q request) reply {
	f.synced = false
	size, resizes := q.newSize()
	switch {
	case f.failed() != 0:
		return newReply(q.unique(), f.failed())
	case !resizes:
		return r.call(q)
	case size > r.config.MaxSize:
		r.config.Tell(TooLarge)
		return newReply(q.unique(), unix.EFBIG)
	case len(f.writers) > 0:
		return r.resize(f, q, size)
	}
	// s3fs stores a new size only at the close of a file that is open for writing.
	opened := r.open(f, newRequest(opOpen, 1<<62+r.own.Add(1), f.node, unix.O_WRONLY))
	if opened.errno() != 0 {
		return newReply(q.unique(), opened.errno())
	}
	handle := opened.openedHandle()
	answer := r.resize(f, q, size)
	if errno := r.store(f, handle); errno != 0 {
		answer = newReply(q.unique(), errno)
	}
	r.closeHandle(f, handle)
	r.ask(opRelease, f.node, handle, unix.O_WRONLY, 0)
	return answer
}

func (r *Relay) resize(f *file, q request, size uint64) reply {
	if errno := r.mayChange(f, size); errno != 0 {
		return newReply(q.unique(), errno)
	}
	// While a file is open twice, s3fs shortens it only if all changes are stored.
	if f.handles > 1 && size < f.size.Load() {
		if errno := r.store(f, f.writers[0]); errno != 0 {
			return newReply(q.unique(), errno)
		}
	}
	answer := r.call(q)
	if answer.errno() == 0 {
		f.changed = true
		f.size.Store(answer.attributeSize())
	}
	return answer
}
