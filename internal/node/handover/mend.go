package handover

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// lost returns the nested mounts that have dropped off place, outermost first. The kernel detaches
// one when the engine no longer finds its mount point; some kernels, also when the look-up fails.
func (s *sweep) lost(ns *namespace, place *Mount) []Nested {
	remembered := s.Memory[ns.key()]
	if len(remembered) == 0 {
		return nil
	}
	present, declared := nestedIn(place), s.Declared.in(ns)
	lost := slices.DeleteFunc(slices.Clone(remembered), func(n Nested) bool {
		return n.At != place.Mountpoint || hasPath(present, n.Path) || !slices.Contains(declared, n.Path)
	})
	slices.SortStableFunc(lost, func(a, b Nested) int { return cmp.Compare(len(a.Path), len(b.Path)) })
	return lost
}

func (s *sweep) needsMending(ns *namespace, place *Mount) bool {
	return s.host.Kernel.CanReplace && !ns.starting && (place.fenced || len(s.lost(ns, place)) > 0)
}

// mend puts lost mounts back inside place, which has the current connection. That has to wait for
// the store, and the workload's writes must not get there first.
func (s *sweep) mend(ns *namespace, place *Mount) error {
	return s.at(ns, place, func(_ *thread, fd int, now *Mount) error {
		lost, fenced := s.lost(ns, now), now.fenced
		if !fenced && now.flags().writable() && slices.ContainsFunc(lost, Nested.writable) {
			if err := s.host.fence(ns, now, fd); err != nil {
				return err
			}
			fenced = true
		}
		for _, n := range lost {
			if err := s.putBack(ns, now, fd, n); err != nil {
				return fmt.Errorf("the volume mounted at %q inside it has dropped off, and cannot be put back yet: %w", n.Path, err)
			}
		}
		if !fenced {
			return nil
		}
		return s.host.unfence(ns, now, fd)
	})
}

// putBack mounts n inside the open place. The calling thread is in the container's namespace.
func (s *sweep) putBack(ns *namespace, place *Mount, fd int, n Nested) error {
	var origin int
	if err := onThread(func(*thread) (err error) {
		origin, err = s.cloneOrigin(ns, n)
		return err
	}); err != nil {
		return err
	}
	defer closeFD(origin)
	err := mountInside(fd, origin, n)
	if !errors.Is(err, unix.EROFS) {
		return err
	}
	// The mount point has gone too, and only the plugin's own mount can make it.
	if err := onThread(func(*thread) error {
		point, err := cloneIn(s.Dir, path.Join(place.Root, n.Path), OpenOrMakeDir)
		if err == nil {
			closeFD(point)
		}
		return err
	}); err != nil {
		return err
	}
	return mountInside(fd, origin, n)
}
