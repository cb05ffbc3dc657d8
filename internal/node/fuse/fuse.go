// Package fuse makes, binds, probes and removes FUSE mounts on the node. It serves none.
//
// On a node with an audit rule, every path look-up but umount's asks the file system for an
// extended attribute, and so waits for the engine. Only Probe may touch a new connection's path.
// Once it has returned, the kernel no longer asks.
package fuse

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const (
	devicePath  = "/dev/fuse"
	controlPath = "/sys/fs/fuse/connections"
	mountFlags  = unix.MS_NODEV | unix.MS_NOSUID | unix.MS_NOATIME
)

// Options is what the kernel's side of a connection depends on.
type Options struct {
	ReadOnly bool
	// OpenToAll has the kernel check no owner or mode.
	OpenToAll bool
	// RequestSize lets the engine agree on requests of that many bytes, where the node allows it.
	RequestSize int64
}

// Mount mounts a new connection at dir, which it creates. It returns the descriptor for the
// engine, and the connection's device number. Access blocks until an engine serves the descriptor.
// No other mount may have the same source.
func Mount(source, dir string, options Options) (*os.File, uint64, error) {
	// Not os.OpenFile, which would hand the engine a non-blocking descriptor.
	fd, err := unix.Open(devicePath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, 0, fmt.Errorf("opening %s: %w; load the fuse kernel module on the node", devicePath, err)
	}
	file := os.NewFile(uintptr(fd), devicePath)
	device, err := mount(fd, source, dir, options)
	if err != nil {
		_ = file.Close()
		return nil, 0, err
	}
	return file, device, nil
}

func mount(fd int, source, dir string, options Options) (uint64, error) {
	if err := mountControl(); err != nil {
		return 0, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}
	data := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", fd)
	if !options.OpenToAll {
		data += ",default_permissions"
	}
	if err := withRequestSize(options.RequestSize, func() error { return unix.Mount(source, dir, "fuse", flags(options.ReadOnly), data) }); err != nil {
		return 0, &os.PathError{Op: "mount", Path: dir, Err: err}
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Source != source, m.Source == source })
	if len(mounts) == 0 {
		return 0, fmt.Errorf("finding %s in the mount table: %w", dir, cmp.Or(err, errNotMounted))
	}
	return unix.Mkdev(uint32(mounts[0].Major), uint32(mounts[0].Minor)), nil //nolint:gosec // The kernel prints both from 32 bits.
}

func flags(readOnly bool) uintptr {
	if readOnly {
		return mountFlags | unix.MS_RDONLY
	}
	return mountFlags
}

// mountControl mounts fusectl, which a container does not get with its /sys.
func mountControl() error {
	const fusectlMagic = 0x65735543
	var stat unix.Statfs_t
	if unix.Statfs(controlPath, &stat) == nil && stat.Type == fusectlMagic {
		return nil
	}
	if err := unix.Mount("fusectl", controlPath, "fusectl", mountFlags, ""); err != nil && !errors.Is(err, unix.EBUSY) {
		return &os.PathError{Op: "mount", Path: controlPath, Err: err}
	}
	return nil
}

// controlFile returns the path of one of a connection's files in fusectl.
func controlFile(device uint64, name string) (string, error) {
	return fmt.Sprintf("%s/%d/%s", controlPath, unix.Minor(device), name), mountControl()
}

// Waiting counts the requests that the engine has not answered. A deferred upload is one.
func Waiting(device uint64) (int, error) {
	path, err := controlFile(device, "waiting")
	if err != nil {
		return 0, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

var errNotMounted = errors.New("nothing is mounted there")

// Probe asks the engine a question that the kernel cannot answer from its cache and that needs no
// call to S3. It blocks while the engine is starting or frozen.
func Probe(dir string) error {
	// Both engines answer that they have no extended attributes, which the kernel remembers. So an
	// audit rule that is added later cannot make a look-up wait for an engine that has frozen since.
	_, _ = unix.Getxattr(dir, "security.capability", nil)
	for {
		var stat unix.Statfs_t
		err := unix.Statfs(dir, &stat)
		if errors.Is(err, unix.ENOENT) || (err == nil && stat.Type != unix.FUSE_SUPER_MAGIC) {
			return errNotMounted
		}
		if !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("statfs", err)
		}
	}
}

// IsDead reports whether err from Probe means that the connection has ended for good.
func IsDead(err error) bool {
	return errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED) || errors.Is(err, unix.ECONNREFUSED) ||
		errors.Is(err, errNotMounted)
}

// Bind mounts the connection at dir on target, which it creates. Probe must have answered for dir.
//
// It goes by way of a private mount, for two reasons. A remount does not propagate to the node,
// so the flags must be right before the bind that does. And were targets peers of dir, a layer
// stacked on one would show in all.
func Bind(dir, target string, readOnly bool) (err error) {
	stage := dir + ".stage"
	for _, path := range []string{stage, target} {
		if err := os.Mkdir(path, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	defer func() { err = errors.Join(err, Remove(stage)) }()
	for _, step := range []struct {
		from, to string
		flags    uintptr
	}{
		{dir, stage, unix.MS_BIND},
		{"", stage, unix.MS_PRIVATE},
		{"", stage, unix.MS_BIND | unix.MS_REMOUNT | flags(readOnly)},
		{stage, target, unix.MS_BIND},
	} {
		if err := unix.Mount(step.from, step.to, "", step.flags, ""); err != nil {
			return &os.PathError{Op: "bind", Path: step.to, Err: err}
		}
	}
	return nil
}

// Detach takes every layer off path, without waiting for an engine. A missing path is no error.
func Detach(path string) error {
	for {
		err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
			return nil
		}
		if err != nil {
			return &os.PathError{Op: "unmount", Path: path, Err: err}
		}
	}
}

// Remove is Detach that then removes the directory. It never removes a file.
func Remove(path string) error {
	if err := Detach(path); err != nil {
		return err
	}
	if err := unix.Rmdir(path); err != nil && !errors.Is(err, unix.ENOENT) {
		return &os.PathError{Op: "rmdir", Path: path, Err: err}
	}
	return nil
}

// Abort ends the connection mounted at dir wherever else it is mounted, and removes dir. Callers
// blocked on it get an error, and uploads in flight are lost.
func Abort(dir string) error {
	// Remove reports whatever is wrong with dir.
	_ = unix.Unmount(dir, unix.MNT_FORCE|unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	return Remove(dir)
}
