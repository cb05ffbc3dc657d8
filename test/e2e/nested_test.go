package e2e

import (
	"io"
	"net/http"
	"os"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = Describe("A mount nested in a volume", func() {
	DescribeTable("is put back when it drops off, and while the store fails no write gets there first", func(script string) {
		proxy := f.StartProxy()
		volume := f.NewVolume(framework.WithEndpoint(proxy.URL))
		f.S3.Put(volume.Bucket, "tmp/hidden", []byte("in the bucket"))
		pod := f.StartPod("app", framework.OnNode(f.Node1), framework.Mount(volume), framework.NonRoot(), framework.Shell(script+"exec workload idle"),
			framework.MountSource(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, corev1.VolumeMount{MountPath: "/data/tmp"}))
		f.Sh(pod, "echo kept >/data/tmp/kept")
		Eventually(os.ReadFile).WithArguments(f.Node1.Path(pluginDir + "/state/" + f.MountOf(pod).Name + ".json")).
			Should(ContainSubstring(`"at":"/data","path":"tmp"`))

		By("taking its mount point away: not every kernel drops a mount for a failed look-up alone")
		plugin := runningPlugin()
		plugin.Signal(syscall.SIGSTOP)
		DeferCleanup(func() { _ = plugin.TrySignal(syscall.SIGCONT) })
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if r.URL.Query().Has("delimiter") {
				_, _ = io.WriteString(w, "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>")
			} else {
				testenv.WriteS3Error(w, http.StatusNotFound, "NoSuchKey")
			}
		})
		Eventually(f.TrySh).WithArguments(pod, "ls /data/tmp >/dev/null 2>&1 || true; grep ' /data' /proc/self/mountinfo").
			ShouldNot(ContainSubstring(" /data/tmp "))

		proxy.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			testenv.WriteS3Error(w, http.StatusForbidden, "AccessDenied")
		})
		plugin.Signal(syscall.SIGCONT)
		safe := ContainSubstring(" /data ro,")
		if framework.Engine() == v1alpha1.EngineRclone {
			// It can make the mount point again without the store.
			safe = Or(safe, ContainSubstring(" /data/tmp "))
		}
		Eventually(f.TrySh).WithArguments(pod, "grep ' /data' /proc/self/mountinfo | tail -1").Should(safe)
		proxy.Restore()

		Eventually(f.TrySh).WithArguments(pod, "echo new >/data/tmp/new && cat /data/tmp/kept").Should(Equal("kept\n"))
		Eventually(f.EventText).WithArguments(pod).Should(MatchRegexp(names.ReasonMountRepaired + ": .*dropped off"))
		f.Sh(pod, "echo after >/data/after")
		Eventually(f.S3.Get).WithArguments(volume.Bucket, "after").Should(BeEquivalentTo("after\n"))
		Expect(f.S3.List(volume.Bucket, "tmp/")).To(ConsistOf("tmp/hidden"))
		expectNothingMounted(pod)
	},
		Entry("in an idle container", ""),
		Entry("in one that is writing a file", "exec 3>/data/open; "),
	)
})

var _ = It("A repair stays out of a user namespace, in which a read-only pod could make it writable", func() {
	volume := f.NewVolume()
	f.S3.Put(volume.Bucket, "file", []byte("root"))
	pod := f.StartPod("reader", framework.OnNode(f.Node1), framework.MountAt(volume, corev1.VolumeMount{MountPath: "/data", ReadOnly: true}),
		framework.Shell("unshare -Um sleep 1000 & exec workload read"))
	inner := f.Process(pod, "sleep")
	crash(pod)
	f.WaitForEvent(pod, names.ReasonMountRepaired)
	Expect(os.ReadFile(inner.Path("mountinfo"))).To(MatchRegexp(` /data .* mountpoint-operator:\w+:1 `))
})
