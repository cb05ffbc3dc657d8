package handover

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func closeFD(fd int) { _ = unix.Close(fd) }

// FDPath names what a descriptor stands for, for calls that take only a path.
func FDPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// OpenPath opens a path, which is absolute or lies beneath dir, without following any symlink.
func OpenPath(dir int, name string) (int, error) {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if !path.IsAbs(name) {
		how.Resolve |= unix.RESOLVE_BENEATH
	}
	for {
		fd, err := unix.Openat2(dir, name, how)
		if err == nil {
			return fd, nil
		}
		if !errors.Is(err, unix.EINTR) {
			return -1, &os.PathError{Op: "open", Path: name, Err: err}
		}
	}
}

// OpenOrMakeDir is OpenPath that makes missing directories. An empty directory exists only in the
// engine that made it.
func OpenOrMakeDir(dir int, name string) (int, error) {
	fd, err := OpenPath(dir, name)
	if !errors.Is(err, unix.ENOENT) || name == "." {
		return fd, err
	}
	return MakeDir(dir, name)
}

// MakeDir makes a directory and its parents, and opens it. Unlike an open, a mkdir never trusts the
// kernel's cache.
func MakeDir(dir int, name string) (int, error) {
	parent, err := OpenOrMakeDir(dir, path.Dir(name))
	if err != nil {
		return -1, err
	}
	defer closeFD(parent)
	refused := unix.Mkdirat(parent, path.Base(name), 0o777)
	if refused != nil && !errors.Is(refused, unix.EEXIST) {
		return -1, &os.PathError{Op: "mkdir", Path: name, Err: refused}
	}
	fd, err := OpenPath(parent, path.Base(name))
	if err != nil || refused != nil {
		return fd, err
	}
	if err := inheritAccess(parent, fd); err != nil {
		closeFD(fd)
		return -1, &os.PathError{Op: "set the owner and mode of", Path: name, Err: err}
	}
	return fd, nil
}

// inheritAccess gives a new directory its parent's owner and mode. Under an engine that stores them,
// it would be root's alone. The other engines have given it the same already, and are asked nothing.
func inheritAccess(parent, fd int) error {
	const cached, wanted = unix.AT_EMPTY_PATH | unix.AT_STATX_DONT_SYNC, unix.STATX_MODE | unix.STATX_UID | unix.STATX_GID
	var want, got unix.Statx_t
	if err := errors.Join(unix.Statx(parent, "", cached, wanted, &want), unix.Statx(fd, "", cached, wanted, &got)); err != nil {
		return err
	}
	// A root has no rights in the kernel's cache until its engine has been asked for them.
	if want.Mode&0o777 == 0 || want.Mode == got.Mode && want.Uid == got.Uid && want.Gid == got.Gid {
		return nil
	}
	opened, err := unix.Openat(fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeFD(opened)
	return errors.Join(unix.Fchown(opened, int(want.Uid), int(want.Gid)), unix.Fchmod(opened, uint32(want.Mode)&^unix.S_IFMT))
}

// identity is what the kernel knows of an open path without asking its file system.
type identity struct {
	mountID int
	isDir   bool
}

func identify(fd int) (identity, error) {
	var stat unix.Statx_t
	if err := unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_MNT_ID, &stat); err != nil {
		return identity{}, os.NewSyscallError("statx", err)
	}
	return identity{mountID: int(stat.Mnt_id), isDir: stat.Mode&unix.S_IFMT == unix.S_IFDIR}, nil //nolint:gosec // Mount ids are ints.
}

// clone makes a detached, private bind mount of the open path, and returns its descriptor. Were
// it a peer of its origin, a mount or unmount on one target would reach all the others.
func clone(fd int, flags uint) (int, error) {
	tree, err := unix.OpenTree(fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|flags)
	if err != nil {
		return -1, os.NewSyscallError("open_tree", err)
	}
	if err := makePrivate(tree); err != nil {
		closeFD(tree)
		return -1, err
	}
	return tree, nil
}

// cloneIn clones root, as a mount table gives it, out of the file system mounted at dir.
func cloneIn(dir, root string, open func(dir int, name string) (int, error)) (int, error) {
	top, err := OpenPath(unix.AT_FDCWD, dir)
	if err != nil {
		return -1, err
	}
	defer closeFD(top)
	fd, err := open(top, path.Join(".", strings.TrimPrefix(root, "/")))
	if err != nil {
		return -1, err
	}
	defer closeFD(fd)
	return clone(fd, 0)
}

func makePrivate(mount int) error { return setPropagation(mount, unix.MS_PRIVATE) }

func setPropagation(mount int, kind uint64) error {
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Propagation: kind}))
}

func moveMount(mount, onto, flags int) error {
	return os.NewSyscallError("move_mount", unix.MoveMount(mount, "", onto, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH|flags))
}

// detach unmounts by descriptor, so that a container cannot redirect it.
func (t *thread) detach(mount int) error {
	if err := unix.Fchdir(t.proc); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	return os.NewSyscallError("umount", unix.Unmount(fmt.Sprintf("thread-self/fd/%d", mount), unix.MNT_DETACH))
}
