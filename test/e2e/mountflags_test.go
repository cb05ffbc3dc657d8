package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// nodeMount mounts a tmpfs that anyone may write on node1, and returns it as a hostPath volume.
func nodeMount(name, flags string) corev1.VolumeSource {
	GinkgoHelper()
	dir := "/run/" + f.Namespace + "-" + name
	Expect(f.Node1.Run("mount", "--mkdir", "-t", "tmpfs", "-o", flags, name, dir)).Error().NotTo(HaveOccurred())
	DeferCleanup(func() { Expect(f.Node1.Run("umount", "--lazy", dir)).Error().NotTo(HaveOccurred()) })
	return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}
}

// flagsInside returns the path and flags of each mount inside the pod's volume.
func flagsInside(pod *corev1.Pod) (string, error) {
	return f.TrySh(pod, `awk '$5 ~ "^/data/" {print $5, $6}' /proc/self/mountinfo | sort`)
}

// asRootIn runs a script among the pod's mounts, with the node's rights.
func asRootIn(pod *corev1.Pod, script string) {
	GinkgoHelper()
	container := fmt.Sprint(f.Process(pod, "workload").PID)
	Expect(exec.Command("nsenter", "--mount", "--pid", "--target", container, "/bin/sh", "-c", script).CombinedOutput()).To(BeEmpty())
}

func recordOf(pod *corev1.Pod) string {
	return f.Node1.Path(pluginDir + "/state/" + f.MountOf(pod).Name + ".json")
}

var _ = Describe("A repair adds no right", func() {
	It("to a nested mount, which comes back with all its flags", func() {
		volume := f.NewVolume()
		f.S3.Put(volume.Bucket, "file", []byte("root"))
		options := []framework.PodOption{framework.OnNode(f.Node1), framework.Mount(volume), framework.Workload("read"), framework.NonRoot()}
		for i, flags := range []string{"nodiratime", "nosuid,nodev,noexec,noatime", "strictatime,nosymfollow"} {
			source := nodeMount(fmt.Sprint("flags", i), flags)
			options = append(options,
				framework.MountSource(source, corev1.VolumeMount{MountPath: fmt.Sprint("/data/ro", i), ReadOnly: true}),
				framework.MountSource(source, corev1.VolumeMount{MountPath: fmt.Sprint("/data/rw", i)}))
		}
		pod := f.StartPod("app", options...)
		Eventually(os.ReadFile).WithArguments(recordOf(pod)).Should(ContainSubstring(`"path":"rw2"`))
		before, err := flagsInside(pod)
		Expect(before, err).To(MatchRegexp(`/data/ro0 ro,.*nodiratime`))
		// runc drops this flag from a read-only mount, and a repair lifts no restriction of the node's.
		before = strings.Replace(before, "/data/ro2 ro\n", "/data/ro2 ro,nosymfollow\n", 1)

		By("loosening the node's own mount, which running containers do not follow")
		Expect(f.Node1.Run("mount", "-o", "remount,bind,suid,dev,exec,atime,strictatime", "/run/"+f.Namespace+"-flags1")).Error().NotTo(HaveOccurred())
		crash(pod)
		Expect(f.TrySh(pod, "echo x >/data/ro0/x")).Error().To(MatchError(ContainSubstring("Read-only")))
		Expect(flagsInside(pod)).To(Equal(before))

		By("taking over the record of a release that kept no atime flags, and took read-only with nodiratime for its own doing")
		record, plugin := recordOf(pod), runningPlugin()
		plugin.Signal(syscall.SIGSTOP)
		text, err := os.ReadFile(record)
		Expect(err).NotTo(HaveOccurred())
		text = regexp.MustCompile(`("path":"ro0"[^}]*"attributes":)\d+`).ReplaceAll(text, []byte("${1}0"))
		Expect(os.WriteFile(record, regexp.MustCompile(`,"atime":"\w+"`).ReplaceAll(text, nil), 0o600)).To(Succeed())
		// Only some kernels drop it themselves once the engine is dead.
		asRootIn(pod, "umount -l /data/ro0")
		Expect(flagsInside(pod)).NotTo(ContainSubstring("/data/ro0 "))
		killEngine(f.MountPodOf(pod))
		plugin.Signal(syscall.SIGKILL)
		Eventually(generation).WithArguments(pod).Should(Equal(3))
		Expect(flagsInside(pod)).To(MatchRegexp(`/data/ro0 ro,.*nodiratime`))
	})

	It("to a volume that someone else has made read-only", func() {
		pod, _ := startReader("app")
		asRootIn(pod, "mount -o remount,bind,ro,nosuid,nodev,noatime,nodiratime none /data")
		crash(pod)
		Expect(f.Sh(pod, "grep ' /data ' /proc/self/mountinfo")).To(ContainSubstring(" ro,nosuid,nodev,noatime,nodiratime "))
	})
})
