package framework

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// Process is a process of a pod's container.
type Process struct {
	// PID is the id that the test process sees.
	PID  int
	Args []string
	// Cgroups is the text of /proc/PID/cgroup, which ends each path with the container's id.
	Cgroups string
	f       *Framework
}

// Name is the base name of the process's program, such as "mount-s3".
func (p Process) Name() string { return filepath.Base(p.Args[0]) }

// Path returns the path of a file in the process's /proc folder, such as "mountinfo" or "root/tmp".
func (p Process) Path(elem ...string) string {
	return filepath.Join(append([]string{"/proc", strconv.Itoa(p.PID)}, elem...)...)
}

// Signal sends a signal. A process that gets SIGSTOP is continued at the spec's end.
func (p Process) Signal(signal syscall.Signal) {
	GinkgoHelper()
	Expect(p.TrySignal(signal)).To(Succeed())
}

// TrySignal is Signal for a process that may have ended.
func (p Process) TrySignal(signal syscall.Signal) error {
	// The handle stays with one process, so once its cgroup is checked no other can get the signal.
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return err
	}
	if cgroups, _ := os.ReadFile(p.Path("cgroup")); string(cgroups) != p.Cgroups {
		return os.ErrProcessDone
	}
	if signal == syscall.SIGSTOP {
		p.f.spec.undo = append(p.f.spec.undo, func() { _ = handle.Signal(syscall.SIGCONT) })
	}
	return handle.Signal(signal)
}

// Processes returns the live processes of a pod's containers, by PID. It needs no kubelet or API server.
func (f *Framework) Processes(pod *corev1.Pod) []Process {
	GinkgoHelper()
	Expect(pod.UID).NotTo(BeEmpty(), "pod %s has not been created", pod.Name)
	entries, err := os.ReadDir("/proc")
	Expect(err).NotTo(HaveOccurred())
	var processes []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		process := Process{PID: pid, f: f}
		cgroups, _ := os.ReadFile(process.Path("cgroup"))
		if process.Cgroups = string(cgroups); !strings.Contains(process.Cgroups, "/pod"+string(pod.UID)+"/") {
			continue
		}
		// A zombie has no arguments, and the sandbox sleeps for that many seconds.
		if args, _ := os.ReadFile(process.Path("cmdline")); len(args) > 0 && !strings.Contains(string(args), "2147483647") {
			process.Args = strings.Split(strings.TrimSuffix(string(args), "\x00"), "\x00")
			processes = append(processes, process)
		}
	}
	slices.SortFunc(processes, func(a, b Process) int { return a.PID - b.PID })
	return processes
}

// Process waits until a pod has a process of that name, such as "mountpoint-operator", and returns the first.
func (f *Framework) Process(pod *corev1.Pod, name string) Process {
	GinkgoHelper()
	return f.waitForProcess(pod, name, func(p Process) bool { return p.Name() == name })
}

// EngineProcess waits for the engine that serves in a mount pod, and returns it.
func (f *Framework) EngineProcess(mountPod *corev1.Pod) Process {
	GinkgoHelper()
	return f.waitForProcess(mountPod, "engine", Process.IsEngine)
}

// IsEngine reports whether the process serves a FUSE descriptor.
func (p Process) IsEngine() bool {
	return slices.ContainsFunc(volume.Engines(), func(e volume.EngineTraits) bool { return e.Program == p.Name() }) && !slices.Contains(p.Args, "--version")
}

func (f *Framework) waitForProcess(pod *corev1.Pod, what string, matches func(Process) bool) Process {
	GinkgoHelper()
	var found Process
	Eventually(func() error {
		processes := f.Processes(pod)
		i := slices.IndexFunc(processes, matches)
		if i < 0 {
			return fmt.Errorf("pod %s has no %s process", pod.Name, what)
		}
		found = processes[i]
		return nil
	}).Should(Succeed())
	return found
}
