package e2e

import (
	"regexp"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// servedMetrics returns the name of each of our metrics that is served, alone and with each of its labels.
func servedMetrics() ([]string, error) {
	text, err := f.Metrics()
	var served []string
	for _, series := range regexp.MustCompile(`(?m)^(mountpoint_\w+)(.*)`).FindAllStringSubmatch(text, -1) {
		served = append(served, series[1])
		for _, label := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(series[2], -1) {
			served = append(served, series[1]+" by "+label[1])
		}
	}
	slices.Sort(served)
	return slices.Compact(served), err
}

var _ = Describe("An upgrade from the release", func() {
	It("takes over its mounts under writing pods, then repairs, moves, unmounts and reclaims them", framework.Bare, func() {
		By("installing the release")
		shared := f.S3.NewBucket()
		f.S3.Put(shared, "bystander", []byte("kept"))
		cluster := f.DefaultCluster()
		cluster.Spec.StorageClasses = []v1alpha1.StorageClassSpec{{Name: "prefixes", Bucket: shared}, {Name: "buckets"}}
		if cluster.Spec.Engine == v1alpha1.EngineS3FS || !slices.Contains(framework.Engines(), cluster.Spec.Engine) {
			cluster.Spec.Engine = v1alpha1.EngineRclone // The release, or its image, lacks the engine under test.
		}
		queues := cluster.Spec.Engine == v1alpha1.EngineRclone
		f.InstallRelease(cluster)

		By("making volumes with it")
		prefixClaim, bucketClaim := dynamicClaim("prefix", "prefixes", corev1.ReadWriteMany), dynamicClaim("bucket", "buckets", corev1.ReadWriteMany)
		f.Create(prefixClaim, bucketClaim)
		prefixPV, bucketPV, static := provisionedVolume(prefixClaim), provisionedVolume(bucketClaim), f.NewVolume()
		ownBucket, key := provisionedFile(bucketPV, "file")
		f.S3.Put(ownBucket, key, []byte("data"))
		writeTo := func(name, claim, interval string) *corev1.Pod {
			return f.CreatePod(name, framework.OnNode(f.Node1), framework.MountClaim(claim), framework.NonRoot(), framework.Grace(30*time.Second),
				framework.Workload("write-loop", "-fsync", "-threads=1", "-interval="+interval))
		}
		// The pauses of the first leave rclone moments without an upload, in which its mount can move.
		staticWriter, prefixWriter := writeTo("static", static.Claim.Name, "3s"), writeTo("prefix", prefixClaim.Name, "200ms")
		proxy := f.StartProxy()
		s := newScene(framework.WithEndpoint(proxy.URL))
		f.WaitRunning(staticWriter, prefixWriter)
		if queues {
			proxy.Slow(time.Hour)
			s.mustRun("main", "workload write queued=100000")
		}
		engines := map[*corev1.Pod]int{}
		for _, pod := range []*corev1.Pod{staticWriter, prefixWriter, s.reader} {
			f.WaitForProgress(pod)
			engines[pod] = f.EngineProcess(f.MountPodOf(pod)).PID
		}
		Expect(f.PluginOn(f.Node1).Spec.Containers[0].Image).To(Equal(framework.ReleasedImage))
		releasedMetrics, err := servedMetrics()
		Expect(releasedMetrics, err).To(ContainElement("mountpoint_repairs_total by result"))

		By("upgrading, which leaves every engine running")
		f.InstallOperator(framework.Image, framework.OperatorNamespace)
		f.WaitReady()
		Expect(f.PluginOn(f.Node1).Spec.Containers[0].Image).To(Equal(framework.Image))
		Eventually(servedMetrics).Should(ContainElements(releasedMetrics))
		for pod, engine := range engines {
			Expect(f.WaitForProgress(pod)).To(HaveField("Errors", 0))
			Expect(mountPodImage(pod)).To(Equal(framework.ReleasedImage))
			Expect(f.EngineProcess(f.MountPodOf(pod)).PID).To(Equal(engine))
		}

		By("mounting a volume that the release provisioned on the new image")
		late := f.StartPod("late", framework.OnNode(f.Node1), framework.MountClaim(prefixClaim.Name), framework.NonRoot())
		Expect(mountPodImage(late)).To(Equal(framework.Image))
		f.Sh(late, "ls /data/file-*")
		f.Sh(late, "workload write -fsync late=1000")

		By("repairing, in the release's mount pod and from the release's record of nested mounts")
		holder := s.mountPod()
		crash(s.reader)
		if queues {
			Expect(f.Whole(s.volume.Bucket, "queued", 100000)).NotTo(Succeed())
			proxy.Cut()
			proxy.Restore()
			Eventually(f.Whole).WithArguments(s.volume.Bucket, "queued", int64(100000)).Should(Succeed())
		}
		s.expectHealed()
		s.expectNoRestart()
		Expect(s.mountPod().UID).To(Equal(holder.UID))

		By("unmounting from the release's mount pod")
		holder = f.MountPodOf(prefixWriter)
		f.Delete(late, prefixWriter)
		Eventually(f.Gone).WithArguments(holder).Should(BeTrue())
		_, prefix := provisionedFile(prefixPV, "")
		Eventually(f.Whole).WithArguments(shared, prefix+"late", int64(1000)).Should(Succeed())
		Expect(f.Acks(prefixWriter)).NotTo(BeEmpty())
		for _, ack := range f.Acks(prefixWriter) {
			Expect(f.Whole(shared, prefix+ack.Name, ack.Size)).To(Succeed())
		}

		By("moving a live mount from the release's mount pod to a new one")
		holder = f.MountPodOf(staticWriter)
		f.EditCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.Upgrade = v1alpha1.UpgradeLive })
		f.WaitForEvent(staticWriter, names.ReasonMountMoved)
		Expect(mountPodImage(staticWriter)).To(Equal(framework.Image))
		Eventually(f.Gone).WithArguments(holder).Should(BeTrue())
		Expect(f.WaitForProgress(staticWriter)).To(HaveField("Errors", 0))

		By("unmounting the rest")
		expectNothingMounted(staticWriter, s.app, s.reader)
		expectAcksWhole(staticWriter, static)
		for _, pod := range []*corev1.Pod{staticWriter, prefixWriter, s.reader} {
			Expect(f.EventText(pod)).NotTo(ContainSubstring(names.ReasonUploadsLost))
		}

		By("reclaiming what the release provisioned")
		f.Delete(prefixClaim, bucketClaim)
		Eventually(f.Gone).WithArguments(prefixPV).Should(BeTrue())
		Eventually(f.Gone).WithArguments(bucketPV).Should(BeTrue())
		Eventually(f.S3.List).WithArguments(shared, "").Should(ConsistOf("bystander"))
		Expect(f.S3.Buckets()).NotTo(ContainElement(ownBucket))
	})
})
