package lifecycle

import (
	"maps"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

var _ = Describe("A model's mount", func() {
	var (
		s *sim
		w *simWorkload
	)
	BeforeEach(func() {
		s = newSim(Default, v1alpha1.EngineMountpoint)
		maps.Copy(s.source.Attributes, modelAttributes)
		s.startPlugin()
		w = s.addWorkload(false)
	})
	// leave ends the workload once all is preloaded, and returns the connection that is kept.
	leave := func() *simConn {
		GinkgoHelper()
		s.run(2 * simPreloadTime)
		kept := w.conn
		w.delete()
		s.run(time.Second)
		Expect(s.workloads).To(BeEmpty())
		Expect(s.object.Status.Phase).To(Equal(v1alpha1.MountKept))
		return kept
	}

	It("is given to its workload while it preloads, and preloads again after a repair but not after the plugin's restart", func() {
		s.run(3 * time.Second)
		Expect(w.running).To(BeTrue())
		Expect(s.object.Status.Preload.Phase).To(Equal(v1alpha1.PreloadLoading))
		s.run(simPreloadTime)
		s.startPlugin()
		s.run(2 * simPreloadTime)
		Expect(s.reasons()).To(Equal([]string{names.ReasonPreloaded}))
		Expect(s.object.Status.Preload.Phase).To(Equal(v1alpha1.PreloadComplete))
		w.conn.pod.endEngine("it was killed")
		s.run(2 * simPreloadTime)
		Expect(s.reasons()).To(Equal([]string{names.ReasonPreloaded, names.ReasonMountRepaired, names.ReasonPreloaded}))
	})

	It("serves, and says so once, where the node forbids a read-ahead", func() {
		s.sysReadOnly = true
		s.run(5 * time.Second)
		Expect(w.running).To(BeTrue())
		Expect(s.news).To(ConsistOf(And(HaveField("Reason", names.ReasonReadAheadNotSet), HaveField("Problem.Cause", HaveSuffix("read-only file system")))))
	})

	It("has a queue of one while its mounter says that one file is open, and at no other time", func() {
		s.run(3 * time.Second)
		say := func(one bool) int {
			w.conn.pod.state.OneFile = one
			w.conn.pod.report()
			s.run(time.Second)
			return w.conn.queue
		}
		Expect(w.conn.queue).To(Equal(volume.ReadQueue))
		Expect(say(true)).To(Equal(1))
		Expect(say(false)).To(Equal(volume.ReadQueue))
		Expect(say(true)).To(Equal(1))

		s.loop.Leave()
		Expect(w.conn.queue).To(Equal(volume.ReadQueue))
		s.startPlugin()
		s.run(time.Second)
		Expect(w.conn.queue).To(Equal(1))

		w.conn.pod.state.OneFile = false // No plugin hears of that.
		s.startPlugin()
		s.run(time.Second)
		Expect(w.conn.queue).To(Equal(volume.ReadQueue))

		Expect(say(true)).To(Equal(1))
		w.conn.pod.endEngine("it was killed")
		s.run(5 * time.Second)
		Expect(w.conn.queue).To(Equal(volume.ReadQueue))
	})

	It("does not hold its last workload for the preload, and finishes that while it is kept", func() {
		s.run(3 * time.Second)
		w.delete()
		s.run(time.Second)
		Expect(s.workloads).To(BeEmpty())
		s.run(simPreloadTime + time.Second)
		Expect(s.object.Status).To(And(HaveField("Phase", v1alpha1.MountKept), HaveField("Preload.Phase", v1alpha1.PreloadComplete)))
	})

	It("holds its last workload until the uploads are stored", func() {
		s.run(3 * time.Second)
		s.storeDown = true
		w.appendLine()
		w.delete()
		s.run(stallTimeout / 2)
		Expect(s.workloads).To(HaveLen(1))
	})

	It("goes to the next workload as it is, across the plugin's restart, and ends on time", func() {
		kept := leave()
		s.startPlugin()
		s.run(simKeepTime / 2)
		w = s.addWorkload(false)
		Expect(leave()).To(BeIdenticalTo(kept))
		s.run(simKeepTime - 2*time.Second)
		Expect(kept.dead).To(BeFalse())
		s.run(3 * time.Second)
		Expect(s.object).To(BeNil())
		Expect(s.reasons()).To(Equal([]string{names.ReasonPreloaded}))
	})

	It("ends on time while the controller is down", func() {
		s.run(2 * simPreloadTime)
		kept := w.conn
		w.delete()
		s.runController()
		s.apiDown = true
		s.run(simKeepTime - time.Second)
		Expect(kept.dead).To(BeFalse())
		s.run(2 * time.Second)
		Expect(kept.dead).To(BeTrue())
	})

	DescribeTable("ends at once while it is kept, without a repair or a loss", func(end func(*simPod)) {
		end(leave().pod)
		s.run(3 * time.Second)
		Expect(s.mountPods).To(BeEmpty())
		Expect(s.conns).To(HaveLen(1))
		Expect(s.counts).To(BeEmpty())
	},
		Entry("when its pod is evicted", (*simPod).delete),
		Entry("when its pod is destroyed", (*simPod).destroy),
		Entry("when its engine dies", func(p *simPod) { p.endEngine("it was killed") }),
		Entry("when its engine died while the plugin was down", func(p *simPod) {
			s.stopPlugin()
			p.endEngine("it was killed")
			s.startPlugin()
		}),
	)
})
