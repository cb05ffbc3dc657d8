package explain

import (
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

var _ = Describe("Written files", func() {
	const day = 24 * time.Hour
	blames := func(reason string, cause, fix OmegaMatcher) OmegaMatcher {
		return HaveField("Volumes", ConsistOf(And(
			HaveField("Verdict", Problem), HaveField("Links", ContainElement(Link{LinkUploads, Broken, reason})), HaveField("Cause", cause), HaveField("Fix", fix))))
	}

	It("that were lost days ago are a claim's problem, with the earlier losses as notes", func() {
		report := newScene().unused().lost(3*day, "older").lost(day, "a", "b").diagnose()
		Expect(report).To(blames(names.ReasonUploadsLost,
			Equal("at 2025-12-31T12:00:00Z on node node1: the disk went (files: a, b)"),
			HaveSuffix("kubectl annotate s3mount s3m-data mountpoint-operator.io/losses-seen=2025-12-31T12:00:00Z --overwrite")))
		Expect(report.Volumes[0].Notes).To(ConsistOf(HavePrefix("No pod uses"), ContainSubstring("(files: older)")))
	})

	It("that were lost are a running pod's problem until they are marked as seen, though the event remains", func() {
		s := newScene().lost(time.Minute).event(time.Minute, names.ReasonUploadsLost, "lost")
		Expect(s.diagnose()).To(blames(names.ReasonUploadsLost, ContainSubstring("the disk went"), Not(BeEmpty())))
		s.mount.Annotations = map[string]string{v1alpha1.AnnotationLossesSeen: now.Format(time.RFC3339)}
		Expect(s.diagnose().Verdict).To(Equal(Healthy))
	})

	It("that were lost from an inline volume are its pod's problem", func() {
		s := newScene().lost(time.Minute)
		s.Storage, s.Volume.CSI = &Storage{}, &corev1.CSIVolumeSource{Driver: names.DefaultDriver}
		Expect(s.diagnose()).To(blames(names.ReasonUploadsLost, ContainSubstring("the disk went"), Not(BeEmpty())))
	})

	It("that were lost are noted when an earlier link is broken", func() {
		s := newScene().lost(day)
		s.host.Plugin.Value = nil
		Expect(s.diagnose().Volumes).To(ConsistOf(And(HaveField("Reason", reasonPluginDown), HaveField("Notes", ContainElement(ContainSubstring("the disk went"))))))
	})

	It("that are held after their pod has gone are the claim's problem, before a loss", func() {
		s := newScene().unused().lost(day)
		status := &s.mount.Status
		status.Phase, status.Reason, status.Message, status.Fix = v1alpha1.MountDraining, names.ReasonUploadsPending, "5 files wait; discard them", "discard them"
		Expect(s.diagnose()).To(blames(names.ReasonUploadsPending, Equal("5 files wait"), Equal("discard them")))
	})

	It("that were lost show to a tenant through the events of the pod that has gone, and of this volume alone", func() {
		s := newScene().tenant().unused()
		event := warning(time.Minute, names.ReasonUploadsLost, `Volume "other-pv" lost files`)
		event.InvolvedObject.Name = "job"
		s.LossEvents = []corev1.Event{event}
		Expect(s.diagnose()).To(HaveField("Summary", HaveSuffix("is healthy, as far as your rights show.")))
		s.LossEvents[0].Message = `Volume "data-pv" lost files`
		Expect(s.diagnose()).To(blames(names.ReasonUploadsLost, Equal(`pod job was told 60s ago: Volume "data-pv" lost files`), ContainSubstring("write the missing files again")))
	})

	It("are not taken for safe when the S3Mounts cannot be listed", func() {
		s := newScene().unused()
		Expect(s.diagnose().Verdict).To(Equal(Healthy))
		s.Mounts.Err = errors.New("timeout")
		Expect(s.diagnose().Verdict).To(Equal(Unknown))
	})
})
