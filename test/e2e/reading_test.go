package e2e

import (
	"crypto/md5"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// readAheadAt returns the kernel's setting, in KiB, for the volume that a pod has at dir.
func readAheadAt(pod *corev1.Pod, dir string) (string, error) {
	out, err := f.TrySh(pod, fmt.Sprintf(`cat /sys/class/bdi/$(awk '$5 == %q { device = $3 } END { print device }' /proc/self/mountinfo)/read_ahead_kb`, dir))
	return strings.TrimSpace(out), err
}

// queueOf returns a reader of the queue's length, for the connection that a pod on node1 has at /data now.
func queueOf(pod *corev1.Pod) func() (string, error) {
	GinkgoHelper()
	device := strings.TrimSpace(f.Sh(pod, `awk '$5 == "/data" { device = $3 } END { print substr(device, 3) }' /proc/self/mountinfo`))
	return func() (string, error) {
		out, err := f.Node1.Run("unshare", "--mount", "sh", "-c", `mount -t fusectl none /mnt && cat "/mnt/$0/max_background"`, device)
		return strings.TrimSpace(out), err
	}
}

func haveOneKeptMount() OmegaMatcher {
	return HaveExactElements(And(HaveField("Status.Phase", v1alpha1.MountKept), HaveField("Spec.Workloads", BeEmpty())))
}

var _ = Describe("A model", framework.MountpointOnly, func() {
	var (
		proxy   *testenv.Proxy
		distant *testenv.Distant
	)
	BeforeEach(func() {
		proxy = f.StartProxy()
		distant = proxy.Distant(f.S3)
	})
	cached := func(bucket string, options ...framework.VolumeOption) *framework.Volume {
		return f.NewVolume(append(options, framework.WithBucket(bucket),
			framework.WithOnlyOptions("allow-other", "endpoint-url "+proxy.URL), framework.WithAttribute("cache", "emptyDir"))...)
	}

	It("is served as the guide says: fetched once, kept for the next pod, and preloaded again after a repair", func() {
		const size = 48 << 20
		bucket := f.S3.NewBucket()
		sum := fmt.Sprintf("%x", md5.Sum(distant.Put(bucket, "models/v1/model.safetensors", size)))
		distant.Put(bucket, "models/v1/optimizer.pt", 4<<20)
		example, err := os.ReadFile(testenv.RepoPath("examples", "models", "model.yaml"))
		Expect(err).NotTo(HaveOccurred())
		f.Apply(strings.NewReplacer("my-bucket", bucket, "namespace: default", "namespace: "+f.Namespace,
			"- allow-other", "- allow-other\n    - endpoint-url "+proxy.URL,
			"      containers:", "      nodeSelector: {kubernetes.io/hostname: "+f.Node1.Name+"}\n      containers:").Replace(string(example)))
		first := runningPodOf("model-server")
		Eventually(f.Logs).WithArguments(first).Should(HavePrefix(sum))
		f.WaitForEvent(first, "is preloaded: 48.0 MiB")
		Eventually(f.MountOf).WithArguments(first).Should(HaveField("Status.Preload",
			&v1alpha1.PreloadStatus{Phase: v1alpha1.PreloadComplete, Files: 1, TotalFiles: 1, Bytes: size, TotalBytes: size}))
		Expect(distant.Fetched()).To(BeNumerically("<", 1.5*size))
		Expect(readAheadAt(first, "/model")).To(Equal("65536"))
		Eventually(f.Metrics).Should(MatchRegexp(`mountpoint_volume_bytes_total\{direction="received",volume="model"\} [1-9]`))

		By("keeping the mount without a pod")
		mountPod := f.MountPodOf(first)
		f.Kubectl("scale", "deployment/model-server", "-n", f.Namespace, "--replicas=0")
		Eventually(f.Gone).WithArguments(first).Should(BeTrue())
		Eventually(f.Mounts).Should(haveOneKeptMount())
		f.Kubectl("scale", "deployment/model-server", "-n", f.Namespace, "--replicas=1")
		next := runningPodOf("model-server")
		Eventually(f.Logs).WithArguments(next).Should(HavePrefix(sum))
		Expect(f.MountPodOf(next).UID).To(Equal(mountPod.UID))
		Expect(distant.Fetched()).To(BeZero())
		Eventually(f.Metrics).Should(MatchRegexp(`mountpoint_volume_cache_hits_total\{volume="model"\} [1-9]`))

		By("repairing it")
		f.EngineProcess(mountPod).Signal(syscall.SIGKILL)
		f.WaitForEvent(next, "is preloaded: 48.0 MiB")
		Expect(distant.Fetched()).To(BeEquivalentTo(size))
		Eventually(readAheadAt).WithArguments(next, "/model").Should(Equal("65536"))
		Expect(f.Sh(next, "md5sum /model/model.safetensors")).To(HavePrefix(sum))
	})

	It("is fetched once by a reader in order, whose short queue does not hold up a second file", func() {
		const size = 128 << 20
		bucket := f.S3.NewBucket()
		sum := fmt.Sprintf("%x", md5.Sum(distant.Put(bucket, "model", size)))
		distant.Put(bucket, "other", 100)
		pod := f.StartPod("reader", framework.OnNode(f.Node1), framework.NonRoot(), framework.Mount(cached(bucket)))
		queue := queueOf(pod)
		Expect(queue()).To(Equal("128"))
		f.Sh(pod, "cd /dev/shm; mkfifo go; (cat go; md5sum <&3; sleep 600) 3</data/model >sum 2>&1 &")
		Eventually(queue).Should(Equal("1"))
		f.Sh(pod, ": >/dev/shm/go")
		Eventually(f.Sh).WithArguments(pod, "cat /dev/shm/sum").Should(HavePrefix(sum))
		Expect(distant.Fetched()).To(BeEquivalentTo(size))
		f.Sh(pod, "sleep 600 3</data/other >/dev/null 2>&1 &")
		Eventually(queue).Should(Equal("128"))
	})

	It("is read whole with a short queue, through a restart of the plugin and a move", func() {
		bucket := f.S3.NewBucket()
		sum := fmt.Sprintf("%x", md5.Sum(distant.Put(bucket, "model", 32<<20)))
		pod := f.StartPod("reader", framework.OnNode(f.Node1), framework.NonRoot(), framework.Mount(cached(bucket)))
		old, queue := f.MountPodOf(pod), queueOf(pod)
		f.Sh(pod, "cd /dev/shm; mkfifo go; (cat go; md5sum <&3) 3</data/model >sum 2>&1 &")
		Eventually(queue).Should(Equal("1"))

		By("lengthening the queue for the time without a plugin")
		plugin := runningPlugin()
		f.Stop(f.Node1.Kubelet())
		plugin.Signal(syscall.SIGTERM)
		Eventually(queue).Should(Equal("128"))
		f.Start(f.Node1.Kubelet())
		f.Node1.WaitForKubelet()
		Eventually(queue).Should(Equal("1"))

		By("giving each connection a queue of its own")
		f.EditCluster(upgradeLive)
		f.WaitForEvent(pod, names.ReasonMountMoved)
		Expect(queueOf(pod)()).To(Equal("128"))
		Expect(queue()).To(Equal("1"))
		f.Sh(pod, ": >/dev/shm/go")
		Eventually(f.Sh).WithArguments(pod, "cat /dev/shm/sum").Should(HavePrefix(sum))
		Eventually(f.Gone).WithArguments(old).Should(BeTrue())
		expectNothingMounted(pod)
	})

	It("is refused with a bad pattern, and mounted with a warning when no file matches", func() {
		bad := f.BuildVolume(framework.WithAttribute("cache", "emptyDir"), framework.WithAttribute("preload", "*.{json"))
		Expect(f.Client.Create(GinkgoT().Context(), bad.PV)).To(MatchError(ContainSubstring("braces are not in pairs")))
		pod := f.StartPod("server", framework.NonRoot(), framework.Mount(cached(f.S3.NewBucket(), framework.WithAttribute("preload", "*.gguf"))))
		f.WaitForEvent(pod, "no file matches the attribute preload")
	})

	It("is read by a pod with a small memory limit", framework.Long, func() {
		bucket := f.S3.NewBucket()
		sum := fmt.Sprintf("%x", md5.Sum(distant.Put(bucket, "model", 256<<20)))
		pod := f.BuildPod("small", framework.NonRoot(), framework.Mount(cached(bucket)), framework.Once(),
			framework.Shell("md5sum /data/model; workload load -how=mapped -stay=false"))
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")}
		f.Create(pod)
		f.WaitSucceeded(pod)
		Expect(f.Logs(pod)).To(HavePrefix(sum))
	})
})

var _ = Describe("The attribute readAhead", func() {
	start := func() *corev1.Pod {
		GinkgoHelper()
		volume := f.NewVolume(framework.WithAttribute("readAhead", "4Mi"))
		f.S3.Put(volume.Bucket, "file", []byte("text"))
		return f.StartPod("reader", framework.OnNode(f.Node1), framework.Mount(volume), framework.NonRoot())
	}

	It("sets the kernel's read-ahead, and again after a repair", func() {
		pod := start()
		Expect(readAheadAt(pod, framework.DataDir)).To(Equal("4096"))
		f.EngineProcess(f.MountPodOf(pod)).Signal(syscall.SIGKILL)
		f.WaitForEvent(pod, names.ReasonMountRepaired)
		Eventually(f.TrySh).WithArguments(pod, "cat /data/file").Should(Equal("text"))
		Expect(readAheadAt(pod, framework.DataDir)).To(Equal("4096"))
	})

	It("leaves the volume working, and says so, on a node whose /sys is read-only", framework.Long, func() {
		remount := func(mode string) {
			Expect(f.Node1.Run("mount", "-o", "remount,bind,"+mode, "/sys")).To(BeEmpty())
		}
		remount("ro")
		DeferCleanup(remount, "rw")
		pod := start()
		f.WaitForEvent(pod, "is mounted with the kernel's own read-ahead")
		Expect(f.Sh(pod, "cat /data/file")).To(Equal("text"))
		Expect(readAheadAt(pod, framework.DataDir)).To(Equal("128"))
	})
})

var _ = Describe("A kept mount", func() {
	var (
		volume   *framework.Volume
		mountPod *corev1.Pod
	)
	BeforeEach(func() {
		volume = f.NewVolume(framework.WithOnlyOptions("allow-other", "read-only"), framework.WithAttribute("keepMounted", "1h"))
		pod := f.StartPod("first", framework.OnNode(f.Node1), framework.Mount(volume), framework.NonRoot())
		mountPod = f.MountPodOf(pod)
		f.Delete(pod)
		Eventually(f.Mounts).Should(haveOneKeptMount())
	})
	expectEnded := func() {
		GinkgoHelper()
		Eventually(f.Gone).WithArguments(mountPod).Should(BeTrue())
		Eventually(f.Node1.FUSEMounts).Should(BeEmpty())
	}

	It("serves the next pod, and ends with its claim", func() {
		f.S3.Put(volume.Bucket, "file", []byte("text"))
		pod := f.StartPod("next", framework.OnNode(f.Node1), framework.Mount(volume), framework.NonRoot())
		Expect(f.Sh(pod, "cat /data/file")).To(Equal("text"))
		Expect(f.MountPodOf(pod).UID).To(Equal(mountPod.UID))
		f.Delete(pod, volume.Claim)
		expectEnded()
	})

	It("gives way to a drain", framework.Long, func() {
		Expect(framework.RunCommand(drainCommand("2m"))).To(HaveField("ExitCode", 0))
		expectEnded()
	})

	It("gives its slot to a pod without a volume", framework.Long, func() {
		leaveOneSlot(f.Node1)
		f.StartPod("fits", framework.OnNode(f.Node1))
		Expect(f.Mounts()).To(haveOneKeptMount())
		f.StartPod("needs-room", framework.OnNode(f.Node1))
		expectEnded()
	})

	It("gives way to a teardown", framework.Long, func() {
		f.Delete(&v1alpha1.MountpointCluster{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterName}})
		expectEnded()
	})
})

var _ = It("A writable volume is kept only once its last pod's file is stored", func() {
	options := []framework.VolumeOption{framework.WithAttribute("keepMounted", "1h")}
	if framework.Engine() == v1alpha1.EngineRclone {
		Expect(f.Client.Create(GinkgoT().Context(), f.BuildVolume(options...).PV)).To(MatchError(ContainSubstring(`cannot honour attribute "keepMounted"`)))
		return
	}
	proxy := f.StartProxy()
	proxy.Slow(time.Second)
	volume := f.NewVolume(append(options, framework.WithEndpoint(proxy.URL))...)
	// The file is still open when the pod is killed.
	pod := f.StartPod("writer", framework.Mount(volume), framework.NonRoot(), framework.Grace(time.Second),
		framework.Shell("{ echo text; sleep 1000; } | cat >/data/file"))
	Eventually(f.TrySh).WithArguments(pod, "stat -c %s /data/file").Should(HavePrefix("5"))
	f.Delete(pod)
	Eventually(f.Mounts).Should(haveOneKeptMount())
	Expect(f.S3.Get(volume.Bucket, "file")).To(BeEquivalentTo("text\n"))
})
