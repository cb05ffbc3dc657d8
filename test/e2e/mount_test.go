package e2e

import (
	"fmt"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

const hundredMiB = 100 << 20

var _ = Describe("A static volume", func() {
	It("serves pods on two nodes, through one mount pod on each that goes with its last pod", func() {
		volume := f.NewVolume()
		var near []*corev1.Pod
		for i := range 3 {
			near = append(near, f.CreatePod(fmt.Sprint("near", i), framework.Mount(volume), framework.OnNode(f.Node1), framework.NonRoot()))
		}
		far := f.StartPod("far", framework.Mount(volume), framework.OnNode(f.Node2))
		f.WaitRunning(near...)

		By("sharing a mount pod on each node")
		Expect(f.MountPods()).To(ConsistOf(HaveField("Spec.NodeName", "node1"), HaveField("Spec.NodeName", "node2")))
		Expect(f.MountOf(near[0]).Spec.Workloads).To(HaveLen(3))
		mountPod := f.MountPodOf(near[0])

		By("carrying 100 MiB from one node to the other, and a line back")
		f.Sh(near[0], fmt.Sprintf("workload write big=%d", hundredMiB))
		Eventually(f.Whole).WithArguments(volume.Bucket, "big", int64(hundredMiB)).WithPolling(time.Second).Should(Succeed())
		sum, err := data.Sum(data.Content("big", hundredMiB))
		Expect(err).NotTo(HaveOccurred())
		Expect(f.Sh(far, "sha256sum /data/big")).To(HavePrefix(sum))
		f.Sh(far, "echo hello >/data/reply")
		Eventually(f.TrySh).WithArguments(near[1], "cat /data/reply").Should(Equal("hello\n"))

		By("keeping the mount pod for the last pod, and no longer")
		f.Delete(near[0], near[1])
		Expect(f.Sh(near[2], "cat /data/reply")).To(Equal("hello\n"))
		Expect(f.MountPodOf(near[2]).UID).To(Equal(mountPod.UID))
		f.Delete(near[2])
		framework.Within(5*time.Second, "the mount pod goes after its last pod", func(g Gomega) {
			g.Expect(f.Gone(mountPod)).To(BeTrue())
		})
		Expect(f.Node1.FUSEMounts()).To(BeEmpty())
		Expect(f.Sh(far, "cat /data/reply")).To(Equal("hello\n"))
	})

	It("is shared by a read-only pod and a writer in either order, each with its own rights", func() {
		volume := f.NewVolume()
		f.S3.Put(volume.Bucket, "file", []byte("text"))
		start := func(name string, node *framework.Node, mount framework.PodOption) *corev1.Pod {
			return f.CreatePod(name, mount, framework.OnNode(node))
		}
		reader1, writer2 := start("reader1", f.Node1, framework.MountReadOnly(volume)), start("writer2", f.Node2, framework.Mount(volume))
		f.WaitRunning(reader1, writer2)
		writer1, reader2 := start("writer1", f.Node1, framework.Mount(volume)), start("reader2", f.Node2, framework.MountReadOnly(volume))
		f.WaitRunning(writer1, reader2)

		for reader, writer := range map[*corev1.Pod]*corev1.Pod{reader1: writer1, reader2: writer2} {
			Expect(f.MountOf(reader).Name).To(Equal(f.MountOf(writer).Name))
			f.Sh(writer, "echo new >/data/"+writer.Name)
			Expect(f.Sh(reader, "cat /data/file /data/"+writer.Name)).To(Equal("textnew\n"))
			for _, change := range []string{"echo no >/data/refused", "rm /data/file"} {
				Expect(f.TrySh(reader, change)).Error().To(MatchError(ContainSubstring("Read-only file system")))
			}
		}
		Eventually(f.S3.List).WithArguments(volume.Bucket, "").Should(ConsistOf("file", "writer1", "writer2"))
	})

	It("tells why it cannot mount, leaves nothing behind, and mounts once the cause is fixed", func() {
		secret := f.KeySecret(f.Namespace, "keys", f.S3.AccessKey, "not-the-right-key")
		f.Create(secret)
		noBucket := f.NewVolume(framework.WithBucket("missing-" + f.Namespace))
		wrongKey := f.NewVolume(framework.WithSecret(secret))
		// Admission would refuse this option for the other engines in a new volume. In an edit it only warns.
		badOption := f.NewVolume()
		f.Update(badOption.PV, func() { badOption.PV.Spec.MountOptions = append(badOption.PV.Spec.MountOptions, "no-such-option") })
		reasons := map[*framework.Volume]string{
			noBucket:  `(?i)bucket does not exist|NoSuchBucket|directory not found`,
			wrongKey:  `(?i)SignatureDoesNotMatch|signature .*does not match|Forbidden`,
			badOption: `unexpected argument '--no-such-option'|"no-such-option": the (s3fs|rclone) engine`,
		}
		waiting, doomed := map[*framework.Volume]*corev1.Pod{}, map[*framework.Volume]*corev1.Pod{}
		start := time.Now()
		for volume := range reasons {
			doomed[volume] = f.CreatePod("doomed-"+volume.PV.Name, framework.Mount(volume), framework.OnNode(f.Node1))
		}
		for volume, reason := range reasons {
			framework.WithinSince(start, 10*time.Second, "an event gives the reason", func(g Gomega) {
				g.Expect(f.EventText(doomed[volume])).To(MatchRegexp(reason))
			})
			waiting[volume] = f.CreatePod("waiting-"+volume.PV.Name, framework.Mount(volume), framework.OnNode(f.Node2))
		}

		By("deleting the pods on one node")
		mountPods, err := f.MountPods()
		Expect(err).NotTo(HaveOccurred())
		f.Delete(doomed[noBucket], doomed[wrongKey], doomed[badOption])
		Eventually(func(g Gomega) {
			g.Expect(f.Mounts()).NotTo(ContainElement(HaveField("Spec.NodeName", "node1")))
			g.Expect(f.MountPods()).NotTo(ContainElement(HaveField("Spec.NodeName", "node1")))
			g.Expect(f.Node1.FUSEMounts()).To(BeEmpty())
			for _, pod := range mountPods {
				if pod.Spec.NodeName == "node1" {
					g.Expect(f.Processes(&pod)).To(BeEmpty())
				}
			}
		}).Should(Succeed())

		By("fixing each cause for the pods on the other")
		for volume, reason := range reasons {
			Eventually(f.EventText).WithArguments(waiting[volume]).Should(MatchRegexp(reason))
		}
		f.S3.MakeBucket(noBucket.Bucket)
		f.Update(secret, func() { secret.Data = f.DriverSecret("").Data })
		f.Update(badOption.PV, func() { badOption.PV.Spec.MountOptions = noBucket.PV.Spec.MountOptions })
		for volume, pod := range waiting {
			f.WaitRunning(pod)
			f.Sh(pod, "echo fixed >/data/file")
			Eventually(f.S3.Get).WithArguments(volume.Bucket, "file").Should(BeEquivalentTo("fixed\n"))
		}
	})

	It("gives a reader no error while the operator, the controller, the node plugin and the kubelet are killed", func() {
		volume := f.NewVolume()
		f.S3.Put(volume.Bucket, "file", []byte("text"))
		reader := f.StartPod("reader", framework.Mount(volume), framework.OnNode(f.Node1), framework.NonRoot(), framework.Workload("read"))
		engine := f.EngineProcess(f.MountPodOf(reader))

		for _, component := range []names.Component{names.ComponentOperator, names.ComponentController, names.ComponentNode} {
			By("killing the " + string(component))
			f.WaitForProgress(reader)
			pods, err := f.ComponentPods(component)
			Expect(err).NotTo(HaveOccurred())
			Expect(pods).NotTo(BeEmpty())
			killed := map[*corev1.Pod]framework.Process{}
			for _, pod := range pods {
				killed[&pod] = f.Process(&pod, names.Binary)
				killed[&pod].Signal(syscall.SIGKILL)
			}
			for pod, old := range killed {
				Eventually(func() int { return f.Process(pod, names.Binary).PID }).ShouldNot(Equal(old.PID))
			}
		}
		By("killing the kubelet")
		f.Node1.RestartKubelet()

		By("sharing the same mount with a new pod")
		late := f.StartPod("late", framework.Mount(volume), framework.OnNode(f.Node1))
		Expect(f.Sh(late, "cat /data/file")).To(Equal("text"))
		Expect(f.EngineProcess(f.MountPodOf(late)).PID).To(Equal(engine.PID))
		Expect(f.WaitForProgress(reader)).To(HaveField("Errors", 0))
		Expect(f.Restarts(reader)).To(BeZero())
	})

	It("loses nothing of a Job that writes to a slow S3 from several threads and exits at once", func() {
		proxy := f.StartProxy()
		proxy.Slow(2 * time.Second)
		volume := f.NewVolume(framework.WithEndpoint(proxy.URL))
		files := map[string]int64{"big": hundredMiB, "empty": 0, "small": 1, "medium": 9 << 20}
		args := []string{"write"}
		for name, size := range files {
			args = append(args, fmt.Sprintf("%s=%d", name, size))
		}
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "writer"}, Spec: batchv1.JobSpec{
			BackoffLimit: new(int32(0)),
			Template:     f.PodTemplate("writer", framework.Mount(volume), framework.NonRoot(), framework.Once(), framework.Workload(args...)),
		}}
		f.Create(job)
		Eventually(func() (int32, error) {
			err := f.Refresh(job)
			return job.Status.Succeeded + job.Status.Failed, err
		}).ShouldNot(BeZero())
		Expect(job.Status.Failed).To(BeZero())

		// Once the mount pod is gone nothing more can arrive.
		Eventually(f.MountPods).Should(BeEmpty())
		Expect(proxy.Requests()).NotTo(BeZero())
		for name, size := range files {
			Expect(f.Whole(volume.Bucket, name, size)).To(Succeed())
		}
	})
})
