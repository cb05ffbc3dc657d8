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
