package handover

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// replacement builds the detached tree that takes place's place: the same directory or file of
// the new connection, with the same restrictions and nested mounts.
func (s *sweep) replacement(ns *namespace, place *Mount, isDir bool, nested []Nested) (int, error) {
	open := OpenPath
	if isDir {
		open = OpenOrMakeDir
	}
	root, err := cloneIn(s.Dir, place.Root, open)
	if err != nil {
		return -1, fmt.Errorf("finding its subPath in the new mount: %w", err)
	}
	if len(nested) > 0 {
		tree, err := s.assemble(ns, root, nested)
		closeFD(root)
		if err != nil {
			return -1, err
		}
		root = tree
	}
	if err := restrict(root, place.flags()); err != nil {
		closeFD(root)
		return -1, err
	}
	return root, nil
}

// assemble mounts nested inside root and returns a clone of the whole, which the container gets in one step.
func (s *sweep) assemble(ns *namespace, root int, nested []Nested) (tree int, err error) {
	origins := make([]int, len(nested))
	for i, n := range nested {
		if origins[i], err = s.cloneOrigin(ns, n); err != nil {
			return -1, fmt.Errorf("the volume mounted at %q inside it cannot be put back, and its writes would go to the bucket: %w", n.Path, err)
		}
		defer closeFD(origins[i])
	}
	err = s.inWorkshop(root, func() error {
		for i, n := range nested {
			if err := mountInside(root, origins[i], n); err != nil {
				return fmt.Errorf("putting back the volume mounted at %q inside it: %w", n.Path, err)
			}
		}
		tree, err = clone(root, unix.AT_RECURSIVE)
		return err
	})
	return tree, err
}

// inWorkshop runs work in a mount namespace of its own, in which the detached mount is attached.
func (s *sweep) inWorkshop(mount int, work func() error) error {
	return onThread(func(*thread) error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return os.NewSyscallError("mount", err)
		}
		if err := unix.MoveMount(mount, "", unix.AT_FDCWD, path.Dir(s.Dir), unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return os.NewSyscallError("move_mount", err)
		}
		return work()
	})
}

func mountInside(root, origin int, n Nested) error {
	id, err := identify(origin)
	if err != nil {
		return err
	}
	open := OpenPath
	if id.isDir {
		open = OpenOrMakeDir
	}
	point, err := open(root, n.Path)
	if err != nil {
		return err
	}
	defer closeFD(point)
	if err := restrict(origin, n.Flags); err != nil {
		return err
	}
	return moveMount(origin, point, 0)
}

// cloneOrigin clones, from the node, what n shows.
func (s *sweep) cloneOrigin(ns *namespace, n Nested) (tree int, err error) {
	if source, ours := ParseSource(n.Source); ours && n.FSType == "fuse" {
		// Another of our volumes may have been handed over since.
		if dir, served := s.DirOf(source.Family); served {
			return cloneIn(dir, n.Root, OpenOrMakeDir)
		}
	}
	if tree, err = cloneFromTable(s.snapshot.own, ns, n); err == nil || s.snapshot.init == nil {
		return tree, err
	}
	// A hostPath volume lies outside the kubelet's directory.
	err = onThread(func(t *thread) error {
		if err := t.enter(s.host.proc, s.snapshot.init.namespaceRef); err != nil {
			return err
		}
		tree, err = cloneFromTable(s.snapshot.init.table, ns, n)
		return err
	})
	return tree, err
}

func cloneFromTable(table Table, ns *namespace, n Nested) (int, error) {
	for _, m := range originsOf(table, ns, n) {
		rest, _ := relative(m.Root, n.Root)
		fd, err := OpenPath(unix.AT_FDCWD, path.Join(m.Mountpoint, rest))
		if err != nil {
			continue
		}
		id, err := identify(fd)
		if err != nil || id.mountID != m.ID {
			closeFD(fd)
			continue
		}
		tree, err := clone(fd, 0)
		closeFD(fd)
		if err != nil {
			return -1, err
		}
		if err := restrict(tree, n.on(m)); err != nil {
			closeFD(tree)
			return -1, err
		}
		return tree, nil
	}
	return -1, errors.New("it is not on the node")
}

// originsOf returns the mounts through which n's files can be reached, the closest first. Another
// pod's volume is never one, even if it has taken over the device number.
func originsOf(table Table, ns *namespace, n Nested) []*Mount {
	var origins []*Mount
	for _, m := range table {
		_, holds := relative(m.Root, n.Root)
		foreign := isKubeletMount(m) && !strings.Contains(m.Mountpoint, "/"+string(ns.pod)+"/")
		if holds && !foreign && m.Device() == n.Device && m.FSType == n.FSType && m.Source == n.Source {
			origins = append(origins, m)
		}
	}
	slices.SortStableFunc(origins, func(a, b *Mount) int { return cmp.Compare(len(b.Root), len(a.Root)) })
	return origins
}
