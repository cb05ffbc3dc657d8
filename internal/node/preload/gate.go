package preload

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
)

// maxHeld is how many opens can wait at once. Each takes a descriptor, and may start a stream.
const maxHeld = 64

// gate makes a process that opens a file wait until that file has been preloaded.
//
// Mountpoint gives each open file a stream of its own, which no longer looks into the cache once it has missed
// a block. So a reader beside the preload would fetch the rest of the file a second time.
// The kernel lets every open pass once the gate is lifted, as it is when the plugin dies.
type gate struct {
	root    int
	group   *os.File
	held    chan struct{}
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
	g := &gate{root: root, group: os.NewFile(uintptr(fd), "fanotify"), held: make(chan struct{}, maxHeld), waits: map[uint64]func(){}}
	g.running.Go(g.serve)
	return g, nil
}

// add has later opens of a file wait for the function.
func (g *gate) add(name string, wait func()) error {
	place, err := handover.OpenPath(g.root, name)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(place) }()
	group, err := g.group.SyscallConn()
	if err != nil {
		return err
	}
	g.lock.Lock()
	g.waits[inodeOf(place)] = wait
	g.lock.Unlock()
	if closed := group.Control(func(fd uintptr) {
		err = unix.FanotifyMark(int(fd), unix.FAN_MARK_ADD, unix.FAN_OPEN_PERM, unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", place))
	}); closed != nil {
		return closed
	}
	return os.NewSyscallError("fanotify_mark", err)
}

// lift lets all opens pass from now on.
func (g *gate) lift() { _ = g.group.Close() }

// serve lifts the gate at the first error, since the kernel refuses an open whose event cannot be read.
func (g *gate) serve() {
	defer g.lift()
	buffer := make([]byte, unix.FAN_EVENT_METADATA_LEN)
	for {
		var event unix.FanotifyEventMetadata
		if _, err := g.group.Read(buffer); err != nil || binary.Read(bytes.NewReader(buffer), binary.NativeEndian, &event) != nil || event.Fd < 0 {
			return
		}
		g.lock.Lock()
		wait := g.waits[inodeOf(int(event.Fd))]
		g.lock.Unlock()
		if wait == nil || int(event.Pid) == os.Getpid() || len(g.held) == maxHeld {
			g.allow(event.Fd)
			continue
		}
		g.held <- struct{}{}
		g.running.Go(func() {
			wait()
			g.allow(event.Fd)
			<-g.held
		})
	}
}

// allow answers an event, which is known by the descriptor that came with it.
func (g *gate) allow(fd int32) {
	// Mountpoint lets nobody overwrite a file that is open. This closes it first, and keeps the number.
	_ = unix.Dup3(g.root, int(fd), unix.O_CLOEXEC)
	if binary.Write(g.group, binary.NativeEndian, unix.FanotifyResponse{Fd: fd, Response: unix.FAN_ALLOW}) != nil {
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
