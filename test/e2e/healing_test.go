package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const (
	repaired = `MountRepaired: .*`
	// A mount pod that is deleted may still serve when its successor takes over.
	replaced = `Mount(Repaired|Moved): .*deleted`
)

func stackMounts(spec *v1alpha1.MountpointClusterSpec) {
	spec.Node.Env = append(spec.Node.Env, v1alpha1.EnvVar{Name: names.EnvStackMounts, Value: "true"})
}

// startReader starts a pod on node1 that keeps reading a file of a new volume.
func startReader(name string, options ...framework.VolumeOption) (*corev1.Pod, *framework.Volume) {
	GinkgoHelper()
	volume := f.NewVolume(options...)
	f.S3.Put(volume.Bucket, "file", []byte("root"))
	pod := f.StartPod(name, framework.OnNode(f.Node1), framework.Mount(volume), framework.Workload("read"), framework.NonRoot())
	f.WaitForProgress(pod)
	return pod, volume
}

// crash kills the engine of a pod that reads or writes in a loop, and waits until the pod does so again.
func crash(pod *corev1.Pod) {
	GinkgoHelper()
	before := generation(pod)
	killEngine(f.MountPodOf(pod))
	Eventually(generation).WithArguments(pod).Should(BeNumerically(">", before))
	f.WaitForProgress(pod)
}

var _ = Describe("A dead mount", func() {
	Context("is repaired in running containers", Ordered, ContinueOnFailure, func() {
		var s *scene
		var proxy *testenv.Proxy
		BeforeAll(func() {
			proxy = f.StartProxy()
			s = newScene(framework.WithEndpoint(proxy.URL))
		})

		It("after SIGKILL of the engine, which is counted", func() {
			s.survive(killEngine, repaired+`(?i)kill`)
			Eventually(s.mount).Should(HaveField("Status.Repairs", BeEquivalentTo(1)))
		})
		It("but needs no repair after SIGTERM of the engine, which serves on", func() {
			failed := f.WaitForProgress(s.reader).Errors
			engine := f.EngineProcess(s.mountPod())
			engine.Signal(syscall.SIGTERM)
			s.expectHealed()
			Expect(f.EngineProcess(s.mountPod()).PID).To(Equal(engine.PID))
			Expect(f.WaitForProgress(s.reader).Errors).To(Equal(failed))
		})
		It("after SIGKILL of the mounter", func() { s.survive(killMounter, repaired+`exit code 137`) })
		It("after a forced deletion of the mount pod", func() { s.survive(forceDelete, replaced) })
		It("after the engine of the volume inside it is killed too", func() {
			s.survive(func(*corev1.Pod) {
				mountPods, err := f.MountPods()
				Expect(err).NotTo(HaveOccurred())
				for _, mountPod := range mountPods {
					if mountPod.DeletionTimestamp == nil {
						killEngine(&mountPod)
					}
				}
			}, repaired)
		})
		It("once S3 is back, and fails every write until then", func() {
			s.survive(func(mountPod *corev1.Pod) {
				proxy.Cut()
				killEngine(mountPod)
				f.WaitForEvent(s.reader, names.ReasonRepairFailed)
				Expect(s.run("main", "echo x >/data/refused")).Error().To(MatchError(ContainSubstring("not connected")))
				Expect(s.run("nested", "echo x >/data/tmp/refused")).Error().To(HaveOccurred())
				Expect(os.WriteFile(f.Node1.Path(targetOf(s.app, s.volume)+"/refused"), nil, 0o600)).To(MatchError(syscall.ENOTCONN))
				proxy.Restore()
			}, repaired)
		})
		It("and leaves nothing behind", func() { expectNothingMounted(s.app, s.reader) })
	})

	Context("on a kernel that cannot mount beneath, and without hostPID, is repaired", Ordered, ContinueOnFailure, func() {
		var s *scene
		BeforeAll(func() {
			f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) {
				stackMounts(spec)
				spec.Node.HostPID = new(false)
			})
			s = newScene()
		})

		It("without layers piling up", func() {
			s.survive(killEngine, repaired)
			after := mountCounts(s.app, s.reader)
			s.survive(killEngine, repaired)
			s.survive(killEngine, repaired)
			Expect(mountCounts(s.app, s.reader)).To(Equal(after))
			Expect(s.mount().Status.LiveUpgradeBlocker).To(ContainSubstring("kernel"))
		})
		It("after a forced deletion of the mount pod", func() { s.survive(forceDelete, replaced) })
		It("and leaves nothing behind", func() { expectNothingMounted(s.app, s.reader) })
	})

	It("with a Secret of its own is repaired by a plugin that was down, without the kubelet's help", func() {
		secret := f.DriverSecret(f.Namespace)
		f.Create(secret)
		reader, _ := startReader("reader", framework.WithSecret(secret))
		f.Delete(secret) // Now the kubelet cannot publish again.
		withPluginDown(killEngine)(f.MountPodOf(reader))
		f.WaitForEvent(reader, names.ReasonMountRepaired)
		f.WaitForProgress(reader)
		Expect(f.Restarts(reader)).To(BeZero())
	})

	It("is repaired on a node whose kubelet has another directory, which a teardown leaves clean", framework.Bare, func() {
		const dir = "/var/lib/k0s/kubelet"
		f.NewCluster(framework.ClusterOptions{KubeletDir: dir})
		f.Install(f.DefaultCluster())
		reader, _ := startReader("reader")
		Expect(f.Node1.Path(dir + "/plugins/" + framework.DriverName)).To(BeADirectory())
		killEngine(f.MountPodOf(reader))
		f.WaitForEvent(reader, names.ReasonMountRepaired)
		f.WaitForProgress(reader)
		Expect(f.Restarts(reader)).To(BeZero())

		f.Delete(reader)
		f.Delete(f.DefaultCluster())
		Expect(f.Node1.FUSEMounts()).To(BeEmpty())
		Expect(f.Node1.Path(dir + "/plugins/" + framework.DriverName)).NotTo(BeAnExistingFile())
	})

	It("loses no file whose fsync succeeded", framework.MountpointOnly, framework.S3FSOnly, func() {
		volume := f.NewVolume()
		writer := f.StartPod("writer", framework.OnNode(f.Node1), framework.Mount(volume), framework.NonRoot(),
			framework.Workload("write-loop", "-fsync", "-threads=6", "-interval=1ms", "-size=300000"))
		for range 3 {
			f.WaitForProgress(writer)
			crash(writer)
		}
		Expect(f.Stats(writer)).To(HaveField("Errors", BeNumerically(">", 0)))
		f.Delete(writer)
		expectAcksWhole(writer, volume)
	})

	It("resumes queued uploads if its mount pod survives, and else says that they may be lost", framework.RcloneOnly, func() {
		proxy := f.StartProxy()
		reader, volume := startReader("reader", framework.WithEndpoint(proxy.URL))
		proxy.Slow(time.Hour)
		f.Sh(reader, "workload write queued=100000")
		crash(reader)
		Expect(f.Whole(volume.Bucket, "queued", 100000)).NotTo(Succeed())
		proxy.Cut()
		proxy.Restore()
		Eventually(f.Whole).WithArguments(volume.Bucket, "queued", int64(100000)).Should(Succeed())
		Expect(f.EventText(reader)).NotTo(ContainSubstring(names.ReasonUploadsLost))

		withPluginDown(func(mountPod *corev1.Pod) {
			forceDelete(mountPod)
			killMounter(mountPod)
			Eventually(f.Node1.Path).WithArguments("/var/lib/kubelet/pods/" + string(mountPod.UID) + "/volumes/kubernetes.io~empty-dir/comm").ShouldNot(BeADirectory())
		})(f.MountPodOf(reader))
		f.WaitForEvent(reader, "may be lost")
	})

	It("is mounted nowhere else by a container that swaps its path for a symlink", func() {
		volume := f.NewVolume()
		f.S3.Put(volume.Bucket, "file", []byte("root"))
		pod := f.StartPod("swapper", framework.OnNode(f.Node1), framework.MountAt(volume, corev1.VolumeMount{MountPath: "/work/a/data"}), framework.NonRoot(),
			framework.MountSource(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, corev1.VolumeMount{MountPath: "/work"}),
			func(pod *corev1.Pod) {
				pod.Spec.Containers[0].Command = []string{"sh", "-ec", `mkdir -p /work/decoy/data; cd /work; trap exit TERM
					until [ -e stop ]; do mv a b; ln -s decoy a; rm a; mv b a; done; touch stopped; sleep 1000 & wait`}
			})
		for i := range 3 {
			killEngine(f.MountPodOf(pod))
			Eventually(f.MountOf).WithArguments(pod).Should(HaveField("Status.Repairs", BeEquivalentTo(i+1)))
		}
		f.Sh(pod, "touch /work/stop; until [ -e /work/stopped ]; do sleep 0.1; done")
		Eventually(f.TrySh).WithArguments(pod, "cat /work/a/data/file").Should(Equal("root"))
		Expect(f.Sh(pod, `awk '/ - fuse / {print $5}' /proc/self/mountinfo`)).To(Equal("/work/a/data\n"))
		Expect(f.Restarts(pod)).To(BeZero())
	})

	// Under rclone a path fails at the volume's root, so the kernel never drops the nested mount.
	It("stays broken, and says so, where a nested mount was lost before the plugin saw it", framework.Long, framework.MountpointOnly, func() {
		volume := f.NewVolume()
		f.S3.Put(volume.Bucket, "file", []byte("root"))
		emptyDir := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
		pod := f.CreatePod("late", framework.OnNode(f.Node1), framework.Mount(volume),
			framework.Container("nested"), framework.Mount(volume), framework.MountSource(emptyDir, corev1.VolumeMount{MountPath: "/data/tmp"}),
			framework.NonRoot(), func(pod *corev1.Pod) {
				pod.Spec.InitContainers = []corev1.Container{{Name: "wait", Image: framework.WorkloadImage, Command: []string{"workload", "idle"}}}
			})
		gate := f.Process(pod, "workload")
		withPluginDown(func(mountPod *corev1.Pod) {
			gate.Signal(syscall.SIGTERM)
			f.WaitRunning(pod)
			killEngine(mountPod)
			Eventually(f.Exec).WithArguments(pod, "nested", "sh", "-c", "ls /data/tmp; grep -c /data/tmp /proc/self/mountinfo; true").Should(HaveSuffix("0\n"))
		})(f.MountPodOf(pod))

		f.WaitForEvent(pod, `cannot be repaired at "/data" in container "nested"`)
		Expect(f.Sh(pod, "cat /data/file")).To(Equal("root"))
		Expect(f.Exec(pod, "nested", "sh", "-c", "mkdir -p /data/tmp && echo x >/data/tmp/x")).Error().To(HaveOccurred())
		Expect(f.S3.List(volume.Bucket, "tmp/")).NotTo(ContainElement("tmp/x"))
	})

	Context("with limits and a Secret of its own is repaired", Ordered, ContinueOnFailure, framework.Long, func() {
		var s *scene
		BeforeAll(func() {
			secret := f.DriverSecret(f.Namespace)
			f.Create(secret)
			f.UpdateCluster(limitMountPods)
			s = newScene(framework.WithSecret(secret))
		})

		It("after an out-of-memory kill of the engine", func() { s.survive(starveEngine, repaired+`OOMKilled`) })
		It("after an out-of-memory kill of its container", func() { s.survive(starveContainer, repaired+`OOMKilled`) })
		It("after its mount pod's eviction by the kubelet", func() { s.survive(overflowDisk, repaired+`evicted`) })
		DescribeTable("by a plugin that was down during", func(strike func(*corev1.Pod), event string) {
			s.survive(withPluginDown(strike), event)
		},
			Entry("SIGKILL of the engine", killEngine, repaired+`(?i)kill`),
			Entry("SIGKILL of the mounter", killMounter, repaired+`137`),
			Entry("a forced deletion", forceDelete, replaced),
			Entry("an out-of-memory kill of the engine", starveEngine, repaired+`OOMKilled`),
			Entry("an out-of-memory kill of its container", starveContainer, repaired+`OOMKilled`),
			Entry("an eviction", overflowDisk, repaired+`evicted`),
		)
		DescribeTable("by the successor of a plugin that was killed in mid-handover", func(seen func(plugin framework.Process) string) {
			s.survive(func(mountPod *corev1.Pod) {
				plugin := runningPlugin()
				table, next := seen(plugin), regexp.MustCompile(fmt.Sprintf(`mountpoint-operator:\w+:%d `, generation(s.reader)+1))
				killEngine(mountPod)
				Eventually(os.ReadFile).WithArguments(table).WithPolling(time.Millisecond).Should(WithTransform(next.Match, BeTrue()))
				plugin.Signal(syscall.SIGKILL)
			}, repaired)
		},
			Entry("once it had mounted the new connection", func(plugin framework.Process) string { return plugin.Path("mountinfo") }),
			Entry("once it had reached one container", func(framework.Process) string { return f.Process(s.app, "workload").Path("mountinfo") }),
		)
		It("in containers that restart before, during and after", func() {
			restart := func() {
				GinkgoHelper()
				for _, process := range f.Processes(s.app) {
					_ = process.TrySignal(syscall.SIGKILL)
				}
			}
			restart()
			s.expectHealed()
			withPluginDown(func(mountPod *corev1.Pod) { killEngine(mountPod); restart() })(s.mountPod())
			s.expectHealed()
			killEngine(s.mountPod())
			restart()
			s.expectHealed()
			restart()
			s.expectHealed()
			killEngine(s.mountPod())
			s.expectHealed()
		})
		It("and leaves nothing behind", func() { expectNothingMounted(s.app, s.reader) })
	})

	DescribeTable("leaks nothing over 50 crashes, which are backed off and reported", framework.Long, func(change func(*v1alpha1.MountpointClusterSpec)) {
		f.UpdateCluster(change)
		reader, _ := startReader("reader")
		crash(reader)
		f.WaitForEvent(reader, names.ReasonMountRepaired)
		mounts, first := mountCounts(reader), footprint(reader)
		began := time.Now()
		for range 49 {
			crash(reader)
		}
		Expect(time.Since(began)).To(BeNumerically(">", time.Minute), "the repairs were not delayed")
		f.WaitForEvent(reader, names.ReasonEngineCrashLoop)
		Eventually(f.MountOf).WithArguments(reader).Should(HaveField("Status.Repairs", BeEquivalentTo(50)))
		Eventually(mountCounts).WithArguments(reader).Should(Equal(mounts))
		Eventually(func(g Gomega) {
			for what, count := range footprint(reader) {
				g.Expect(count).To(BeNumerically("<=", first[what]), what)
			}
		}).Should(Succeed())
		AddReportEntry("after the first crash and the last", fmt.Sprint(first, footprint(reader)))
		Expect(f.Restarts(reader)).To(BeZero())
	},
		Entry("by default", func(*v1alpha1.MountpointClusterSpec) {}),
		Entry("on a kernel that cannot mount beneath", stackMounts),
	)
})

func targetOf(pod *corev1.Pod, volume *framework.Volume) string {
	return fmt.Sprintf("/var/lib/kubelet/pods/%s/volumes/kubernetes.io~csi/%s/mount", pod.UID, volume.PV.Name)
}

func expectAcksWhole(writer *corev1.Pod, volume *framework.Volume) {
	GinkgoHelper()
	acks := f.Acks(writer)
	Expect(acks).NotTo(BeEmpty())
	for _, ack := range acks {
		Expect(f.Whole(volume.Bucket, ack.Name, ack.Size)).To(Succeed())
	}
}

// mountCounts returns the number of FUSE mounts on node1, and in each of the pods' containers.
func mountCounts(pods ...*corev1.Pod) []int {
	GinkgoHelper()
	onNode, err := f.Node1.FUSEMounts()
	Expect(err).NotTo(HaveOccurred())
	counts := []int{len(onNode)}
	for _, pod := range pods {
		for _, process := range f.Processes(pod) {
			if process.Name() == "workload" {
				table, err := os.ReadFile(process.Path("mountinfo"))
				Expect(err).NotTo(HaveOccurred())
				counts = append(counts, strings.Count(string(table), " - fuse "))
			}
		}
	}
	return counts
}

// footprint counts what the plugin and the workload's mounter hold.
func footprint(workload *corev1.Pod) map[string]int {
	GinkgoHelper()
	count := func(dir string) int {
		entries, err := os.ReadDir(dir)
		Expect(err).NotTo(HaveOccurred())
		return len(entries)
	}
	counts := map[string]int{
		"plugin's descriptors":  count(runningPlugin().Path("fd")),
		"mounter's descriptors": count(f.Process(f.MountPodOf(workload), names.Binary).Path("fd")),
	}
	address := net.JoinHostPort(f.PluginOn(f.Node1).Status.PodIP, strconv.Itoa(names.MetricsPort))
	request, err := http.NewRequest(http.MethodGet, "https://"+address+"/metrics", nil)
	Expect(err).NotTo(HaveOccurred())
	request.Header.Set("Authorization", "Bearer "+f.Config.BearerToken)
	request.Close = true
	scraper := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	response, err := scraper.Do(request)
	Expect(err).NotTo(HaveOccurred())
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	Expect(err).NotTo(HaveOccurred())
	match := regexp.MustCompile(`(?m)^go_goroutines (\d+)$`).FindSubmatch(text)
	Expect(match).NotTo(BeNil(), string(text))
	counts["plugin's goroutines"], err = strconv.Atoi(string(match[1]))
	Expect(err).NotTo(HaveOccurred())
	return counts
}
