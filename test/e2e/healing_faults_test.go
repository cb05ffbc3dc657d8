package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// The ways in which a mount dies. Each takes the mount pod.

func killEngine(mountPod *corev1.Pod) { f.EngineProcess(mountPod).Signal(syscall.SIGKILL) }

func killMounter(mountPod *corev1.Pod) { f.Process(mountPod, names.Binary).Signal(syscall.SIGKILL) }

func forceDelete(mountPod *corev1.Pod) {
	Expect(f.Client.Delete(context.Background(), mountPod, client.GracePeriodSeconds(0))).To(Succeed())
}

// limitMountPods gives mount pods the limits that starve and overflowDisk go past.
func limitMountPods(spec *v1alpha1.MountpointClusterSpec) {
	spec.MountPods.Resources = &corev1.ResourceRequirements{Limits: corev1.ResourceList{
		corev1.ResourceMemory: resource.MustParse("256Mi"), corev1.ResourceEphemeralStorage: resource.MustParse("32Mi"),
	}}
}

func starveEngine(mountPod *corev1.Pod) { starve(mountPod, f.EngineProcess(mountPod)) }

func starveContainer(mountPod *corev1.Pod) { starve(mountPod, f.Process(mountPod, names.Binary)) }

// starve uses up the container's memory until the kernel kills victim, which it is told to prefer.
func starve(mountPod *corev1.Pod, victim framework.Process) {
	GinkgoHelper()
	for _, process := range f.Processes(mountPod) {
		score := "0"
		if process.PID == victim.PID {
			score = "1000"
		}
		Expect(os.WriteFile(process.Path("oom_score_adj"), []byte(score), 0)).To(Succeed())
	}
	cgroup := ""
	for line := range strings.Lines(victim.Cgroups) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if fields[1] == "memory" || fields[1] == "" && cgroup == "" {
			cgroup = filepath.Join("/sys/fs/cgroup", fields[1], fields[2])
		}
	}
	ballast, err := os.CreateTemp("/dev/shm", "ballast")
	Expect(err).NotTo(HaveOccurred())
	defer func() { Expect(ballast.Close()).To(Succeed()) }()
	Expect(os.Remove(ballast.Name())).To(Succeed())
	hog := exec.Command("sh", "-c", `echo $$ >"$1/cgroup.procs" &&
		for _ in $(seq 400); do grep -qs '^VmRSS' "/proc/$2/status" && head -c 1M /dev/zero || break; done`, "-", cgroup, strconv.Itoa(victim.PID))
	hog.Stdout, hog.Stderr = ballast, GinkgoWriter
	_ = hog.Run() // On cgroup v2 it dies with the container.
}

// overflowDisk puts more on the pod's disk than its limit, and waits until the kubelet evicts the pod for it.
func overflowDisk(mountPod *corev1.Pod) {
	GinkgoHelper()
	mounter := f.Process(mountPod, names.Binary)
	Expect(os.WriteFile(mounter.Path("root", names.ScratchDir, "ballast"), make([]byte, 48<<20), 0o600)).To(Succeed())
	Eventually(f.Processes).WithArguments(mountPod).Should(BeEmpty())
}

// withPluginDown strikes while the node plugin cannot act, and then has a new plugin start.
func withPluginDown(strike func(*corev1.Pod)) func(*corev1.Pod) {
	return func(mountPod *corev1.Pod) {
		plugin := runningPlugin()
		plugin.Signal(syscall.SIGSTOP)
		defer func() { _ = plugin.TrySignal(syscall.SIGKILL) }() // Its liveness probe may have ended it already.
		strike(mountPod)
	}
}

func runningPlugin() framework.Process {
	GinkgoHelper()
	pod := f.PluginOn(f.Node1)
	f.WaitRunning(pod)
	return f.Process(pod, names.Binary)
}
