package lifecycle

import (
	"errors"
	"fmt"
	"maps"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

var scopedAttributes = map[string]string{"scopeCredentials": "true", "defaultMountOptions": "true"}

// simLease is how long the keys of a simSTS last.
const simLease = 2 * time.Minute

type simSTS struct {
	down, hangs bool
	granted     int
	warning     string
}

func (c simCluster) Lease(_ v1alpha1.MountSource, identity protocol.Credentials) (protocol.Credentials, error) {
	if c.sts.hangs {
		panic(blocked{})
	}
	if c.sts.down {
		return protocol.Credentials{}, errors.New("STS is down")
	}
	c.sts.granted++
	keys := &protocol.Keys{ID: fmt.Sprint(c.sts.granted), Expires: c.now().Add(simLease)}
	return protocol.Credentials{Description: identity.Description + ", leased", Keys: keys, Warning: c.sts.warning}, nil
}

// takeKeys checks that a mount pod is sent a lease, and nothing else, exactly when its volume asks for that.
func (p *simPod) takeKeys(request protocol.Request) {
	if request.Mount != nil {
		request.Credentials = &request.Mount.Credentials
	}
	if sent := request.Credentials; sent != nil {
		p.sim.must((sent.Keys != nil) == (p.sim.source.Attributes["scopeCredentials"] != ""), p.name+" is sent the wrong kind of keys")
		p.keys = sent.Keys
	}
}

var _ = Describe("Leased keys", func() {
	var s *sim
	var w *simWorkload
	BeforeEach(func() {
		s = newSim(Default, v1alpha1.EngineRclone)
		maps.Copy(s.source.Attributes, scopedAttributes)
		s.startPlugin()
		w = s.addWorkload(false)
	})
	timeLeft := func() time.Duration { return w.conn.pod.keys.Expires.Sub(s.now()) }

	It("are renewed at half their life, under the same engine", func() {
		s.run(simLease/2 - time.Second)
		conn := w.conn
		Expect(s.sts.granted).To(Equal(1))
		s.run(simLease)
		Expect(s.sts.granted).To(Equal(3))
		Expect(timeLeft()).To(BeNumerically(">", simLease/2))
		Expect(w.conn).To(BeIdenticalTo(conn))
		Expect(s.object.Status.Identity).To(Equal("keys, leased"))
		Expect(s.news).To(BeEmpty())
	})

	It("that reach too far are used, with a warning for each", func() {
		s.sts.warning = "is scoped only in part; give it a Secret"
		s.run(simLease/2 - time.Second)
		Expect(w.running).To(BeTrue())
		Expect(s.reasons()).To(Equal([]string{names.ReasonVolumeWarning}))
		s.run(simLease / 2)
		Expect(s.reasons()).To(HaveLen(2))
		Expect(s.object.Status.Reason).To(BeEmpty())
	})

	It("follow a changed Secret at once, and not each new token", func() {
		s.identity.WebIdentity = &protocol.WebIdentity{Token: "first"}
		s.run(15 * time.Second)
		s.identity.WebIdentity = &protocol.WebIdentity{Token: "second"}
		s.run(15 * time.Second)
		Expect(s.sts.granted).To(Equal(1))
		s.identity.Keys = &protocol.Keys{ID: "rotated"}
		s.run(refreshInterval + time.Second)
		Expect(w.conn.pod.keys.ID).To(Equal("2"))
	})

	It("hold up a first mount while STS is down, and say why", func() {
		s.sts.down = true
		s.run(15 * time.Second)
		Expect(w.running).To(BeFalse())
		Expect(s.conns).To(BeEmpty())
		Expect(s.object.Status.Message).To(HaveSuffix("cannot be mounted: STS is down"))
		s.sts.down = false
		s.run(3 * time.Second)
		Expect(w.running).To(BeTrue())
	})

	DescribeTable("see a mount through a plugin's restart, a repair and a move", func(fault simSTS) {
		s.run(15 * time.Second)
		s.sts = fault
		s.startPlugin()
		s.run(simLease / 2)
		w.conn.pod.endEngine("it was killed")
		s.run(2 * time.Second)
		Expect(w.conn.answers()).To(BeTrue())
		first := w.conn.pod
		first.delete()
		s.run(5 * time.Second)
		Expect(w.conn.pod).NotTo(BeIdenticalTo(first))
		Expect(timeLeft()).To(BeNumerically(">", 0))
	},
		Entry("while STS refuses", simSTS{down: true}),
		Entry("while STS does not answer", simSTS{hangs: true}),
	)

	It("that cannot be renewed are reported before and after their end, and are replaced when STS is back", func() {
		s.run(15 * time.Second)
		s.sts.down = true
		s.run(simLease / 2)
		Expect(s.object.Status.Message).To(MatchRegexp("works until 2026-01-01T00:02:0.Z.*STS is down"))
		s.run(simLease / 2)
		Expect(s.object.Status.Message).To(ContainSubstring("has no valid keys"))
		Expect(s.reasons()).To(Equal([]string{names.ReasonCredentialsProblem, names.ReasonCredentialsProblem}))
		s.sts.down = false
		s.run(refreshInterval + time.Second)
		Expect(timeLeft()).To(BeNumerically(">", simLease-2*refreshInterval))
		Expect(s.object.Status.Reason).To(BeEmpty())
	})

	It("are renewed for unsent files after the workload that brought the Secret has gone", func() {
		s.source.SecretRef = &corev1.SecretReference{Name: "keys"}
		s.run(3 * time.Second)
		pod := w.conn.pod
		s.storeDown = true
		w.appendLine()
		w.delete()
		s.run(2 * simLease)
		Expect(s.workloads).To(BeEmpty())
		Expect(pod.keys.Expires).To(BeTemporally(">", s.now()))
		s.heal()
		s.expectAllGone()
		Expect(s.stored).To(Equal([]int{1}))
	})

	It("that have ended keep a new workload waiting for the next", func() {
		s.run(15 * time.Second)
		s.sts.hangs = true
		s.run(simLease)
		next := s.addWorkload(false)
		s.run(5 * time.Second)
		Expect(next.running).To(BeFalse())
		s.sts.hangs = false
		s.run(2 * time.Second)
		Expect(next.running).To(BeTrue())
	})
})
