package explain

import (
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

var _ = Describe("explain on a copy", func() {
	const progress = `copying the claim "data": 3 of 9 objects, 1.0 MiB of 4.0 GiB`
	copying := warning(time.Minute, names.ReasonCopying, progress)
	copying.Type = corev1.EventTypeNormal
	failure := warning(time.Minute, "ProvisioningFailed", "AccessDenied; allow s3:GetObject")

	It("gives a claim's progress or its failure, whichever came last", func() {
		s := newScene().dynamic()
		s.ClaimEvents = []corev1.Event{failure, copying}
		Expect(s.diagnose().Volumes[0].Links).To(ContainElement(Link{Name: LinkClaim, State: Waiting, Detail: progress + ", reported 60s ago"}))
		s.ClaimEvents = []corev1.Event{copying, failure}
		Expect(s.diagnose().Volumes[0].Fix).To(Equal("allow s3:GetObject"))
	})

	failed := &snapshotv1.VolumeSnapshotStatus{Error: &snapshotv1.VolumeSnapshotError{Message: &failure.Message}}
	DescribeTable("gives a snapshot's state", func(verdict Verdict, text string, status *snapshotv1.VolumeSnapshotStatus, events ...corev1.Event) {
		report := Diagnose(&Evidence{Snapshot: &Snapshot{&snapshotv1.VolumeSnapshot{Status: status}, events}}, now)
		Expect(report.Verdict).To(Equal(verdict))
		Expect(report.Volumes[0].Links[0].Detail + "|" + report.Volumes[0].Fix).To(ContainSubstring(text))
	},
		Entry("when it is ready", Healthy, "is ready", &snapshotv1.VolumeSnapshotStatus{ReadyToUse: new(true)}, copying),
		Entry("when it has failed", Problem, "|allow s3:GetObject", failed, copying, failure),
		Entry("when it goes on after a failure", Unknown, progress, failed, failure, copying),
		Entry("when nothing takes it up", Problem, "SnapshotControllerDown", nil))
})
