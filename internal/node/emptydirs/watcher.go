package emptydirs

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
)

const (
	watchMask = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_CLOSE_WRITE | unix.IN_ONLYDIR
	// maxWatches leaves inotify watches for the kubelet, whose limit the plugin shares.
	maxWatches = 8192
	// batchPause lets events gather, so that a busy writer does not wake the plugin for each file.
	batchPause = 10 * time.Millisecond
)

var errTooManyWatches = fmt.Errorf("the node has %d such directories already", maxWatches)

// Watcher holds what all Keepers of a plugin share, since a user has only 128 inotify instances.
type Watcher struct {
	// inotify and mountinfo are open for as long as the process runs.
	inotify, mountinfo int

	lock   sync.Mutex
	owners map[int]*tracker

	tableLock sync.Mutex
	table     handover.Table
}

// NewWatcher starts a Watcher.
func NewWatcher() (*Watcher, error) {
	inotify, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("starting inotify: %w; raise the node's fs.inotify.max_user_instances", err)
	}
	mountinfo, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		closeFD(inotify)
		return nil, os.NewSyscallError("open", err)
	}
	w := &Watcher{inotify: inotify, mountinfo: mountinfo, owners: map[int]*tracker{}}
	go w.dispatch()
	return w, nil
}

// watch sends the events of the open directory to t. It may wait for the engine.
func (w *Watcher) watch(t *tracker, dir int) (int, error) {
	w.lock.Lock()
	full := len(w.owners) >= maxWatches
	w.lock.Unlock()
	if full {
		return 0, errTooManyWatches
	}
	watch, err := unix.InotifyAddWatch(w.inotify, handover.FDPath(dir), watchMask)
	if err != nil {
		return 0, os.NewSyscallError("inotify_add_watch", err)
	}
	w.lock.Lock()
	defer w.lock.Unlock()
	w.owners[watch] = t
	return watch, nil
}

func (w *Watcher) unwatch(watch int) {
	w.lock.Lock()
	delete(w.owners, watch)
	w.lock.Unlock()
	_, _ = unix.InotifyRmWatch(w.inotify, uint32(watch)) //nolint:gosec // It is positive, and may have ended by itself.
}

func (w *Watcher) dispatch() {
	for buffer := make([]byte, 64<<10); ; time.Sleep(batchPause) {
		n, _ := unix.Read(w.inotify, buffer) // Only a signal makes it fail.
		w.lock.Lock()
		for rest := buffer[:max(n, 0)]; len(rest) > 0; {
			var header unix.InotifyEvent
			size, _ := binary.Decode(rest, binary.NativeEndian, &header)
			name := bytes.TrimRight(rest[size:][:header.Len], "\x00")
			rest = rest[size+int(header.Len):]
			if t := w.owners[int(header.Wd)]; t != nil {
				t.notify(int(header.Wd), header.Mask, name)
			}
			if header.Mask&unix.IN_Q_OVERFLOW != 0 {
				for watch, t := range w.owners {
					t.notify(watch, unix.IN_CLOSE_WRITE, nil) // That has each directory checked.
				}
			}
		}
		w.lock.Unlock()
	}
}

// subPaths returns what the kubelet has bound of a connection. Unless fresh is set, it reads the
// mount table only after a mount or an unmount, and so can give a name from before a rename.
func (w *Watcher) subPaths(source handover.Source, fresh bool) ([]string, error) {
	w.tableLock.Lock()
	defer w.tableLock.Unlock()
	changes, err := unix.Poll([]unix.PollFd{{Fd: int32(w.mountinfo), Events: unix.POLLPRI}}, 0) //nolint:gosec // Descriptors fit.
	if fresh || w.table == nil || changes != 0 || err != nil {
		if w.table, err = handover.OwnTable(); err != nil {
			return nil, err
		}
	}
	return w.table.SubPaths(source), nil
}
