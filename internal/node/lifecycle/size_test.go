package lifecycle

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

var _ = Describe("A mount's count", func() {
	var (
		s *sim
		p *simPod
	)
	start := func(enforceSize string) {
		s = newSim(Default, v1alpha1.EngineMountpoint)
		s.source.Attributes["enforceSize"] = enforceSize
		s.startPlugin()
		w := s.addWorkload(false)
		s.run(5 * time.Second)
		p = w.conn.pod
	}
	ask := func(token string) string {
		p.state.Recount = token
		p.report()
		s.run(time.Second)
		return s.object.Status.Recount
	}
	count := func(usage v1alpha1.MountUsage) {
		s.edit(func(object *v1alpha1.S3Mount) { object.Spec.Usage = &usage })
		s.run(time.Second)
	}

	It("is asked for once at a time, and sent once to each engine", func() {
		start("true")
		Expect([]string{ask("first"), ask("second"), ask("third")}).To(HaveEach("first"))
		count(v1alpha1.MountUsage{Allowance: 1, Answers: "first"})
		Expect(s.object.Status.Recount).To(Equal("third"))
		Expect(p.sizes).To(HaveLen(1))

		s.startPlugin()
		s.run(5 * time.Second)
		Expect(p.sizes).To(HaveLen(2))
		p.endEngine("it was killed")
		s.run(5 * time.Second)
		Expect(p.sizes).To(And(HaveLen(3), HaveEach(HaveField("Answers", "first"))))
	})

	It("is nothing to a mounter without enforceSize", func() {
		start("false")
		Expect(ask("first")).To(BeEmpty())
		count(v1alpha1.MountUsage{VolumeUsage: v1alpha1.VolumeUsage{Bytes: 1}})
		Expect(p.sizes).To(BeEmpty())
	})
})
