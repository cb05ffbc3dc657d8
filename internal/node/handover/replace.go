package handover

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// replace puts the current connection where place is.
func (s *sweep) replace(ns *namespace, place *Mount) error {
	if !s.host.Kernel.CanReplace {
		return errors.New("the node's kernel is older than Linux 5.12, and cannot replace a mount")
	}
	if ns != nil && ns.starting {
		return errors.New("the container is still starting")
	}
	var id identity
	err := s.at(ns, place, func(_ *thread, fd int, _ *Mount) (err error) {
		if ns != nil {
			// Whatever becomes of this place, what is mounted on the node's must not reach it.
			if err := makePrivate(fd); err != nil {
				return err
			}
		}
		id, err = identify(fd)
		return err
	})
	if err != nil {
		return err
	}
	var nested []Nested
	if ns != nil {
		if nested, err = s.Memory.toRestore(ns, place, s.Declared); err != nil {
			return err
		}
	}
	tree, err := s.replacement(ns, place, id.isDir, nested)
	if err != nil {
		return err
	}
	swap := func() error { return s.putInPlace(ns, place, tree, nested) }
	if s.staged != nil {
		s.staged.add(tree, swap)
		return nil
	}
	defer closeFD(tree)
	return swap()
}

func (s *sweep) putInPlace(ns *namespace, place *Mount, tree int, nested []Nested) error {
	return s.at(ns, place, func(t *thread, fd int, now *Mount) error {
		if ns != nil && slices.ContainsFunc(nestedIn(now), func(n Nested) bool { return !hasPath(nested, n.Path) }) {
			return errChanged
		}
		return s.swap(t, fd, now, tree, len(nested) > 0)
	})
}

// at runs work in place's namespace, with a descriptor that is proved to be place.
func (s *sweep) at(ns *namespace, place *Mount, work func(t *thread, fd int, now *Mount) error) error {
	return onThread(func(t *thread) error {
		if ns != nil {
			if err := t.enter(s.host.proc, ns.namespaceRef); err != nil {
				return err
			}
		}
		return t.at(place, func(fd int, now *Mount) error {
			if ns != nil {
				s.host.markFences(ns, Table{now})
			}
			return work(t, fd, now)
		})
	})
}

func (t *thread) at(place *Mount, work func(fd int, now *Mount) error) error {
	fd, err := OpenPath(unix.AT_FDCWD, place.Mountpoint)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	id, err := identify(fd)
	if err != nil {
		return err
	}
	// The descriptor pins the mount, so from here on its id cannot pass to another.
	table, err := t.table()
	if err != nil {
		return err
	}
	now := table.byID(id.mountID)
	if now == nil || now.ID != place.ID || now.Source != place.Source || now.Mountpoint != place.Mountpoint ||
		now.Root != place.Root || now.Options != place.Options {
		return errChanged
	}
	return work(fd, now)
}

// swap makes tree the top of old's stack. At no moment does the bare directory show.
func (s *sweep) swap(t *thread, fd int, old *Mount, tree int, hasNested bool) error {
	source, _ := old.Connection()
	live := slices.Contains(s.Live, source)
	switch {
	case old.deleted && !s.host.Kernel.CanMoveBeneath && old.below() == nil:
		if err := s.tuck(t, old, tree); err != nil {
			return err
		}
		return t.detach(fd)
	case live && !old.deleted && (hasNested || !s.host.Kernel.CanMoveBeneath):
		// Detaching a mount takes its nested mounts off, and a process whose working directory
		// is in it would then write past them.
		return moveMount(tree, fd, 0)
	case s.host.Kernel.CanMoveBeneath:
		if err := moveMount(tree, fd, moveMountBeneath); err != nil {
			return err
		}
		return t.detach(fd)
	default:
		return s.stackOnLowest(t, fd, old, tree)
	}
}

// stackOnLowest takes off all dead layers but the lowest, so that they never pile up, and mounts tree on that.
func (s *sweep) stackOnLowest(t *thread, fd int, top *Mount, tree int) error {
	below := top.below()
	if below == nil {
		return moveMount(tree, fd, 0)
	}
	if source, ours := below.Connection(); !ours || !s.Current.Replaces(source) {
		return moveMount(tree, fd, 0)
	}
	if err := t.detach(fd); err != nil {
		return err
	}
	return t.at(below, func(fd int, now *Mount) error { return s.stackOnLowest(t, fd, now, tree) })
}
