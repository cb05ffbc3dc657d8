// Package shield runs a program so that SIGTERM does not reach it.
//
// At a node's shutdown systemd sends SIGTERM to every process of a container, and rclone would exit
// under its workloads' last writes. Ignoring or blocking the signal is not enough, since a Go program
// undoes both. So this program runs once more, ignores the signal, has the kernel skip every later
// change to that, and becomes the other program.
package shield

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"unsafe"

	"golang.org/x/sys/unix"
)

// name is the first argument of the run in between.
const name = "shield"

// Command is exec.Command for a program at that path.
func Command(path string, args ...string) *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: append([]string{name, path}, args...)}
}

// This is in init to stay on the main thread, which alone keeps Pdeathsig, and to skip the rest of the program's start.
func init() {
	if len(os.Args) < 2 || os.Args[0] != name {
		return
	}
	signal.Ignore(unix.SIGTERM)
	err := freezeSIGTERM()
	if err == nil {
		err = unix.Exec(os.Args[1], os.Args[1:], os.Environ())
	}
	fmt.Fprintf(os.Stderr, "cannot run %s: %v\n", os.Args[1], err)
	os.Exit(1)
}

// freezeSIGTERM makes sigaction(SIGTERM) succeed without effect, in this thread and all that it starts.
func freezeSIGTERM() error {
	const (
		load, unless, result = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
		// These are offsets in the kernel's seccomp_data.
		call, firstArgument = 0, 16
	)
	filter := [...]unix.SockFilter{
		{Code: load, K: call},
		{Code: unless, K: unix.SYS_RT_SIGACTION, Jf: 3},
		{Code: load, K: firstArgument},
		{Code: unless, K: uint32(unix.SIGTERM), Jf: 1},
		{Code: result, K: unix.SECCOMP_RET_ERRNO},
		{Code: result, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// Without the flag, older kernels slow a filtered process down against Spectre.
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW,
		uintptr(unsafe.Pointer(&program))) //nolint:gosec // The call has no wrapper.
	if errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}
