package lifecycle

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// simPod is a mount pod, with its mounter, its engine and its disk.
type simPod struct {
	sim  *sim
	name string
	// up is true while its container runs, and startAt is otherwise when the kubelet starts it.
	up                  bool
	startAt             time.Time
	crashes             int
	served, terminating bool
	discarded           bool

	followed bool
	session  Session
	told     error
	requests []protocol.Request
	state    protocol.State
	sizes    []v1alpha1.MountUsage

	conn   *simConn
	frozen bool
	keys   *protocol.Keys
	// pauseEnds is when the mounter ends a pause by itself.
	pauseEnds time.Time
	// queued is the file as it waits on the disk to be uploaded, since queuedAt.
	queued   []int
	queuedAt time.Time
}

func (p *simPod) uid() types.UID { return types.UID(p.name) }

func (p *simPod) run() {
	s := p.sim
	if !p.up && !s.now().Before(p.startAt) {
		p.up, p.state = true, protocol.State{Phase: protocol.Idle}
	}
	switch {
	case !p.followed:
	case p.up && p.session == 0:
		s.sessions++
		p.session, p.told = s.sessions, nil
		p.report()
	case !p.up && p.told == nil:
		p.told = io.EOF
		s.post(Unlinked{p.uid(), p.told})
	}
	for len(p.requests) > 0 {
		request := p.requests[0]
		p.requests = p.requests[1:]
		p.handle(request)
	}
	if p.state.Paused && s.now().After(p.pauseEnds) {
		p.handle(protocol.Request{Resume: true})
	}
	if p.conn != nil && !p.frozen && !s.storeDown {
		p.conn.uploading = false
		if p.queued != nil && s.now().Sub(p.queuedAt) >= 3*time.Second {
			s.note("%s stores %v", p.name, p.queued)
			s.stored, p.queued = p.queued, nil
			p.state.Uploads.Progress++
		}
	}
	if p.terminating && p.up && !p.served && p.queued == nil {
		p.vanish()
	}
}

func (p *simPod) report() {
	if p.session != 0 {
		p.sim.post(Reported{p.uid(), p.session, p.state})
	}
}

func (p *simPod) handle(request protocol.Request) {
	s := p.sim
	p.takeKeys(request)
	switch {
	case request.Release:
		s.must(p.queued == nil || p.discarded, p.name+" is released with unsent files")
		s.must(p.conn == nil || p.discarded, p.name+" is released while it serves")
		p.vanish()
	case request.Mount != nil:
		s.must(p.conn == nil, p.name+" gets a second connection")
		c := p.connOf(request)
		p.state = protocol.State{Connection: request.Mount.Connection, Phase: protocol.Serving}
		p.conn, c.pod, p.served = c, p, p.served || !s.storeDown
		if s.storeDown || c.dead {
			p.endEngine("cannot reach the store")
		}
		p.report()
	case request.Size != nil:
		p.sizes = append(p.sizes, *request.Size)
	case request.Resume, request.Pause && p.conn != nil:
		p.state.Paused, p.pauseEnds = request.Pause, s.now().Add(protocol.MaxPause)
		p.report()
	case request.Ask != 0 && p.frozen && s.released:
	case request.Ask != 0:
		p.readUploads(request.Ask)
		if p.frozen {
			p.state.Uploads.Unknown, p.state.Uploads.Pending, p.state.Uploads.Lingering = "no answer", 1, 1
		}
		p.report()
	}
}

func (p *simPod) connOf(request protocol.Request) *simConn {
	return p.sim.conns[slices.IndexFunc(p.sim.conns, func(c *simConn) bool { return c.source.String() == request.Mount.Connection })]
}

// readUploads calls the file lingering from the start, as it is one that is changed again and again.
func (p *simPod) readUploads(asked uint64) {
	p.state.Uploads = protocol.Uploads{Progress: p.state.Uploads.Progress, Asked: asked}
	if p.queued != nil {
		p.state.Uploads.Pending, p.state.Uploads.Lingering, p.state.Uploads.Names = 1, 1, []string{"log"}
	}
}

func (p *simPod) endEngine(cause string) {
	if p.conn == nil {
		return
	}
	p.sim.note("the engine in %s ends: %s", p.name, cause)
	p.conn.dead, p.conn, p.frozen = true, nil, false
	p.state.Phase, p.state.Exit = protocol.Exited, &protocol.Exit{Cause: cause, OutOfMemory: strings.HasSuffix(cause, protocol.FixOutOfMemory)}
	p.state.Paused = false
	p.readUploads(p.state.Uploads.Asked)
	p.report()
}

// hangUp ends the session. A descriptor that was on its way is closed.
func (p *simPod) hangUp() {
	for _, request := range p.requests {
		if request.Mount != nil {
			p.connOf(request).dead = true
		}
	}
	p.session, p.requests, p.told = 0, nil, nil
}

// crash kills the container. The kubelet restarts it, after a back-off from the second time on, unless the pod is being deleted.
func (p *simPod) crash() {
	if !p.up {
		return
	}
	p.hangUp()
	p.endEngine("its container was killed")
	p.up, p.startAt = false, p.sim.now().Add(time.Second+time.Duration(min(p.crashes, 2))*10*time.Second)
	if p.crashes++; p.terminating {
		p.destroy()
	}
}

// delete is a graceful deletion, which a running mounter outlasts.
func (p *simPod) delete() {
	if p.terminating = true; !p.up {
		p.destroy()
	}
}

// destroy takes the pod's disk away, in a way that the plugin cannot prevent.
func (p *simPod) destroy() {
	p.doom()
	p.vanish()
}

func (p *simPod) doom() {
	for _, line := range p.queued {
		if !slices.Contains(p.sim.stored, line) {
			p.sim.doomed = append(p.sim.doomed, line)
		}
	}
}

func (p *simPod) vanish() {
	s := p.sim
	s.note("%s is gone", p.name)
	if p.discarded {
		p.doom()
	}
	p.hangUp()
	p.endEngine("its pod has gone")
	s.mountPods = slices.DeleteFunc(slices.Clone(s.mountPods), func(other *simPod) bool { return other == p })
	p.up, p.followed, p.startAt, p.queued = false, false, s.now().Add(time.Hour), nil
	s.post(Unlinked{p.uid(), ErrPodGone})
}

func (s *sim) mountPod(uid types.UID) *simPod {
	for _, p := range s.mountPods {
		if p.uid() == uid {
			return p
		}
	}
	return nil
}

type simMounters struct{ *sim }

func (m simMounters) Follow(pods []types.UID) {
	for _, p := range m.mountPods {
		if p.followed = slices.Contains(pods, p.uid()); !p.followed {
			p.hangUp()
		}
	}
	for _, uid := range pods {
		if known := m.loop.mount.pods[uid]; m.mountPod(uid) == nil && !errors.Is(known.linkErr, ErrPodGone) {
			m.post(Unlinked{uid, ErrPodGone})
		}
	}
}

func (m simMounters) Send(session Session, request protocol.Request, _ *os.File) {
	for _, p := range m.mountPods {
		if p.session == session {
			p.requests = append(p.requests, request)
			return
		}
	}
	if request.Mount != nil {
		(&simPod{sim: m.sim}).connOf(request).dead = true
	}
}
