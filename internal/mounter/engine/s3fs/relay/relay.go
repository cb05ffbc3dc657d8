// Package relay passes FUSE messages between the kernel and s3fs, and corrects the few that s3fs would get wrong.
//
// It is no file system: it knows no paths and holds no data. It exists because on its own, s3fs 1.95
//
//   - empties an object as soon as a program opens it to overwrite it,
//   - reports success for a truncation that it drops,
//   - can store a corrupt file when its temporary directory is full, or when another client has changed an open file,
//   - takes a new file for missing once a reader has closed it before its writer,
//   - appends at a stale end of the file, over another client's lines,
//   - and denies access that comes from a supplementary group, such as fsGroup.
package relay

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/sizelimit"
)

// Trouble is something that the workload's owner should hear of.
type Trouble int

// The kinds of trouble.
const (
	// NoSpace is a file that the temporary directory has no room for.
	NoSpace Trouble = iota
	// TooLarge is a file that would have more parts than an object can.
	TooLarge
	// ChangedElsewhere is a file that another client has changed while it was open here.
	ChangedElsewhere
	// HardLink is a call to link.
	HardLink
	// LateFailure is an upload that has failed after the file's last close.
	LateFailure
	// IOError is any call that the engine has answered with EIO.
	IOError
)

// Config describes the engine behind a relay.
type Config struct {
	// GID is the group of new files, or nil for their maker's.
	GID *int64
	// MaxSize is that of a file. Prefetch is how much of one the engine fetches for a read.
	MaxSize, Prefetch uint64
	// Room returns how many more bytes the temporary directory may take.
	Room func() uint64
	// Spoiled is the access time, in seconds, that marks a file whose uploads the store guard must refuse.
	Spoiled uint64
	// Limit is nil without enforceSize.
	Limit *sizelimit.Limit
	// LookingUp is called with a name before the engine is asked for it.
	LookingUp func(name string)
	// Creating is called with the name of a new file, and its result once the engine has answered.
	Creating func(name string) (done func())
	// Ready is called once the engine has answered the kernel's greeting.
	Ready func()
	Tell  func(Trouble)
}

// Relay is a running relay.
type Relay struct {
	config         Config
	kernel, engine port
	closed         chan struct{}
	// Close ends the FUSE connection, unless another process holds its descriptor.
	Close   func()
	buffers sync.Pool
	// own counts the relay's own requests.
	own atomic.Uint64
	// behind is held for reading while the engine lacks a write that the kernel has the answer to.
	behind sync.RWMutex

	mu sync.Mutex
	// awaited has the requests whose replies do not go straight to the kernel.
	awaited map[uint64]func(reply)
	files   map[uint64]*file
	// fetching is how much of the temporary directory the engine may have reserved for reads.
	fetching uint64
	// released is closed once every release so far has been answered.
	released chan struct{}
}

// Start relays for a copy of the FUSE descriptor, and returns the engine's end.
func Start(config Config, fuse *os.File) (*Relay, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	kernel, err := unix.FcntlInt(fuse.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil, errors.Join(err, unix.Close(pair[0]), unix.Close(pair[1]))
	}
	err = errors.Join(unix.SetNonblock(kernel, true), unix.SetNonblock(pair[0], true))
	for _, socket := range pair {
		err = errors.Join(err, unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUF, 4*maxMessage))
	}
	r := &Relay{
		config: config, kernel: newPort(kernel, "fuse"), engine: newPort(pair[0], "engine"), closed: make(chan struct{}),
		awaited: map[uint64]func(reply){}, files: map[uint64]*file{}, released: done(),
	}
	r.buffers.New = func() any { return new([maxMessage]byte) }
	r.Close = sync.OnceFunc(func() {
		close(r.closed)
		_, _ = r.kernel.Close(), r.engine.Close()
	})
	if err != nil {
		r.Close()
		return nil, nil, errors.Join(err, unix.Close(pair[1]))
	}
	go r.readRequests()
	go r.readReplies()
	return r, os.NewFile(uintptr(pair[1]), "relay"), nil
}

func done() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}

// readRequests ends with the connection, as after an unmount. The engine then exits by itself.
func (r *Relay) readRequests() {
	defer r.Close()
	buffer, _ := r.buffers.Get().(*[maxMessage]byte)
	for {
		n, err := r.kernel.read(buffer[:])
		if err != nil {
			return
		}
		if request := request(buffer[:n]); request.opcode() != opWrite {
			r.dispatch(request)
			continue
		}
		// A write keeps its buffer until its turn comes.
		held := buffer
		buffer, _ = r.buffers.Get().(*[maxMessage]byte)
		request(held[:n]).setUID(0)
		r.takeTurn(request(held[:n]).node(), func(f *file) {
			defer r.buffers.Put(held)
			r.write(f, held[:n])
		})
	}
}

func (r *Relay) readReplies() {
	defer r.Close()
	for buffer := make([]byte, maxMessage); ; {
		n, err := r.engine.read(buffer)
		if err != nil {
			return
		}
		answer := reply(buffer[:n])
		if answer.errno() == unix.EOPNOTSUPP {
			// This is how a look-up that the store has not answered gets through s3fs.
			answer.setErrno(unix.EIO)
		}
		if answer.errno() == unix.EIO {
			r.config.Tell(IOError)
		}
		r.mu.Lock()
		take, awaited := r.awaited[answer.unique()]
		delete(r.awaited, answer.unique())
		r.mu.Unlock()
		if !awaited {
			take = r.answer
		}
		take(answer)
	}
}

// dispatch does not wait for the engine's answer. The request's bytes are reused when it returns.
func (r *Relay) dispatch(q request) {
	r.setIdentity(q)
	switch q.opcode() {
	case opInit:
		// The kernel then truncates in a request of its own, which s3fs stores only with the new content.
		q.clearInitFlag(initAtomicTruncate)
		r.send(q, func(answer reply) {
			r.answer(answer)
			r.config.Ready()
		})
	case opLookup:
		r.config.LookingUp(q.name())
		r.pass(q)
	case opLink:
		r.config.Tell(HardLink)
		r.answer(newReply(q.unique(), unix.EOPNOTSUPP))
	case opUnlink, opRmdir, opRename:
		r.noteDelete()
		r.afterReleases(q)
	case opCreate:
		r.ifAdmitted(q, r.create)
	case opSymlink, opMknod:
		r.ifAdmitted(q, func(q request) { r.send(q, nil) })
	case opRead:
		r.afterWrites(q, r.read)
	case opOpen:
		r.inTurn(slices.Clone(q), r.open)
	case opSetattr:
		r.inTurn(slices.Clone(q), r.setattr)
	case opFlush, opFsync:
		r.inTurn(slices.Clone(q), r.flush)
	case opRelease:
		r.noteRelease(r.inTurn(slices.Clone(q), r.release))
	case opGetattr:
		r.pass(q)
	default:
		r.send(q, nil)
	}
}

// setIdentity spares s3fs its own check of access, which knows no supplementary groups. The kernel
// has made the real one. Only what makes an entry keeps its user, who becomes the owner.
func (r *Relay) setIdentity(q request) {
	switch q.opcode() {
	case opCreate, opMkdir, opMknod, opSymlink:
		if r.config.GID != nil {
			q.setGID(uint32(*r.config.GID))
		}
	default:
		q.setUID(0)
	}
}

// noteRelease and afterReleases keep a removal from overtaking a close, which the kernel does not
// wait for. libfuse would take the file for open, and copy it to a hidden name.
func (r *Relay) noteRelease(answered <-chan struct{}) {
	earlier, all := r.released, make(chan struct{})
	r.released = all
	go func() {
		<-earlier
		<-answered
		close(all)
	}()
}

func (r *Relay) afterReleases(q request) {
	q, released := slices.Clone(q), r.released
	go func() {
		<-released
		r.pass(q)
	}()
}

// send passes a request to the engine. If take is set, it gets the reply, and must not wait.
func (r *Relay) send(q request, take func(reply)) {
	if take != nil {
		r.mu.Lock()
		r.awaited[q.unique()] = take
		r.mu.Unlock()
	}
	if err := r.engine.write(q); err != nil {
		r.Close()
	}
}

// call waits for the engine's reply.
func (r *Relay) call(q request) reply {
	replies := make(chan reply, 1)
	r.send(q, func(answer reply) { replies <- slices.Clone(answer) })
	select {
	case answer := <-replies:
		return answer
	case <-r.closed:
		return newReply(q.unique(), unix.ENOTCONN)
	}
}

// ask is call for a request of the relay's own. The kernel never counts as high.
func (r *Relay) ask(op opcode, node uint64, arguments ...uint64) reply {
	return r.call(newRequest(op, 1<<62+r.own.Add(1), node, arguments...))
}

// answer fails only for a request that the kernel has given up.
func (r *Relay) answer(answer reply) { _ = r.kernel.write(answer) }
