package emptydirs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
)

const (
	// maxDirs is how many directories of one connection are watched.
	maxDirs = 1024
	// settle outlasts the second for which an engine repeats what it last knew of a directory.
	settle = 1500 * time.Millisecond

	// Engines number their inodes in order, but those of deleted files leave gaps. A scan ends after
	// as many missing ids in a row as its reach.
	nearReach = 128
	lastReach = 8 << 10
	farReach  = 1 << 20
)

var errTooManyDirs = fmt.Errorf("the volume has %d such directories already", maxDirs)

// directory is the root, a subPath or one that a pod has made. Holding it open also keeps the kernel,
// and so the engine, from forgetting it when memory is short.
type directory struct {
	fd, watch int
	// path is the last that the kernel gave, and dropped is true once it gives none.
	path    string
	dropped bool
	// kept is true while only the engine knows it.
	kept bool
	// written is true once a file has been written in it or beneath it.
	written bool
	// checkAt is when to ask the engine whether it is still to be kept, or zero.
	checkAt time.Time
}

func (d *directory) checkSoon() {
	if d.kept && d.checkAt.IsZero() {
		d.checkAt = time.Now().Add(settle)
	}
}

// rcloneTime is what rclone gives each directory that it has found in the store.
var rcloneTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// madeHere reports whether a directory was made through this connection, and not found in the store.
// Nothing is asked of the store.
func (t *tracker) madeHere(fd int, a attributes) bool {
	switch {
	case !a.isDir || a.removed || t.stored:
		return false
	case !a.modified.Equal(t.rootTime):
		return !a.modified.Equal(rcloneTime)
	}
	// Mountpoint gives every directory the root's times, but lets them be set only while it is not in
	// the store. If the engine has died the directory counts: making a stored one again does no harm.
	return !errors.Is(setAccessTime(fd, a.modified), unix.EPERM)
}

// adopt takes the result of an open. It watches that directory and returns its node id, or 0 for a file.
func (t *tracker) adopt(fd int, err error) (uint64, error) {
	if err != nil {
		return 0, err
	}
	node, err := nodeOf(fd)
	cached, failure := attributesOf(fd, unix.AT_STATX_DONT_SYNC)
	if err = errors.Join(err, failure); err != nil || !cached.isDir {
		closeFD(fd)
		return 0, err
	}
	t.newest = max(t.newest, node)
	if known := t.dirs[node]; known != nil && !known.dropped {
		closeFD(fd)
		return node, nil
	}
	t.drop(node)
	d := &directory{fd: fd}
	d.path, _ = pathOf(fd)
	d.kept = d.path != "." && t.madeHere(fd, cached)
	if err = t.makeRoom(); err == nil {
		d.watch, err = t.watcher.watch(t, fd)
	}
	// Unwatched, it could be removed unseen, unless its engine has died.
	if err != nil && !errors.Is(err, unix.ENOTCONN) {
		closeFD(fd)
		if !t.warned && !answered(err) {
			t.warned = true
			t.log.Error(err, "Cannot watch an empty directory, which a repair will not keep")
		}
		return node, nil
	}
	d.checkSoon() // It may have had files before the watch began.
	t.dirs[node] = d
	return node, nil
}

// makeRoom drops a directory that is in the store by now, if there are too many.
func (t *tracker) makeRoom() error {
	if len(t.dirs) < maxDirs {
		return nil
	}
	for node, d := range t.dirs {
		if _, isSubPath := t.subPaths.nodes[d.path]; (!d.kept || d.written) && d.path != "." && !isSubPath {
			t.drop(node)
			return nil
		}
	}
	return errTooManyDirs
}

func (t *tracker) drop(node uint64) {
	if d := t.dirs[node]; d != nil {
		t.watcher.unwatch(d.watch)
		closeFD(d.fd)
		delete(t.dirs, node)
	}
}

func (t *tracker) readEvents() {
	t.inboxLock.Lock()
	events := t.events
	t.events = map[event]bool{}
	t.inboxLock.Unlock()
	if len(events) == 0 {
		return
	}
	watched := map[int]*directory{}
	for _, d := range t.dirs {
		watched[d.watch] = d
	}
	var made []string
	for e := range events {
		d := watched[e.watch]
		switch {
		case d == nil:
		case e.name != "":
			made = append(made, d.path+"/"+e.name)
		case e.mask == unix.IN_CLOSE_WRITE:
			t.upFrom(d, func(d *directory) { d.written = true; d.checkSoon() })
		case e.mask == unix.IN_DELETE:
			// It was in the store. Mountpoint lets it go with its last file, and the rmdir of an
			// `rm -r` then finds nothing to remove, so from here on a removal could pass unseen.
			t.upFrom(d, func(d *directory) { d.kept = false })
		}
		if e.mask&(unix.IN_DELETE|unix.IN_MOVED_FROM) != 0 {
			t.subPaths.deleted = time.Now()
		}
	}
	for _, name := range made {
		_, _ = t.adopt(handover.OpenPath(t.root, name)) // The scan finds what this misses.
	}
}

// upFrom visits a directory and those that it is in.
func (t *tracker) upFrom(from *directory, visit func(*directory)) {
	for _, d := range t.dirs {
		if rest, found := strings.CutPrefix(from.path, d.path); d == from || found && strings.HasPrefix(rest, "/") {
			visit(d)
		}
	}
}

// scan finds the directories that were made where nothing watches, among the kernel's new inodes.
func (t *tracker) scan(reach uint64) {
	if t.stored {
		return
	}
	if t.newest > t.scanned+farReach {
		t.scanned = t.newest - farReach
	}
	for node := t.scanned + 1; node <= max(t.scanned, t.newest)+reach && t.ended.Err() == nil; node++ {
		fd, err := openCached(t.root, node)
		if err == nil || errors.Is(err, unix.ENOTDIR) || node == t.newest {
			t.scanned = node
		}
		if err != nil {
			continue
		}
		cached, err := attributesOf(fd, unix.AT_STATX_DONT_SYNC)
		if _, named := pathOf(fd); err == nil && named && t.madeHere(fd, cached) {
			_, _ = t.adopt(fd, nil)
		} else {
			closeFD(fd)
		}
	}
}

// refresh follows renames, and returns the directories that have been removed. It reads only the kernel's cache.
func (t *tracker) refresh() (removed []string) {
	for node, d := range t.dirs {
		name, named := pathOf(d.fd)
		if named {
			d.path = name
			continue
		}
		if cached, err := attributesOf(d.fd, unix.AT_STATX_DONT_SYNC); err == nil && cached.removed {
			removed = append(removed, d.path)
			t.drop(node)
		} else if d.dropped = true; d.kept {
			d.checkSoon() // Its engine may only have died.
		} else {
			t.drop(node)
		}
	}
	return removed
}

func (t *tracker) kept() (paths [][]byte) {
	for _, d := range t.dirs {
		if d.kept {
			paths = append(paths, []byte(d.path))
		}
	}
	slices.SortFunc(paths, slices.Compare)
	return paths
}

// check stops keeping the directories that have gone or reached the store, as they would only slow a repair.
func (t *tracker) check() {
	began := time.Now()
	for node, d := range t.dirs {
		if !d.kept || d.checkAt.IsZero() || d.checkAt.After(began) {
			continue
		}
		if time.Since(began) > turn {
			t.nudge()
			return
		}
		if d.dropped {
			fd, err := handover.OpenPath(t.root, d.path)
			if t.failed(err) {
				return
			}
			t.drop(node)
			_, _ = t.adopt(fd, err)
			continue
		}
		now, err := attributesOf(d.fd, unix.AT_STATX_FORCE_SYNC)
		if t.failed(err) {
			return
		}
		d.kept, d.checkAt = err == nil && t.madeHere(d.fd, now) && (!d.written || !hasEntries(d.fd)), time.Time{}
	}
}
