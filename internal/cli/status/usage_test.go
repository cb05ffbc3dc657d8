package status

import (
	"io"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/term"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

var _ = Describe("The status of claims", func() {
	It("has their usage and its age, and warns of those that are full or not counted", func() {
		s := healthy()
		s.Time = time.Date(2026, 1, 1, 12, 5, 0, 0, time.UTC)
		for namespace, record := range map[string]string{
			"a": `{"capacity":1073741824,"bytes":4096,"objects":1,"countedAt":"2026-01-01T12:04:30Z"}`,
			"b": `{"capacity":20971520,"bytes":31457280,"objects":3,"countedAt":"2026-01-01T12:00:00Z","full":true}`,
			"c": `{"capacity":20971520,"problem":"access is denied; allow it"}`,
			"d": "",
		} {
			pv := corev1.PersistentVolume{ObjectMeta: named("pv-" + namespace), Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound}}
			pv.Annotations, pv.Spec.ClaimRef = map[string]string{volume.AnnotationUsage: record}, &corev1.ObjectReference{Namespace: namespace, Name: "data"}
			s.Volumes = append(s.Volumes, pv)
		}
		report, page := Summarize(s, ""), term.NewPage(io.Discard)
		report.Print(page)
		Expect(page.String()).To(HaveSuffix(`
CLAIM   USED       CAPACITY  OBJECTS    AGE        VOLUME
b/data  30.0 MiB   20.0 MiB  3          5m         pv-b
c/data  <unknown>  20.0 MiB  <unknown>  <unknown>  pv-c
a/data  4.0 KiB    1.0 GiB   1          30s        pv-a
`))
		Expect(report.Healthy).To(BeTrue())
		Expect(report.Warnings).To(ConsistOf(HaveField("Reason", names.ReasonVolumeFull), And(HaveField("Reason", names.ReasonUsageUnknown), HaveField("Fix", "allow it"))))
		Expect(Summarize(s, "a")).To(And(HaveField("Usage", ConsistOf(HaveField("Claim", "a/data"))), HaveField("Warnings", BeEmpty())))
	})
})
