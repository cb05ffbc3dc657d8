package lifecycle

import (
	"os"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// serving returns a node with one running workload, and its mount pod.
func serving(engine v1alpha1.Engine) (*sim, *simWorkload, *simPod) {
	GinkgoHelper()
	s := newSim(Default, engine)
	s.startPlugin()
	w := s.addWorkload(false)
	s.run(3 * time.Second)
	Expect(w.running).To(BeTrue())
	return s, w, w.conn.pod
}

var _ = Describe("Files that wait on a mount pod's disk", func() {
	var (
		s   *sim
		w   *simWorkload
		pod *simPod
	)
	BeforeEach(func() {
		s, w, pod = serving(v1alpha1.EngineRclone)
		s.storeDown = true
		w.appendLine()
	})

	It("keep their workload for a minute, and their mount pod until they are stored", func() {
		w.delete()
		s.run(stallTimeout - time.Second)
		Expect(s.workloads).To(HaveLen(1))
		s.run(time.Hour)
		Expect(s.workloads).To(BeEmpty())
		Expect(s.object.Status.Reason).To(Equal(names.ReasonUploadsPending))
		Expect(s.object.Status.Fix).To(HaveSuffix(v1alpha1.AnnotationDiscardUploads + "=" + pod.name))
		s.heal()
		s.expectAllGone()
		Expect(s.stored).To(Equal([]int{1}))
		Expect(s.losses).To(BeEmpty())
	})

	It("get that whole minute, however long a move had been waiting", func() {
		pod.delete()
		s.run(10 * time.Minute)
		Expect(s.reasons()).To(ConsistOf(names.ReasonMoveDelayed))
		w.delete()
		s.run(stallTimeout - time.Second)
		Expect(s.workloads).To(HaveLen(1))
	})

	It("are sent after a reboot, with the workload gone", func() {
		s.reboot()
		w.delete()
		s.heal()
		s.expectAllGone()
		Expect(s.stored).To(Equal([]int{1}))
	})

	It("are not overwritten through a newer mount pod that is up sooner after a reboot", func() {
		pod.crash()
		s.run(5 * time.Second)
		s.edit(s.assignNew)
		s.run(5 * time.Second)
		s.reboot()
		s.heal()
		s.run(5 * time.Second)
		w.appendLine()
		s.run(time.Minute)
		w.appendLine()
		s.expectAllGone()
		s.expectWhole()
	})

	It("are not given up by an annotation that comes after they were stored", func() {
		s.heal()
		s.run(5 * time.Second)
		w.appendLine()
		s.discard(pod)
		s.run(time.Minute)
		Expect(s.reasons()).To(ConsistOf(names.ReasonMountMoved))
		Expect(s.stored).To(Equal([]int{1, 2}))
	})

	It("let their workload go if each engine crashes halfway through them", func() {
		s.storeDown, pod.queuedAt = false, s.now().Add(time.Hour)
		w.delete()
		for range 8 {
			for range 20 {
				pod.state.Uploads.Progress++
				s.run(time.Second)
			}
			pod.endEngine("it panicked")
		}
		Expect(s.workloads).To(BeEmpty())
		Expect(s.object.Status.Reason).To(Equal(names.ReasonUploadsPending))
	})

	DescribeTable("are reported by name when they are lost", func(lose func()) {
		pod.endEngine("it was killed")
		s.run(time.Second)
		lose()
		s.run(5 * time.Second)
		Expect(s.losses).To(ConsistOf(HaveField("Files", []string{"log"})))
		Expect(s.counts[UploadsLost]).To(Equal(1))
		Expect(s.news).To(ContainElement(HaveField("Problem.Cause", HaveSuffix("may be lost: log"))))
	},
		Entry("with the disk", func() { pod.destroy() }),
		Entry("as an admin gives them up", func() { s.discard(pod) }),
	)
})

var _ = Describe("A file that is closed between a move's last look at the queue and its swap", func() {
	var (
		s   *sim
		w   *simWorkload
		old *simPod
	)
	BeforeEach(func() {
		s, w, old = serving(v1alpha1.EngineRclone)
		old.delete()
		for s.loop.mount.current().pod == old.uid() {
			s.run(time.Millisecond)
		}
		w.appendLine()
		Expect(old.queued).To(Equal([]int{1}))
		s.run(100 * time.Millisecond)
		Expect(w.conn.pod).NotTo(BeIdenticalTo(old))
	})

	DescribeTable("is stored before the new engine serves", func(fault func()) {
		fault()
		for range 50 {
			s.run(200 * time.Millisecond)
			w.appendLine()
		}
		Expect(len(s.closed)).To(BeNumerically(">", 10))
		s.expectAllGone()
		s.expectWhole()
	},
		Entry("with no fault", func() {}),
		Entry("if the plugin restarts", func() { s.startPlugin() }),
		Entry("if the old engine dies", func() { old.endEngine("it was killed") }),
		Entry("if the new engine dies", func() { w.conn.pod.endEngine("it was killed") }),
	)

	It("keeps the workloads waiting for a minute at most, and they are told", func() {
		s.storeDown = true
		s.run(protocol.MaxPause - time.Second)
		Expect(w.conn.answers()).To(BeFalse())
		Expect(s.news).To(ContainElement(HaveField("Problem.Cause", MatchRegexp("keeps its callers waiting.*: log$"))))
		s.run(2 * time.Second)
		Expect(w.conn.answers()).To(BeTrue())
	})
})

var _ = It("A move waits for a caller that the old engine has yet to answer, and for its file", func() {
	s, w, old := serving(v1alpha1.EngineRclone)
	slow := *w
	slow.conn.listing = true
	old.delete()
	s.run(5 * time.Second)
	Expect(w.conn.pod).NotTo(BeIdenticalTo(old))
	slow.conn.listing = false
	slow.appendLine()
	for range 10 {
		s.run(time.Second)
		w.appendLine()
	}
	s.expectAllGone()
	Expect(s.stored).To(And(Equal(s.closed), ContainElement(2)))
})

var _ = Describe("A mount", func() {
	It("reports no loss for an engine that died with nothing to send", func() {
		s, _, pod := serving(v1alpha1.EngineRclone)
		pod.delete()
		pod.endEngine("it was killed")
		s.run(time.Minute)
		Expect(s.reasons()).To(ConsistOf(names.ReasonMountRepaired, names.ReasonMountMoved))
		Expect(s.mountPods).NotTo(ContainElement(pod))
	})

	It("cuts off an upload that stands still after a minute, and reports that", func() {
		s, w, _ := serving(v1alpha1.EngineMountpoint)
		s.storeDown = true
		w.appendLine()
		w.delete()
		s.run(stallTimeout - time.Second)
		Expect(s.workloads).To(HaveLen(1))
		s.run(2 * time.Second)
		Expect(s.workloads).To(BeEmpty())
		Expect(s.losses).To(ConsistOf(HaveField("Message", ContainSubstring("was cut off"))))
	})

	It("keeps an engine for an open file after a move, and reports its crash", func() {
		s, w, pod := serving(v1alpha1.EngineMountpoint)
		w.open = w.conn
		pod.delete()
		s.run(time.Hour)
		Expect(w.conn.pod).NotTo(BeIdenticalTo(pod))
		Expect(s.reasons()).To(ConsistOf(names.ReasonMountMoved))
		pod.endEngine("it was killed")
		s.run(time.Second)
		Expect(s.losses).To(ConsistOf(HaveField("Message", ContainSubstring("it was killed"))))
	})

	DescribeTable("reports an out-of-memory kill as one, with the fix", func(kill func(*simPod)) {
		s, _, pod := serving(v1alpha1.EngineMountpoint)
		kill(pod)
		s.run(5 * time.Second)
		Expect(s.news).To(ConsistOf(And(HaveField("Reason", names.ReasonMountRepaired), HaveField("Problem.Reason", names.ReasonEngineOutOfMemory),
			HaveField("Problem.Fix", protocol.FixOutOfMemory), HaveField("Problem.Cause", Not(ContainSubstring("raise"))))))
		Expect(s.object.Status.LastFailure.OutOfMemory).To(BeTrue())
	},
		Entry("of the engine", func(p *simPod) { p.endEngine("it was killed; " + protocol.FixOutOfMemory) }),
		Entry("of its whole container", (*simPod).crash),
	)

	It("takes tokens from the newest pod that is staying", func() {
		from := func(name string, at int64) *target {
			return &target{request: credentials.Request{Secrets: map[string]string{"from": name}}, requested: time.Unix(at, 0)}
		}
		m := Mount{targets: map[string]*target{"a": from("a", 1), "b": from("b", 2), "c": from("c", 3)}}
		m.targets["c"].workload.Deadline = &metav1.Time{}
		Expect(m.request().Secrets["from"]).To(Equal("b"))
		m.targets["a"].leaving, m.targets["b"].leaving = true, true
		Expect(m.request().Secrets["from"]).To(Equal("c"))
	})

	It("shows file names only while all who hear of it are of one namespace", func() {
		s, _, _ := serving(v1alpha1.EngineMountpoint)
		notice := func() string {
			s.post(Noticed{Kind: protocol.Refused, Message: "no", File: "salaries"})
			s.run(time.Second)
			return s.news[len(s.news)-1].Problem.Cause
		}
		Expect(notice()).To(ContainSubstring("salaries"))
		stranger := s.addWorkload(false)
		stranger.namespace = "other"
		s.run(time.Second)
		Expect(notice()).NotTo(ContainSubstring("salaries"))
		stranger.delete()
		s.run(time.Second)
		Expect(notice()).NotTo(ContainSubstring("salaries"))
	})

	DescribeTable("passes on the fix of a mounter's notice, and takes none from a file's name", func(kind protocol.NoticeKind, message, fix string) {
		s, _, _ := serving(v1alpha1.EngineMountpoint)
		s.post(Noticed{Kind: kind, Message: message, File: "a; b"})
		s.run(time.Second)
		Expect(s.news[len(s.news)-1].Problem).To(And(HaveField("Fix", fix), MatchError(HaveSuffix(`reports, for "a; b": `+message))))
	},
		Entry("for a refusal", protocol.Refused, "a delete was refused; add allow-delete", "add allow-delete"),
		Entry("for one without a fix", protocol.Refused, "a read failed", ""),
		Entry("but not for a loss", protocol.UploadFailed, "a file was not stored; allow s3:PutObject", ""))

	It("tells of an untested engine, and not of a refusal that it has provoked in a released mount pod", func() {
		s, _, _ := serving(v1alpha1.EngineMountpoint)
		before := len(s.news)
		s.post(Noticed{Kind: protocol.Refused, Message: "a change of mode, owner, times or size was refused: Mountpoint cannot change a stored file"})
		s.post(Noticed{Kind: protocol.UnknownVersion, Message: "the mount pod's image has mount-s3 0.1"})
		s.run(time.Second)
		Expect(s.news[before:]).To(ConsistOf(HaveField("Problem.Reason", "EngineUntested")))
	})

	It("opens a record of format 1 whole", func() {
		stored, err := os.ReadFile("testdata/records-v1/s3m-1.json")
		Expect(err).NotTo(HaveOccurred())
		m, err := Restore(stored)
		Expect(err).NotTo(HaveOccurred())
		Expect(m.record()).To(MatchJSON(stored))
	})
})
