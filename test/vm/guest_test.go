package vm

import (
	"encoding/base64"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// tryGuest runs a shell script as root in the guest.
func tryGuest(script string, args ...any) (string, error) {
	out, err := f.Node2.Run("sh", "-ec", fmt.Sprintf(script, args...))
	return strings.TrimSpace(out), err
}

func guest(script string, args ...any) string {
	GinkgoHelper()
	out, err := tryGuest(script, args...)
	Expect(err).NotTo(HaveOccurred())
	return out
}

// pidOf waits for a process of a pod whose command line matches the pattern.
func pidOf(pod *corev1.Pod, pattern string) (pid string) {
	GinkgoHelper()
	Eventually(func() (_ string, err error) {
		pid, err = tryGuest(`for pid in $(pgrep -f '%s'); do if grep -q %s /proc/$pid/cgroup; then echo $pid; break; fi; done`,
			pattern, strings.ReplaceAll(string(pod.UID), "-", "_"))
		return pid, err
	}).ShouldNot(BeEmpty(), "pod %s has no process like %s", pod.Name, pattern)
	return pid
}

func engineOf(workload *corev1.Pod) string {
	GinkgoHelper()
	return pidOf(f.MountPodOf(workload), "/dev/fd/3")
}

// restricted returns the options of a pod on the guest that is as OpenShift's restricted-v2 makes it.
func restricted(level string, options ...framework.PodOption) []framework.PodOption {
	return append(options, framework.OnNode(f.Node2), framework.NonRoot(), func(pod *corev1.Pod) {
		pod.Spec.SecurityContext.SELinuxOptions = &corev1.SELinuxOptions{Level: level}
	})
}

func mountSubPath(volume *framework.Volume) framework.PodOption {
	return framework.MountAt(volume, corev1.VolumeMount{MountPath: "/sub", SubPath: "sub"})
}

// makeEmptyDir makes a directory in a pod's volume, and returns its path once the plugin has recorded it.
func makeEmptyDir(pod *corev1.Pod) string {
	GinkgoHelper()
	name := "empty-" + rand.String(8)
	f.Sh(pod, "mkdir /data/"+name)
	Eventually(tryGuest).WithArguments("grep -rlF %s /var/lib/kubelet/plugins/%s/state",
		base64.StdEncoding.EncodeToString([]byte(name)), framework.DriverName).ShouldNot(BeEmpty())
	return "/data/" + name
}

func startPod(name string, volume *framework.Volume, options ...framework.PodOption) *corev1.Pod {
	GinkgoHelper()
	return f.StartPod(name, restricted("s0:c1,c2", append(options, framework.Mount(volume))...)...)
}

// expectWrites waits until a pod can write to dir, and until that file is in the bucket under the prefix.
func expectWrites(pod *corev1.Pod, dir string, volume *framework.Volume, prefix string) {
	GinkgoHelper()
	var name string
	Eventually(func() (string, error) {
		name = rand.String(8)
		return f.TrySh(pod, fmt.Sprintf("echo %s >%s/%s", pod.Name, dir, name))
	}).Should(BeEmpty())
	Eventually(f.S3.Get).WithArguments(volume.Bucket, prefix+name).Should(BeEquivalentTo(pod.Name + "\n"))
}

func expectEvent(pod *corev1.Pod, pattern string) {
	GinkgoHelper()
	Eventually(f.EventText).WithArguments(pod).Should(MatchRegexp(pattern))
}

// denials returns SELinux's records in the audit log, which outlives a reboot.
func denials() (string, error) {
	return tryGuest(`grep -hE '^type=(AVC|USER_AVC|SELINUX_ERR) ' /var/log/audit/audit.log* || [ $? = 1 ]`)
}

// expectWholeAuditLog fails if the kernel has dropped a record since the boot.
func expectWholeAuditLog() {
	GinkgoHelper()
	Expect(guest("auditctl -s")).To(ContainSubstring("\nlost 0\n"))
}

// powerOff shuts the guest down through systemd, and returns once it is off. It then boots again.
func powerOff() {
	GinkgoHelper()
	powerOffs := func() (int, error) {
		console, err := os.ReadFile(f.StatePath("log", f.Node2.Name+".log"))
		return strings.Count(string(console), "reboot: Power down"), err
	}
	expectWholeAuditLog()
	before, err := powerOffs()
	Expect(err).NotTo(HaveOccurred())
	guest("systemd-run --quiet --on-active=2 --timer-property=AccuracySec=1 systemctl poweroff")
	start := time.Now()
	// This is less than the stop timeout of any of our containers on the guest.
	Eventually(powerOffs).WithTimeout(270*time.Second).Should(BeNumerically(">", before), "the shutdown is held up")
	AddReportEntry("time", fmt.Sprintf("the shutdown took %s", time.Since(start).Round(time.Second)))
}

// waitForBoot waits until the guest runs a new node plugin, which is ready.
func waitForBoot(restartsBefore int) {
	GinkgoHelper()
	Eventually(f.Restarts).WithArguments(f.PluginOn(f.Node2)).Should(BeNumerically(">", restartsBefore))
	f.WaitRunning(f.PluginOn(f.Node2))
	f.WaitReady()
}

func pluginRestarts() int {
	GinkgoHelper()
	restarts, err := f.Restarts(f.PluginOn(f.Node2))
	Expect(err).NotTo(HaveOccurred())
	return restarts
}

// wait is a system call of the plugin that waits for an engine.
type wait struct {
	Call int
	// ForAudit is true if the question is not the call's own, but the one that audit adds to a look-up.
	ForAudit bool
}

// pluginWaits reads the kernel stacks of the plugin's threads.
func pluginWaits() (waits []wait) {
	GinkgoHelper()
	out := guest(`for stack in $(grep -lsE 'request_wait_answer|fuse_get_req' /proc/%s/task/*/stack); do
		echo $(cut -d' ' -f1 ${stack%%stack}syscall) $(cat $stack); done`, pidOf(f.PluginOn(f.Node2), "mountpoint-operator nod[e]"))
	for line := range strings.Lines(out) {
		number, stack, _ := strings.Cut(line, " ")
		// A thread that has had its answer meanwhile may have no number.
		if call, err := strconv.Atoi(number); err == nil && strings.Contains(stack, "fuse_") {
			waits = append(waits, wait{Call: call, ForAudit: strings.Contains(stack, "audit_")})
		}
	}
	return waits
}

// dumpGuest adds what the framework cannot see to a failed spec's output.
func dumpGuest() {
	if !CurrentSpecReport().Failed() {
		return
	}
	out, err := tryGuest(`set +e; tail -n 15 /var/log/pods/mountpoint*/*/*.log; grep -h ^type=AVC /var/log/audit/audit.log | tail
		for stack in $(grep -ls fuse_ /proc/*/task/*/stack); do cat ${stack%%/stack}/comm $stack; done`)
	GinkgoWriter.Println(out, err)
}
