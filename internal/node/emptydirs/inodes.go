package emptydirs

import (
	"encoding/binary"
	"errors"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
)

// fuseHandleType marks a file handle of FUSE: a node id's high and low halves, then a generation.
const fuseHandleType = 0x81

func closeFD(fd int) { _ = unix.Close(fd) }

// openRoot opens a connection through a mount of its own, in which paths begin at its root.
func openRoot(dir string) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return -1, &os.PathError{Op: "open_tree", Path: dir, Err: err}
	}
	defer closeFD(tree)
	var stat unix.Statfs_t
	if err := unix.Fstatfs(tree, &stat); err != nil {
		return -1, os.NewSyscallError("statfs", err)
	}
	if stat.Type != unix.FUSE_SUPER_MAGIC {
		return -1, &os.PathError{Op: "open", Path: dir, Err: unix.ENOTCONN}
	}
	root, err := unix.Openat(tree, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return root, os.NewSyscallError("open", err)
}

// openCached opens the directory with that node id. It fails with ESTALE if the kernel has no such
// inode in its cache, and with ENOTDIR if it is a file. Nothing is looked up in the store.
func openCached(root int, node uint64) (int, error) {
	var handle [12]byte
	binary.NativeEndian.PutUint32(handle[0:], uint32(node>>32))
	binary.NativeEndian.PutUint32(handle[4:], uint32(node)) //nolint:gosec // This is the low half.
	return unix.OpenByHandleAt(root, unix.NewFileHandle(fuseHandleType, handle[:]), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC)
}

func nodeOf(fd int) (uint64, error) {
	handle, _, err := unix.NameToHandleAt(fd, "", unix.AT_EMPTY_PATH)
	if err != nil {
		return 0, os.NewSyscallError("name_to_handle_at", err)
	}
	return uint64(binary.NativeEndian.Uint32(handle.Bytes()))<<32 | uint64(binary.NativeEndian.Uint32(handle.Bytes()[4:])), nil
}

// pathOf returns an open directory's path from the root. It reports false once the kernel has
// dropped that name, as it does after a removal and after a failed look-up.
func pathOf(fd int) (string, bool) {
	link, err := os.Readlink(handover.FDPath(fd))
	name, dropped := strings.CutSuffix(link, " (deleted)")
	return path.Join(".", name), err == nil && !dropped
}

type attributes struct {
	isDir, removed bool
	modified       time.Time
}

// attributesOf reads the kernel's cache with AT_STATX_DONT_SYNC, and asks the engine with AT_STATX_FORCE_SYNC.
func attributesOf(fd, sync int) (attributes, error) {
	var stat unix.Statx_t
	err := unix.Statx(fd, "", unix.AT_EMPTY_PATH|sync, unix.STATX_BASIC_STATS, &stat)
	return attributes{
		isDir: stat.Mode&unix.S_IFMT == unix.S_IFDIR, removed: stat.Nlink == 0,
		modified: time.Unix(stat.Mtime.Sec, int64(stat.Mtime.Nsec)),
	}, os.NewSyscallError("statx", err)
}

func setAccessTime(fd int, to time.Time) error {
	return os.Chtimes(handover.FDPath(fd), to, time.Time{})
}

// hasEntries reads no more of a directory than its first entry.
func hasEntries(dir int) bool {
	file, err := os.Open(handover.FDPath(dir))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	names, _ := file.Readdirnames(1)
	return len(names) > 0
}

func removeDir(root int, name string) error {
	parent, err := handover.OpenPath(root, path.Dir(name))
	if err != nil {
		return err
	}
	defer closeFD(parent)
	return os.NewSyscallError("rmdir", unix.Unlinkat(parent, path.Base(name), unix.AT_REMOVEDIR))
}

// answered reports whether the engine has given its last word, as it has not when it or the store fails.
func answered(err error) bool {
	var errno unix.Errno
	errors.As(err, &errno)
	switch errno { //nolint:exhaustive // Any other may pass.
	case unix.ENOENT, unix.ESTALE, unix.ENOTDIR, unix.ENOTEMPTY, unix.ELOOP, unix.EPERM, unix.EROFS, unix.EINVAL, unix.ENAMETOOLONG:
		return true
	}
	return err == nil
}
