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

var _ = DescribeTable("The next spare waits", func(uid types.UID, age time.Duration, phase corev1.PodPhase, left time.Duration) {
	p := &pass{now: time.Now(), nodeView: &nodeView{pods: map[types.UID]*corev1.Pod{"app": {Status: corev1.PodStatus{Phase: phase}}}}}
	mount := &v1alpha1.S3Mount{ObjectMeta: metav1.ObjectMeta{UID: uid, CreationTimestamp: metav1.NewTime(p.now.Add(-age))}}
	mount.Spec.Workloads = []v1alpha1.Workload{{UID: "app"}}
	Expect(p.headStartLeft(mount)).To(Equal(left))
},
	Entry("for the workload of a mount that is being made", types.UID(""), time.Hour, corev1.PodPending, headStart),
	Entry("for the rest of that time", types.UID("mount"), time.Second, corev1.PodPending, headStart-time.Second),
	Entry("no longer once the workload has started", types.UID("mount"), time.Second, corev1.PodRunning, time.Duration(0)),
	Entry("not for an older mount", types.UID("mount"), time.Minute, corev1.PodPending, time.Duration(0)),
	Entry("not for a clock that is far ahead", types.UID("mount"), -time.Hour, corev1.PodPending, time.Duration(0)),
)

var _ = DescribeTable("The next spare, once its own workload has started, waits", func(age time.Duration, phase corev1.PodPhase, problem string, left time.Duration) {
	p := &pass{now: time.Now(), nodeView: &nodeView{pods: map[types.UID]*corev1.Pod{
		"own": {Status: corev1.PodStatus{Phase: corev1.PodRunning}}, "other": {Status: corev1.PodStatus{Phase: phase}},
	}}}
	mountOf := func(name types.UID, age time.Duration) v1alpha1.S3Mount {
		return v1alpha1.S3Mount{
			ObjectMeta: metav1.ObjectMeta{Name: string(name), UID: name, CreationTimestamp: metav1.NewTime(p.now.Add(-age))},
			Spec:       v1alpha1.S3MountSpec{Workloads: []v1alpha1.Workload{{UID: name}}},
		}
	}
	p.mounts = []v1alpha1.S3Mount{mountOf("own", 3*time.Second), mountOf("other", age)}
	p.mounts[1].Spec.Problem = problem
	Expect(p.headStartLeft(&p.mounts[0])).To(Equal(left))
},
	Entry("for that of another new mount, but no longer than for its own", time.Second, corev1.PodPending, "", headStart-3*time.Second),
	Entry("not for one that has started", time.Second, corev1.PodRunning, "", time.Duration(0)),
	Entry("not for one that has waited long", time.Minute, corev1.PodPending, "", time.Duration(0)),
	Entry("not for one whose mount has no pod", time.Second, corev1.PodPending, "the node is full", time.Duration(0)),
)

var _ = It("The next spare does not wait for a workload whose other mount has no pod", func() {
	p := &pass{now: time.Now(), nodeView: &nodeView{pods: map[types.UID]*corev1.Pod{"workload": {}}}}
	for _, name := range []string{"served", "stuck"} {
		p.mounts = append(p.mounts, v1alpha1.S3Mount{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.S3MountSpec{Workloads: []v1alpha1.Workload{{UID: "workload"}}}})
	}
	Expect(p.headStartLeft(&p.mounts[0])).To(Equal(headStart))
	p.mounts[1].Spec.Problem = "the node is full"
	Expect(p.headStartLeft(&p.mounts[0])).To(BeZero())
})
