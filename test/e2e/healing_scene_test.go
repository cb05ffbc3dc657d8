package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// scene is one mount, used in every way that a repair must preserve, by unprivileged pods.
type scene struct {
	volume, inner *framework.Volume
	// app has a container for each way; reader has the claim read-only.
	app, reader *corev1.Pod
	round       int
}

func newScene(options ...framework.VolumeOption) *scene {
	GinkgoHelper()
	s := &scene{volume: f.NewVolume(options...), inner: f.NewVolume()}
	f.S3.Put(s.volume.Bucket, "file", []byte("root"))
	f.S3.Put(s.volume.Bucket, "sub/file", []byte("sub"))
	f.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "conf"}, Data: map[string]string{"key": "conf"}})

	at := func(path string) corev1.VolumeMount { return corev1.VolumeMount{MountPath: path} }
	data := func(mount corev1.VolumeMount) framework.PodOption {
		mount.MountPath = "/data"
		return framework.MountAt(s.volume, mount)
	}
	conf := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "conf"}}
	s.app = f.CreatePod("app", framework.OnNode(f.Node1),
		framework.Mount(s.volume),
		framework.Container("sub"), data(corev1.VolumeMount{SubPath: "sub"}),
		framework.MountAt(s.volume, corev1.VolumeMount{MountPath: "/empty", SubPath: "empty/dir"}),
		framework.MountAt(s.volume, corev1.VolumeMount{MountPath: "/one-file", SubPath: "sub/file"}),
		framework.MountAt(s.volume, corev1.VolumeMount{MountPath: "/ro", ReadOnly: true}),
		framework.Container("nested"), data(corev1.VolumeMount{MountPropagation: new(corev1.MountPropagationHostToContainer)}),
		framework.MountSource(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, at("/data/tmp")),
		framework.MountSource(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}, at("/data/deep/shm")),
		framework.MountSource(corev1.VolumeSource{ConfigMap: conf}, at("/data/conf")),
		framework.MountAt(s.inner, at("/data/inner")),
		framework.NonRoot())
	s.reader = f.CreatePod("reader", framework.OnNode(f.Node1), framework.MountReadOnly(s.volume), framework.Workload("read"), framework.NonRoot())
	f.WaitRunning(s.app, s.reader)
	s.mustRun("nested", "echo kept >/data/tmp/kept; echo kept >/data/deep/shm/kept")
	s.expectReads()
	// The plugin notes nested mounts a moment after their container starts.
	Eventually(func() ([]byte, error) {
		return os.ReadFile(f.Node1.Path(pluginDir + "/state/" + s.mount().Name + ".json"))
	}).Should(ContainSubstring(`"at":"/data","path":"inner"`))
	return s
}

const pluginDir = "/var/lib/kubelet/plugins/" + framework.DriverName

func (s *scene) mount() *v1alpha1.S3Mount { return f.MountOf(s.reader) }

func (s *scene) mountPod() *corev1.Pod { return f.MountPodOf(s.reader) }

func (s *scene) run(container, script string) (string, error) {
	return f.Exec(s.app, container, "sh", "-ec", script)
}

func (s *scene) mustRun(container, script string) string {
	GinkgoHelper()
	out, err := s.run(container, script)
	Expect(err).NotTo(HaveOccurred())
	return out
}

func (s *scene) expectReads() {
	GinkgoHelper()
	Eventually(s.run).WithArguments("main", "cat /data/file").Should(Equal("root"))
	Eventually(s.run).WithArguments("sub", "cat /data/file /one-file /ro/file; ls /empty >/dev/null; test ! -e /empty/file").Should(Equal("subsubroot"))
	Eventually(s.run).WithArguments("nested", "cat /data/file /data/conf/key /data/tmp/kept /data/deep/shm/kept; ls /data/inner >/dev/null").
		Should(Equal("rootconfkept\nkept\n"))
	f.WaitForProgress(s.reader)
}

// expectHealed checks that every container reads, and that each write goes where it should.
func (s *scene) expectHealed() {
	GinkgoHelper()
	s.expectReads()
	s.round++
	name := fmt.Sprintf("round-%d", s.round)
	s.mustRun("main", "echo main >/data/"+name)
	s.mustRun("sub", fmt.Sprintf("echo sub >/data/%[1]s; echo empty >/empty/%[1]s", name))
	s.mustRun("nested", fmt.Sprintf("echo x >/data/tmp/%[1]s; echo x >/data/deep/shm/%[1]s; echo inner >/data/inner/%[1]s", name))
	Expect(s.run("sub", "echo x >/ro/refused")).Error().To(MatchError(ContainSubstring("Read-only file system")))
	Expect(s.run("nested", "echo x >/data/conf/refused")).Error().To(MatchError(ContainSubstring("Read-only file system")))
	Expect(f.TrySh(s.reader, "echo x >/data/refused")).Error().To(MatchError(ContainSubstring("Read-only file system")))

	for key, content := range map[string]string{name: "main\n", "sub/" + name: "sub\n", "empty/dir/" + name: "empty\n"} {
		Eventually(f.S3.Get).WithArguments(s.volume.Bucket, key).Should(BeEquivalentTo(content))
	}
	Eventually(f.S3.Get).WithArguments(s.inner.Bucket, name).Should(BeEquivalentTo("inner\n"))
	Expect(f.S3.List(s.volume.Bucket, "")).NotTo(ContainElement(MatchRegexp(`^(tmp|deep/shm|conf|inner)/.|refused`)))
	Eventually(s.mount).Should(HaveField("Status.Phase", v1alpha1.MountMounted))
}

func (s *scene) expectNoRestart() {
	GinkgoHelper()
	Expect(f.Restarts(s.app)).To(BeZero())
	Expect(f.Restarts(s.reader)).To(BeZero())
}

// generation returns which of the mount's connections a pod's first container has at /data.
func generation(pod *corev1.Pod) int {
	GinkgoHelper()
	table, err := os.ReadFile(f.Process(pod, "workload").Path("mountinfo"))
	Expect(err).NotTo(HaveOccurred())
	latest := 0
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); fields[4] == "/data" {
			source := fields[len(fields)-2]
			n, err := strconv.Atoi(source[strings.LastIndex(source, ":")+1:])
			Expect(err).NotTo(HaveOccurred(), line)
			latest = max(latest, n)
		}
	}
	return latest
}

// survive strikes the mount pod, and checks that the workloads get a new connection and are told why.
func (s *scene) survive(strike func(mountPod *corev1.Pod), event string) {
	GinkgoHelper()
	before, told := generation(s.reader), countEvents(s.reader, event)
	strike(s.mountPod())
	Eventually(generation).WithArguments(s.reader).Should(BeNumerically(">", before))
	Eventually(countEvents).WithArguments(s.reader, event).Should(BeNumerically(">", told), "no event matches %s", event)
	s.expectHealed()
	s.expectNoRestart()
}

// countEvents counts the occurrences of events whose "Reason: message" matches pattern.
func countEvents(pod *corev1.Pod, pattern string) int {
	GinkgoHelper()
	events, err := f.Events(pod)
	Expect(err).NotTo(HaveOccurred())
	count := 0
	for _, event := range events {
		if matched, _ := MatchRegexp(pattern).Match(event.Reason + ": " + event.Message); matched {
			count += max(int(event.Count), 1)
		}
	}
	return count
}

// expectNothingMounted checks that pods end, and that the node has no mount or record left.
func expectNothingMounted(pods ...*corev1.Pod) {
	GinkgoHelper()
	for _, pod := range pods {
		f.Delete(pod)
	}
	Eventually(f.Node1.FUSEMounts).Should(BeEmpty())
	Eventually(f.MountPods).Should(BeEmpty())
	Eventually(os.ReadDir).WithArguments(f.Node1.Path(pluginDir + "/state")).Should(BeEmpty())
}
