package status

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/term"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// healthy has two nodes with a plugin and a mount each, and a third outside the plugin's placement.
func healthy() *Snapshot {
	ready := corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	s := &Snapshot{Cluster: &v1alpha1.MountpointCluster{}, Operators: []corev1.Pod{{Status: ready}}}
	s.Cluster.Spec.DriverName = names.DefaultDriver
	for _, name := range []string{"Ready", "CSIDriverReady", "StorageClassesReady"} {
		s.Cluster.Status.Conditions = append(s.Cluster.Status.Conditions, metav1.Condition{Type: name, Status: metav1.ConditionTrue, Reason: "Ready"})
	}
	for _, name := range []string{"a", "b"} {
		s.Nodes = append(s.Nodes, corev1.Node{ObjectMeta: named(name),
			Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}})
		s.CSINodes = append(s.CSINodes, storagev1.CSINode{ObjectMeta: named(name), Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: names.DefaultDriver}}}})
		s.Plugins = append(s.Plugins, corev1.Pod{ObjectMeta: named("plugin-" + name), Spec: corev1.PodSpec{NodeName: name}, Status: ready})
		s.Mounts = append(s.Mounts, v1alpha1.S3Mount{ObjectMeta: named("s3m-" + name), Status: v1alpha1.S3MountStatus{Phase: v1alpha1.MountMounted},
			Spec: v1alpha1.S3MountSpec{NodeName: name, Source: v1alpha1.MountSource{VolumeName: "pv", Engine: v1alpha1.EngineRclone},
				Workloads: []v1alpha1.Workload{{Namespace: "team-" + name, Name: "web"}}}})
	}
	s.Nodes = append(s.Nodes, corev1.Node{ObjectMeta: named("windows")})
	return s
}

var _ = Describe("The status", func() {
	DescribeTable("has one problem for", func(object, message string, spoil func(*Snapshot)) {
		s := healthy()
		spoil(s)
		report := Summarize(s, "")
		Expect(report.Healthy).To(BeFalse())
		Expect(report.Problems).To(ConsistOf(And(HaveField("Object", object), HaveField("Message", ContainSubstring(message)))))
	},
		Entry("no operator", "deployment/mountpoint-operator", "out of date", func(s *Snapshot) { s.Operators = nil }),
		Entry("a spec that is not applied", clusterObject, "latest spec", func(s *Snapshot) { s.Cluster.Generation++ }),
		Entry("a node that is down", "node/b", "not Ready", func(s *Snapshot) { s.Nodes[1].Status.Conditions = nil }),
		Entry("mounts without their plugin", "node/b", "no node plugin", func(s *Snapshot) { s.Plugins = s.Plugins[:1] }),
		Entry("a crashing plugin", "node/b", "CrashLoopBackOff", func(s *Snapshot) {
			s.Plugins[1].Status = corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
				{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}}
		}),
		Entry("a taint that stays", "node/a", "still tainted", func(s *Snapshot) { s.Nodes[0].Spec.Taints = []corev1.Taint{{Key: names.TaintNotReady}} }),
		Entry("a mount without a pod", "s3mount/s3m-a", "for team-a/web: Too many pods", func(s *Snapshot) { s.Mounts[0].Spec.Problem = "Too many pods" }),
		Entry("a mount that stays Pending", "s3mount/s3m-a", "still Pending", func(s *Snapshot) {
			s.Time = s.Time.Add(time.Hour)
			s.Mounts[0].Status, s.Mounts[1].Status, s.Mounts[1].CreationTimestamp.Time = v1alpha1.S3MountStatus{}, v1alpha1.S3MountStatus{}, s.Time
		}),
		Entry("data that cannot be reclaimed", "persistentvolume/old", "Secret is gone", func(s *Snapshot) {
			s.Volumes = []corev1.PersistentVolume{{ObjectMeta: metav1.ObjectMeta{Name: "old", Annotations: map[string]string{class.AnnotationReclaimBlocked: "Secret is gone"}}}}
		}),
	)

	Context("after a mount's last pod has gone", func() {
		var s *Snapshot
		var mount *v1alpha1.S3Mount
		BeforeEach(func() {
			s = healthy()
			s.Time, mount = time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC), &s.Mounts[0]
			s.Volumes = []corev1.PersistentVolume{{ObjectMeta: named("left"), Spec: corev1.PersistentVolumeSpec{ClaimRef: &corev1.ObjectReference{Namespace: "shop", Name: "data"}}}}
			mount.Spec.Workloads, mount.Spec.Source.VolumeName = nil, "left"
		})

		It("shows a loss with its files, also in the claim's namespace, until the command that it gives is run", func() {
			s.Plugins = s.Plugins[1:] // A node that has only such a mount needs no plugin.
			mount.Status = v1alpha1.S3MountStatus{Losses: []v1alpha1.Loss{{Time: metav1.NewTime(s.Time.Add(-time.Hour)), Message: "the disk went", Files: []string{"a", "b"}}}}
			for _, namespace := range []string{"", "shop"} {
				Expect(Summarize(s, namespace).Problems).To(ConsistOf(And(
					HaveField("Reason", names.ReasonUploadsLost),
					HaveField("Cause", "for claim shop/data: at 2026-01-01T23:00:00Z on node a: the disk went (files: a, b)"),
					HaveField("Fix", HaveSuffix("kubectl annotate s3mount s3m-a mountpoint-operator.io/losses-seen=2026-01-01T23:00:00Z --overwrite")))))
			}
			Expect(Summarize(s, "team-b").Healthy).To(BeTrue())
			s.Volumes = nil
			Expect(Summarize(s, "").Problems).To(ConsistOf(HaveField("Message", HavePrefix("for volume left: "))))
			mount.Annotations = map[string]string{v1alpha1.AnnotationLossesSeen: "2026-01-01T23:00:00Z"}
			Expect(Summarize(s, "").Healthy).To(BeTrue())
		})

		It("shows held uploads as a problem once the plugin says that they are stuck", func() {
			mount.Status = v1alpha1.S3MountStatus{Phase: v1alpha1.MountDraining, HeldPods: []v1alpha1.HeldPod{{Name: "mp"}}}
			Expect(Summarize(s, "shop")).To(And(HaveField("Healthy", true), HaveField("Mounts", ConsistOf(HaveField("HeldPods", ConsistOf("mp"))))))
			mount.Status.Reason, mount.Status.Message, mount.Status.Fix = names.ReasonUploadsPending, "5 files wait; wait; or discard", "wait; or discard"
			Expect(Summarize(s, "shop").Problems).To(ConsistOf(And(HaveField("Cause", "for claim shop/data: 5 files wait"), HaveField("Fix", "wait; or discard"))))
		})
	})

	It("stays healthy with a warning, and with another namespace's failed mount", func() {
		s := healthy()
		s.Cluster.Status.Conditions = append(s.Cluster.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionHostPIDDisabled, Status: metav1.ConditionTrue})
		s.Mounts[1].Status.Phase = v1alpha1.MountFailed
		Expect(Summarize(s, "team-a")).To(And(HaveField("Healthy", true), HaveField("Warnings", HaveLen(1)), HaveField("Mounts", ConsistOf(HaveField("Name", "s3m-a")))))
	})

	It("prints problems first, and first in each table", func() {
		s := healthy()
		s.Cluster.Status.Conditions[2] = metav1.Condition{Type: "StorageClassesReady", Status: metav1.ConditionFalse, Reason: "InvalidClass", Message: "bad bucket"}
		s.CSINodes = s.CSINodes[:1]
		s.Mounts[1].Status.Phase = v1alpha1.MountRepairing
		var page term.Page
		Summarize(s, "").Print(&page)
		Expect(page.String()).To(Equal(`Problems (3):
  unit/StorageClasses: bad bucket
  node/b: its node plugin is not registered with the kubelet
  s3mount/s3m-b: for team-b/web: the mount is Repairing

UNIT            READY  REASON
StorageClasses  no     InvalidClass
CSIDriver       yes    Ready

NODE  READY  TAINTED  SPARE  MOUNTS  PLUGIN
b     no     no       no     1       plugin-b
a     yes    no       no     1       plugin-a

VOLUME  NODE  PHASE      ENGINE  REPAIRS  MOUNT POD  WORKLOADS
pv      b     Repairing  rclone  0        <none>     team-b/web
pv      a     Mounted    rclone  0        <none>     team-a/web
`))
	})
})
