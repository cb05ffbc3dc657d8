package handover

import (
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// tuck puts tree beneath old on a kernel without MOVE_MOUNT_BENEATH. Nothing can be mounted on top
// of a deleted directory, but a mount that propagates to a place in use goes beneath what is
// there. So tree is mounted on a peer of old's parent. The calling thread is in old's namespace.
func (s *sweep) tuck(t *thread, old *Mount, tree int) (err error) {
	// The parent stays shared until the end, whatever other places it has.
	s.host.tucking.Lock()
	defer s.host.tucking.Unlock()
	table, err := t.table()
	if err != nil {
		return err
	}
	parent := table.byID(old.Parent)
	if parent == nil {
		return errChanged
	}
	top, err := openOn(parent, parent.Mountpoint)
	if err != nil {
		return err
	}
	defer closeFD(top)
	dir, err := openOn(parent, path.Dir(old.Mountpoint))
	if err != nil {
		return err
	}
	defer closeFD(dir)
	if !strings.Contains(parent.Optional, "shared:") {
		if err := setPropagation(top, unix.MS_SHARED); err != nil {
			return err
		}
		// That leaves it a slave of whatever it was one of, or else private.
		defer func() { err = errors.Join(err, setPropagation(top, unix.MS_SLAVE)) }()
	}
	peer, err := unix.OpenTree(dir, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return os.NewSyscallError("open_tree", err)
	}
	defer closeFD(peer)
	if err := s.inWorkshop(peer, func() error {
		point, err := OpenPath(peer, path.Base(old.Mountpoint))
		if err != nil {
			return err
		}
		defer closeFD(point)
		return moveMount(tree, point, 0)
	}); err != nil {
		return err
	}
	if table, err = t.table(); err != nil {
		return err
	}
	if now := table.byID(old.ID); now == nil || now.below() == nil {
		return errChanged
	}
	return nil
}

// openOn opens a path that must lie on m itself.
func openOn(m *Mount, name string) (int, error) {
	fd, err := OpenPath(unix.AT_FDCWD, name)
	if err != nil {
		return -1, err
	}
	if id, err := identify(fd); err != nil || id.mountID != m.ID {
		closeFD(fd)
		return -1, errChanged
	}
	return fd, nil
}
