package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// sim is a node around one real Loop: its kernel, mount pods, kubelet, controller and store. Time
// passes only in run. Each part checks the rules that concern it as the plugin calls it.
type sim struct {
	Gomega
	clock  *clocktesting.FakePassiveClock
	source v1alpha1.MountSource
	trace  []string

	// The plugin, which is down while loop is nil.
	loop     *Loop
	saved    []byte
	inbox    []Event
	apart    []func() Event
	wake     time.Time
	families int
	news     []News
	counts   map[Counter]int
	preload  *simPreload

	conns     []*simConn
	mountPods []*simPod
	sessions  Session
	// released makes the mounters those of the first release, which say nothing when they cannot look.
	released  bool
	workloads []*simWorkload

	object  *v1alpha1.S3Mount
	written *v1alpha1.S3Mount
	version int
	apiDown bool
	losses  []v1alpha1.Loss

	// sysReadOnly makes the kernel refuse a read-ahead.
	sysReadOnly bool
	storeDown   bool
	identity    protocol.Credentials
	sts         simSTS
	// The workloads append numbered lines to one file. stored are those in the store, closed those whose
	// close succeeded, and doomed those that only a disk had when it was destroyed or given up.
	stored, closed, doomed []int
}

var simStart = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func newSim(g Gomega, engine v1alpha1.Engine) *sim {
	return &sim{
		Gomega: g, clock: clocktesting.NewFakePassiveClock(simStart), counts: map[Counter]int{}, identity: protocol.Credentials{Description: "keys"},
		source: v1alpha1.MountSource{VolumeName: "pv", VolumeHandle: "handle", Engine: engine, Attributes: map[string]string{"bucketName": "bucket"}},
	}
}

func (s *sim) now() time.Time { return s.clock.Now() }

func (s *sim) queues() bool { return s.source.Engine == v1alpha1.EngineRclone }

func (s *sim) note(format string, args ...any) {
	s.trace = append(s.trace, fmt.Sprintf("%8.3f ", s.now().Sub(simStart).Seconds())+fmt.Sprintf(format, args...))
}

// must checks a rule, and shows the history if it is broken.
func (s *sim) must(holds bool, rule string) {
	if !holds {
		s.Expect(holds).To(BeTrue(), "%s\n%s", rule, strings.Join(s.trace[max(0, len(s.trace)-150):], "\n"))
	}
}

// run lets time pass.
func (s *sim) run(d time.Duration) {
	for end := s.now().Add(d); ; {
		s.runController()
		s.runKubelet()
		for _, p := range s.mountPods {
			p.run()
		}
		s.runPreload()
		busy := s.runPlugin()
		for _, w := range s.workloads {
			s.must(!w.running || w.conn != nil, "a running workload is without a mount")
		}
		if !s.now().Before(end) {
			return
		}
		step := 500 * time.Millisecond
		if busy {
			step = 5 * time.Millisecond
		} else if s.loop != nil {
			step = min(step, max(s.wake.Sub(s.now()), time.Millisecond))
		}
		s.clock.SetTime(s.now().Add(min(step, end.Sub(s.now()))))
	}
}

// runPlugin reports whether there was news.
func (s *sim) runPlugin() bool {
	if s.loop == nil {
		return false
	}
	s.apart = slices.DeleteFunc(s.apart, s.try)
	events := s.inbox
	s.inbox = nil
	if len(events) == 0 && s.now().Before(s.wake) {
		return false
	}
	waiting := len(s.apart)
	var finished bool
	if s.wake, finished = s.loop.Step(events); finished {
		s.must(s.saved == nil, "a finished mount has a record")
		s.startPlugin()
		s.wake = s.now().Add(time.Hour)
	}
	return len(s.apart) > waiting || s.written != nil || slices.ContainsFunc(s.mountPods, func(p *simPod) bool { return len(p.requests) > 0 })
}

// blocked is what a call panics with if the real one would not return yet.
type blocked struct{}

func (s *sim) try(work func() Event) (done bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != (blocked{}) {
			panic(cause)
		}
	}()
	s.post(work())
	return true
}

func (s *sim) post(event Event) {
	if s.loop != nil {
		s.inbox = append(s.inbox, event)
	}
}

func (s *sim) startPlugin() {
	s.stopPlugin()
	s.families++
	mount := New("s3m", handover.Source{Family: fmt.Sprint("family", s.families)})
	if s.saved != nil {
		var err error
		mount, err = Restore(s.saved)
		s.Expect(err).NotTo(HaveOccurred())
	}
	for _, c := range s.conns {
		if !c.removed && !slices.Contains(mount.Connections(), c.source) {
			c.removed = true
			c.end()
		}
	}
	s.wake = s.now()
	s.loop = NewLoop(World{
		Kernel: simKernel{s}, Mounters: simMounters{s}, Cluster: simCluster{s}, Keeper: s, Preloader: simPreloader{s}, Clock: s.clock,
		Log:   funcr.New(func(_, line string) { s.note("plugin: %s", line) }, funcr.Options{}),
		Apart: func(work func() Event) { s.apart = append(s.apart, work) },
	}, mount)
}

func (s *sim) stopPlugin() {
	s.loop, s.inbox, s.apart, s.written, s.preload = nil, nil, nil, nil, nil
	for _, p := range s.mountPods {
		p.hangUp()
		p.followed = false
	}
	for _, w := range s.workloads {
		w.reply = nil
	}
}

func (s *sim) Save(record []byte) error {
	s.saved = record
	return nil
}

func (s *sim) Show(Summary) {}

// reboot ends every process, and erases every mount and the plugin's record. The mount pods' disks stay.
func (s *sim) reboot() {
	s.stopPlugin()
	s.saved = nil
	for _, p := range s.mountPods {
		p.crash()
		p.served = false
	}
	for _, c := range s.conns {
		c.removed = true
	}
	for _, w := range s.workloads {
		w.running, w.conn, w.open = false, nil, nil
	}
}

// heal ends every fault.
func (s *sim) heal() {
	s.note("all is well again")
	s.storeDown, s.apiDown, s.sts.down = false, false, false
	for _, p := range s.mountPods {
		p.frozen = false
	}
	if s.loop == nil {
		s.startPlugin()
	}
}

func (s *sim) reasons() (all []string) {
	for _, news := range s.news {
		all = append(all, news.Problem.Reason)
	}
	return all
}

// expectWhole checks that no line is missing from the store, unless its loss could not be prevented and was reported.
func (s *sim) expectWhole() {
	for _, line := range s.closed {
		s.must(slices.Contains(s.stored, line) || slices.Contains(s.doomed, line), fmt.Sprintf("line %d is lost", line))
	}
	if len(s.doomed) > 0 {
		s.must(len(s.losses) > 0 && s.counts[UploadsLost] > 0, "a loss is not in the status and the counter")
	}
}

// expectAllGone ends the workloads, and checks that nothing is left.
func (s *sim) expectAllGone() {
	for _, w := range s.workloads {
		w.delete()
	}
	for end := s.now().Add(2 * time.Minute); s.now().Before(end) && (s.object != nil || s.saved != nil || len(s.mountPods) > 0); {
		s.run(time.Second)
	}
	s.must(len(s.workloads) == 0, "a workload is left")
	s.must(len(s.mountPods) == 0, "a mount pod is left")
	s.must(!slices.ContainsFunc(s.conns, func(c *simConn) bool { return !c.removed }), "a connection is left")
	s.must(s.preload == nil, "a preload is left")
	s.must(s.object == nil && s.saved == nil, "the S3Mount or the record is left")
}
