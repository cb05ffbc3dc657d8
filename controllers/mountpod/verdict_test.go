package mountpod

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

var _ = Describe("judge", func() {
	now := time.Now()
	var mount *v1alpha1.S3Mount
	var pod *corev1.Pod
	decide := func() verdict { return judge(mount, pod, func(types.UID) bool { return true }, now) }

	BeforeEach(func() {
		pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "mp", UID: "pod", CreationTimestamp: metav1.NewTime(now)}}
		mount = &v1alpha1.S3Mount{
			Spec:   v1alpha1.S3MountSpec{Workloads: []v1alpha1.Workload{{UID: "app"}}, MountPod: &v1alpha1.MountPodReference{Name: "mp", UID: "pod"}},
			Status: v1alpha1.S3MountStatus{Published: []types.UID{"app"}},
		}
	})

	DescribeTable("backs off from pods that fail without having served",
		func(before int, age, wait time.Duration, after int) {
			mount.Spec.MountPod.Failures, pod.Status.Phase = int32(before), corev1.PodFailed
			pod.CreationTimestamp = metav1.NewTime(now.Add(-age))
			v := decide()
			Expect(v.wait).To(Equal(wait))
			Expect(v.replace).To(Equal(wait == 0))
			Expect(v.failures).To(BeEquivalentTo(after))
		},
		Entry("not the first", 0, time.Duration(0), time.Duration(0), 1),
		Entry("nor the second", 1, time.Duration(0), time.Duration(0), 2),
		Entry("4 s for the third", 2, time.Second, 3*time.Second, 0),
		Entry("and then replaces it", 2, 4*time.Second, time.Duration(0), 3),
		Entry("never more than a minute", 1<<30, time.Duration(0), time.Minute, 0),
		Entry("and starts afresh after one that lasted", 9, time.Hour, time.Duration(0), 0),
	)

	It("replaces a pod that served at once, however many failed before", func() {
		mount.Spec.MountPod.Failures, mount.Status.ServingPod, pod.Status.Phase = 9, pod.UID, corev1.PodFailed
		Expect(decide()).To(Equal(verdict{replace: true, cause: "mount pod mp failed"}))
	})

	It("replaces a lost pod for a terminating workload only while that has the volume", func() {
		pod, mount.Spec.Workloads[0].Deadline = nil, new(metav1.NewTime(now))
		Expect(decide().replace).To(BeTrue())
		mount.Status.Published = nil
		Expect(decide().replace).To(BeFalse())
	})

	It("replaces an evicted pod for a terminating workload once it crashes, as the kubelet will not restart it", func() {
		pod.DeletionTimestamp, mount.Spec.Workloads[0].Deadline = new(metav1.NewTime(now)), new(metav1.NewTime(now))
		Expect(decide().replace).To(BeFalse())
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "mounter", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137}}}}
		Expect(decide().replace).To(BeTrue())
	})

	It("keeps a held pod through any number of crashes, and says how to give its files up", func() {
		mount.Name, mount.Status.HeldPods = "s3m", []v1alpha1.HeldPod{{Name: pod.Name, UID: pod.UID}}
		pod.Status = corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			Name: "mounter", RestartCount: 99, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		}}}
		Expect(decide()).To(Equal(verdict{problem: keptForUploads(mount, pod)}))
		Expect(decide().problem.Fix).To(HaveSuffix("kubectl annotate s3mount s3m mountpoint-operator.io/discard-uploads=mp --overwrite"))
		mount.Status.HeldPods[0].UID = "another"
		Expect(decide().replace).To(BeTrue())
	})

	DescribeTable("meets a crashed container",
		func(engine v1alpha1.Engine, restarts int, replace bool) {
			mount.Spec.Source.Engine = engine
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
				Name: "mounter", RestartCount: int32(restarts), State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137}},
			}}
			Expect(decide().replace).To(Equal(replace))
		},
		Entry("by waiting for its first restart", v1alpha1.EngineMountpoint, 0, false),
		Entry("by replacing one whose restart will be delayed", v1alpha1.EngineMountpoint, 1, true),
		Entry("by keeping rclone's queue until the kubelet reports a back-off", v1alpha1.EngineRclone, 1, false),
	)
})
