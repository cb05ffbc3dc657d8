package preload

import (
	"bytes"
	"encoding/binary"
	"os"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
)

const (
	// maxHeld is how many opens can wait at once. Each takes a descriptor, and may start a stream.
	maxHeld = 64
	// doors is how many events are read at once. Reading one opens its file, for which the engine may ask the store.
	doors = 16
)

// gate makes a process that opens a file wait until that file has been preloaded.
//
// Mountpoint gives each open file a stream of its own, which no longer looks into the cache once it has missed
// a block. So a reader beside the preload would fetch the rest of the file a second time.
// The kernel lets every open pass once the gate is lifted, as it is when the plugin dies.
type gate struct {
	root int
	// doors are descriptors of one fanotify group.
	doors   []*os.File
	held    *semaphore.Weighted
	running sync.WaitGroup

	lock sync.Mutex
	// waits has a function for each inode, which returns when its opens may go on.
	waits map[uint64]func()
}

// newGate fails on a kernel without fanotify's permission events.
func newGate(root int) (*gate, error) {
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK|unix.FAN_UNLIMITED_MARKS, unix.O_RDONLY|unix.O_LARGEFILE|unix.O_CLOEXEC|unix.O_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("fanotify_init", err)
	}
	defer func() { _ = unix.Close(fd) }()
	g := &gate{root: root, held: semaphore.NewWeighted(maxHeld), waits: map[uint64]func(){}}
	for range doors {
		door, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			g.lift()
			return nil, os.NewSyscallError("fcntl", err)
		}
		g.doors = append(g.doors, os.NewFile(uintptr(door), "fanotify"))
	}
	for _, door := range g.doors {
		g.running.Go(func() { g.serve(door) })
	}
	return g, nil
}

// add has later opens of a file wait for the function.
func (g *gate) add(name string, wait func()) error {
	place, err := handover.OpenPath(g.root, name)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(place) }()
	group, err := g.doors[0].SyscallConn()
	if err != nil {
		return err
	}
	g.lock.Lock()
	g.waits[inodeOf(place)] = wait
	g.lock.Unlock()
	if closed := group.Control(func(fd uintptr) {
		err = unix.FanotifyMark(int(fd), unix.FAN_MARK_ADD, unix.FAN_OPEN_PERM, unix.AT_FDCWD, handover.FDPath(place))
	}); closed != nil {
		return closed
	}
	return os.NewSyscallError("fanotify_mark", err)
}

// lift lets all opens pass from now on.
func (g *gate) lift() {
	for _, door := range g.doors {
		_ = door.Close()
	}
}

// serve lifts the gate at the first error, since the kernel refuses an open whose event cannot be read.
func (g *gate) serve(door *os.File) {
	defer g.lift()
	buffer := make([]byte, unix.FAN_EVENT_METADATA_LEN)
	for {
		var event unix.FanotifyEventMetadata
		if _, err := door.Read(buffer); err != nil || binary.Read(bytes.NewReader(buffer), binary.NativeEndian, &event) != nil || event.Fd < 0 {
			return
		}
		g.lock.Lock()
		wait := g.waits[inodeOf(int(event.Fd))]
		g.lock.Unlock()
		if wait == nil || int(event.Pid) == os.Getpid() || !g.held.TryAcquire(1) {
			g.allow(door, event.Fd)
			continue
		}
		g.running.Go(func() {
			wait()
			g.allow(door, event.Fd)
			g.held.Release(1)
		})
	}
}

// allow answers an event, which is known by the descriptor that came with it.
func (g *gate) allow(door *os.File, fd int32) {
	// Mountpoint lets nobody overwrite a file that is open. This closes it first, and keeps the number.
	_ = unix.Dup3(g.root, int(fd), unix.O_CLOEXEC)
	if binary.Write(door, binary.NativeEndian, unix.FanotifyResponse{Fd: fd, Response: unix.FAN_ALLOW}) != nil {
		g.lift()
	}
	_ = unix.Close(int(fd))
}

// inodeOf asks no engine.
func inodeOf(fd int) uint64 {
	var stat unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_INO, &stat)
	return stat.Ino
}
