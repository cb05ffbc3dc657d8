package node

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/record"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

var _ = Describe("A mount with a write cache", func() {
	var m *mount
	var events *record.FakeRecorder

	BeforeEach(func() {
		events = record.NewFakeRecorder(10)
		m = newMount(&Plugin{log: GinkgoLogr, api: &API{}, events: events, dirs: newDirs(GinkgoT().TempDir(), "driver")}, newRecord("m"))
		m.now, m.Source.Engine = time.Now(), v1alpha1.EngineRclone
		m.Current, m.Targets["/t"], m.Pods["pod"] = &connection{Source: m.Latest.Next(), Pod: "pod"}, &target{}, &servedPod{Name: "mp"}
	})

	It("gives its last uploads the whole time, however long a move had been waiting", func() {
		m.move.wanted = m.now
		Expect(m.settled(m.Current)).To(BeFalse())
		m.now = m.now.Add(time.Hour)
		m.Targets["/t"].Leaving = true
		Expect(m.drained()).To(BeFalse())
		m.now = m.now.Add(stallTimeout - time.Second)
		Expect(m.drained()).To(BeFalse())
		m.now = m.now.Add(time.Second)
		Expect(m.drained()).To(BeTrue())
		Expect(events.Events).To(Receive(ContainSubstring("was cut off")))
	})

	It("keeps a live connection until a sweep has looked for it", func() {
		old := m.Current
		m.sweeps.left = []handover.Outcome{{Old: m.Latest}}
		m.Current = &connection{Source: old.Source.Next()}
		m.beginHandover(old)
		old.drain.unused = true
		Expect(m.abandoned(old)).To(BeFalse())
	})

	DescribeTable("tells what is lost with a dead engine's pod", func(left protocol.Uploads, event OmegaMatcher) {
		m.links["pod"] = &link{session: &session{state: protocol.State{Connection: m.Current.Source.String(), Phase: protocol.Exited, Uploads: left}}}
		m.bury(m.Current, protocol.Exit{})
		m.releasePod("pod", m.Pods["pod"])
		Expect(events.Events).To(event)
	},
		Entry("by name", protocol.Uploads{Pending: 2, Names: []string{"a", "b"}}, Receive(HaveSuffix("may be lost: a, b"))),
		Entry("unless that is nothing", protocol.Uploads{}, BeEmpty()),
	)
})
