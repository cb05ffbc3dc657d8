package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// volumeStats returns a claim's kubelet_volume_stats_* on a node, by the rest of their names.
func volumeStats(node *framework.Node, claim *corev1.PersistentVolumeClaim) (map[string]float64, error) {
	text, err := f.TryKubectl("get", "--raw", "/api/v1/nodes/"+node.Name+"/proxy/metrics")
	series := regexp.MustCompile(fmt.Sprintf(`(?m)^kubelet_volume_stats_(\w+)\{namespace=%q,persistentvolumeclaim=%q\} (\S+)$`, claim.Namespace, claim.Name))
	stats := map[string]float64{}
	for _, match := range series.FindAllStringSubmatch(text, -1) {
		stats[match[1]], _ = strconv.ParseFloat(match[2], 64)
	}
	return stats, err
}

var _ = Describe("A volume's size", func() {
	const mib = 1 << 20
	sizedClaim := func(name string, parameters map[string]string) *corev1.PersistentVolumeClaim {
		parameters["bucket"] = f.S3.NewBucket()
		class, claim := dynamicClass(name, parameters), dynamicClaim(name, name, corev1.ReadWriteMany)
		class.AllowVolumeExpansion, claim.Spec.Resources.Requests[corev1.ResourceStorage] = new(true), resource.MustParse("20Mi")
		f.Create(class, claim)
		return claim
	}

	It("is held to the claim's on every node, until a delete or an expansion", func() {
		parameters := map[string]string{"enforceSize": "true"}
		if volume.Traits(framework.Engine()).QueuesWrites {
			parameters["engine"] = "s3fs"
		}
		claim := sizedClaim("limited", parameters)
		bucket, prefix := provisionedFile(provisionedVolume(claim), "")
		filler := f.StartPod("filler", framework.MountClaim(claim.Name), framework.NonRoot(), framework.OnNode(f.Node1))
		other := f.StartPod("other", framework.MountClaim(claim.Name), framework.NonRoot(), framework.OnNode(f.Node2))
		writes := func(pod *corev1.Pod) string {
			return f.Sh(pod, "if echo data | dd of=/data/probe conv=fsync 2>/dev/null; then rm /data/probe; echo -n yes; else echo -n no; fi")
		}

		f.Sh(filler, "for i in 1 2 3 4 5 6; do dd if=/dev/zero of=/data/file$i bs=1M count=10 conv=fsync 2>/dev/null || break; done")
		stored := f.S3.List(bucket, prefix+"file")
		Expect(len(stored)).To(BeElementOf(3, 4))
		for _, key := range stored {
			Expect(f.S3.Get(bucket, key)).To(HaveLen(10 * mib))
		}
		Eventually(writes).WithArguments(other).Should(Equal("no"))
		Expect(f.Sh(other, "wc -c </data/file1")).To(HavePrefix("10485760"))
		f.WaitForEvent(claim, names.ReasonVolumeFull)
		f.WaitForEvent(other, "the volume is full")
		// The last count may have found the other pod's probe.
		Eventually(func() string { return f.CLI("status").Stdout }).Should(MatchRegexp(`/limited +[34]0.0 MiB +20.0 MiB +[345] +\d+\w+ `))

		By("expanding the claim")
		f.Update(claim, func() { claim.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("41Mi") })
		framework.Within(time.Minute, "a write after an expansion", func(g Gomega) { g.Expect([]string{writes(other), writes(filler)}).To(HaveEach("yes")) })

		By("filling it again, and deleting on the other node")
		f.Sh(filler, "dd if=/dev/zero of=/data/large bs=1M count=12 conv=fsync 2>/dev/null")
		Eventually(writes).WithArguments(other).Should(Equal("no"))
		f.Sh(other, "rm /data/large")
		framework.Within(time.Minute, "a write after a delete", func(g Gomega) { g.Expect([]string{writes(other), writes(filler)}).To(HaveEach("yes")) })
		Expect(f.MountOf(filler).Status).To(And(HaveField("Repairs", BeZero()), HaveField("Losses", BeEmpty())))
	})

	It("and what it holds are in the kubelet's metrics, even while its engine is frozen", framework.Long, func() {
		claim, static := sizedClaim("counted", map[string]string{}), f.NewVolume()
		bucket, prefix := provisionedFile(provisionedVolume(claim), "")
		f.S3.Put(bucket, prefix+"first", make([]byte, mib))
		f.StartPod("user", framework.MountClaim(claim.Name), framework.MountAt(static, corev1.VolumeMount{MountPath: "/static"}), framework.OnNode(f.Node1))
		stats := func(used, objects float64) map[string]float64 {
			return map[string]float64{
				"capacity_bytes": 20 * mib, "used_bytes": used, "available_bytes": 20*mib - used,
				"inodes": 1 << 40, "inodes_used": objects, "inodes_free": 1<<40 - objects,
			}
		}
		framework.Within(2*time.Minute, "the first figure", func(g Gomega) { g.Expect(volumeStats(f.Node1, claim)).To(Equal(stats(mib, 1))) })
		Expect(volumeStats(f.Node1, static.Claim)).To(BeEmpty())
		mounts, err := f.Mounts()
		Expect(err).NotTo(HaveOccurred())
		for _, mount := range mounts {
			mountPod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: framework.MountNamespace, Name: mount.Spec.MountPod.Name}}
			Expect(f.Refresh(mountPod)).To(Succeed())
			engine := f.EngineProcess(mountPod)
			engine.Signal(syscall.SIGSTOP)
			defer engine.Signal(syscall.SIGCONT)
		}
		f.S3.Put(bucket, prefix+"second", make([]byte, mib))
		// The count takes up to a minute, and the kubelet asks every one to two.
		framework.Within(4*time.Minute, "the next figure", func(g Gomega) { g.Expect(volumeStats(f.Node1, claim)).To(Equal(stats(2*mib, 2))) })
	})
})
