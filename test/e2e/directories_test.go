package e2e

import (
	"context"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// emptiedSubPaths is a pod whose two subPaths have lost their only files. The kubelet has made one, and found the other.
type emptiedSubPaths struct {
	volume      *framework.Volume
	pod, lister *corev1.Pod
}

func startOnSubPaths() *emptiedSubPaths {
	GinkgoHelper()
	s := &emptiedSubPaths{}
	s.lister, s.volume = startReader("lister")
	f.S3.Put(s.volume.Bucket, "found/f", nil)
	s.pod = f.StartPod("app", framework.OnNode(f.Node1),
		framework.MountAt(s.volume, corev1.VolumeMount{MountPath: "/made", SubPath: "made"}),
		framework.MountAt(s.volume, corev1.VolumeMount{MountPath: "/found", SubPath: "found"}), framework.NonRoot())
	f.Sh(s.pod, "echo x >/made/f")
	Eventually(f.S3.Get).WithArguments(s.volume.Bucket, "made/f").Should(BeEquivalentTo("x\n"))
	return s
}

// empty deletes the files, and has the engine see what that does to their directories.
func (s *emptiedSubPaths) empty(ctx context.Context) {
	GinkgoHelper()
	f.Sh(s.pod, "rm /made/f /found/f")
	// Unlike Amazon S3, this store lists an emptied directory for a while.
	Eventually(f.S3.Client.ListObjectsV2).WithArguments(ctx, &s3.ListObjectsV2Input{Bucket: &s.volume.Bucket, Delimiter: new("/")}).
		Should(HaveField("CommonPrefixes", Not(ContainElement(HaveField("Prefix", HaveValue(Equal("found/")))))))
	f.Sh(s.lister, "for i in 1 2 3; do ls -l /data /data/made /data/found || true; sleep 1; done")
}

func (s *emptiedSubPaths) expectWrites(name string) {
	GinkgoHelper()
	for _, dir := range []string{"made/", "found/"} {
		Eventually(f.TrySh).WithArguments(s.pod, "echo x >/"+dir+name).Should(BeEmpty())
		Eventually(f.S3.Get).WithArguments(s.volume.Bucket, dir+name).Should(BeEquivalentTo("x\n"))
	}
}

// directorySpecs declares the specs for one kind of kernel, on which move starts a live move.
func directorySpecs(move func(workload *corev1.Pod)) {
	It("that a pod has made lasts across a repair and a live move", func() {
		pod, volume := startReader("app")
		f.Sh(pod, "mkdir -p /data/repaired/deep /data/moved /data/removed; rmdir /data/removed")
		crash(pod)
		Eventually(f.TrySh).WithArguments(pod, "echo x >/data/repaired/deep/f").Should(BeEmpty())
		Eventually(f.S3.Get).WithArguments(volume.Bucket, "repaired/deep/f").Should(BeEquivalentTo("x\n"))

		f.Sh(pod, "mkdir /data/late")
		move(pod)
		Eventually(generation).WithArguments(pod).Should(Equal(3))
		f.Sh(pod, "echo x >/data/moved/f && echo x >/data/late/f && test ! -e /data/removed")
		Eventually(f.S3.List).WithArguments(volume.Bucket, "").Should(ContainElements("moved/f", "late/f"))
		Expect(f.Restarts(pod)).To(BeZero())
		expectNothingMounted(pod)
	})

	It("that is a subPath outlasts its last file", func(ctx context.Context) {
		s := startOnSubPaths()
		s.empty(ctx)
		s.expectWrites("g")
		crash(s.lister)
		s.expectWrites("h")
		Expect(f.Restarts(s.pod)).To(BeZero())
		expectNothingMounted(s.pod, s.lister)
	})

	It("that is a subPath, and was emptied behind the plugin's back, lets its pod end", func(ctx context.Context) {
		s := startOnSubPaths()
		plugin := runningPlugin()
		plugin.Signal(syscall.SIGSTOP)
		s.empty(ctx)
		if framework.Engine() == v1alpha1.EngineMountpoint {
			Expect(f.TrySh(s.pod, "echo x >/found/g")).Error().To(MatchError(ContainSubstring("nonexistent directory")))
		}
		Expect(f.Client.Delete(ctx, s.pod)).To(Succeed())
		Eventually(f.Processes).WithArguments(s.pod).Should(BeEmpty())
		plugin.Signal(syscall.SIGCONT)
		Eventually(f.Gone).WithArguments(s.pod).Should(BeTrue())
		expectNothingMounted(s.lister)
	})
}

var _ = Describe("A directory", func() {
	directorySpecs(func(*corev1.Pod) { f.EditCluster(upgradeLive) })

	It("that a pod has made outlasts its last file", framework.RcloneOnly, framework.S3FSOnly, func() {
		pod, volume := startReader("app")
		f.Sh(pod, "mkdir /data/d; echo x >/data/d/f")
		Eventually(f.S3.Get).WithArguments(volume.Bucket, "d/f").Should(BeEquivalentTo("x\n"))
		// That is longer than the store and the engine list an emptied directory.
		f.Sh(pod, "rm /data/d/f && sleep 16 && echo x >/data/d/g")
		Eventually(f.S3.Get).WithArguments(volume.Bucket, "d/g").Should(BeEquivalentTo("x\n"))
	})

	Context("on a kernel that cannot mount beneath,", func() {
		BeforeEach(func() { f.UpdateCluster(stackMounts) })
		// There an upgrade moves no mount, but an eviction does.
		directorySpecs(func(workload *corev1.Pod) {
			Expect(f.Client.Delete(context.Background(), f.MountPodOf(workload))).To(Succeed())
		})
	})
})
