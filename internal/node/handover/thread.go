package handover

import (
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// thread is an OS thread that may enter other mount namespaces, and is thrown away afterwards.
type thread struct {
	// proc is our own /proc, which no path leads to from inside a container.
	proc int
}

// onThread runs work on a thread that nothing else will ever run on.
func onThread(work func(*thread) error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // Not undone, so the thread ends with this goroutine.
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end, and /proc/self shows its namespace. Holding it here
			// makes the next try take another.
			done <- onThread(work)
			runtime.UnlockOSThread()
			return
		}
		done <- runOnThread(work)
	}()
	return <-done
}

func runOnThread(work func(*thread) error) error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	proc, err := OpenPath(unix.AT_FDCWD, "/proc")
	if err != nil {
		return err
	}
	defer closeFD(proc)
	return work(&thread{proc: proc})
}

// errForeign means that a container owns a mount namespace, through a user namespace. It could lift
// the restrictions of a mount that we put there, or pass off a mount of its own as one of ours.
var errForeign = errors.New("its mounts belong to a user namespace")

// enter joins the mount namespace ns. It fails with errChanged if its process has gone or left it.
func (t *thread) enter(hostProc int, ns namespaceRef) error {
	fd, err := unix.Openat(hostProc, ns.pid+"/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return errChanged
	} else if err != nil {
		return os.NewSyscallError("open", err)
	}
	defer closeFD(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return os.NewSyscallError("fstat", err)
	}
	if stat.Ino != ns.inode {
		return errChanged
	}
	if err := t.checkOwner(fd); err != nil {
		return err
	}
	return os.NewSyscallError("setns", unix.Setns(fd, unix.CLONE_NEWNS))
}

// checkOwner fails with errForeign unless the open namespace belongs to our own user namespace.
func (t *thread) checkOwner(ns int) error {
	var theirs, ours unix.Stat_t
	if err := unix.Fstatat(t.proc, "self/ns/user", &ours, 0); errors.Is(err, unix.ENOENT) {
		return nil // The kernel has no user namespaces.
	} else if err != nil {
		return os.NewSyscallError("stat", err)
	}
	owner, err := unix.IoctlRetInt(ns, unix.NS_GET_USERNS)
	if err != nil {
		return os.NewSyscallError("ioctl", err)
	}
	defer closeFD(owner)
	if err := unix.Fstat(owner, &theirs); err != nil {
		return os.NewSyscallError("fstat", err)
	}
	if theirs.Ino != ours.Ino {
		return errForeign
	}
	return nil
}

// mountinfo returns the text of the thread's mount table.
func (t *thread) mountinfo() ([]byte, error) {
	return readFileAt(t.proc, "thread-self/mountinfo")
}

func (t *thread) table() (Table, error) {
	text, err := t.mountinfo()
	if err != nil {
		return nil, err
	}
	return ParseTable(bytes.NewReader(text))
}

func openAt(dir int, name string) (*os.File, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

func readFileAt(dir int, name string) ([]byte, error) {
	file, err := openAt(dir, name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(file)
}

func readDirAt(dir int, name string) ([]string, error) {
	file, err := openAt(dir, name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return file.Readdirnames(-1)
}
