package lifecycle

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// releaseTimeout is how long a released mounter that cannot be reached is remembered.
const releaseTimeout = 30 * time.Second

// ErrPodGone is why a mounter cannot be reached once the kubelet has removed its pod's disk.
var ErrPodGone = fmt.Errorf("the mount pod's volumes are not on the node: %w", fs.ErrNotExist)

// Session identifies one conversation with a mounter. It is zero where there is none.
type Session uint64

type podState string

const (
	// podAssigned has been chosen by the controller, and is not known to have had a descriptor.
	podAssigned podState = "assigned"
	// podInService has been sent a FUSE descriptor, so its mounter runs until it is released.
	podInService podState = "inService"
	// podReleased is being told to exit.
	podReleased podState = "released"
)

// pod is a mount pod, and the conversation with its mounter.
type pod struct {
	uid   types.UID
	name  string
	state podState

	// leftovers says whether its disk holds unsent files that no engine is working on. files are
	// some of them, and orphaned is when their engine ended.
	leftovers protocol.Verdict
	files     []string
	orphaned  time.Time
	// resumeAt is the earliest time for another engine that is only to send them.
	resumeAt time.Time

	// session is zero while the mounter cannot be reached, and linkErr then says why. linked is when that last changed.
	session Session
	linkErr error
	linked  time.Time
	report  protocol.State
	survey  survey
	// credentials and dismissed say what this session has been sent.
	credentials *protocol.Credentials
	dismissed   bool
}

func (p *pod) reachable() bool { return p != nil && p.session != 0 }

// holdsFiles reports whether the pod must get another engine, or be asked, before it may go.
func (p *pod) holdsFiles() bool { return p != nil && p.leftovers != protocol.UploadsNone }

func (p *pod) setLeftovers(uploads protocol.Uploads) {
	p.leftovers, p.files = uploads.Verdict(), uploads.Names
	if p.state == podAssigned && p.holdsFiles() {
		p.state = podInService
	}
}

func (m *Mount) findPod(match func(*pod) bool) *pod {
	for p := range inOrder(m.pods) {
		if match(p) {
			return p
		}
	}
	return nil
}

func (d *decision) addPod(uid types.UID, name string) *pod {
	if d.pods[uid] == nil {
		d.pods[uid] = &pod{uid: uid, name: name, state: podAssigned, leftovers: protocol.UploadsNone, linked: d.now}
	}
	return d.pods[uid]
}

// assigned returns the mount pod that the controller has chosen, unless it is spent.
func (d *decision) assigned() *pod {
	if d.Object == nil || d.Object.Spec.MountPod == nil {
		return nil
	}
	uid := d.Object.Spec.MountPod.UID
	if uid == d.spent || uid == d.Object.Status.ReleasedPod {
		return nil
	}
	return d.pods[uid]
}

// held reports whether the pod's disk holds, or may hold, files that are not in the store.
func (m *Mount) held(p *pod) bool { return p.holdsFiles() || m.queuesWrites() && m.liveOn(p) != nil }

// adoptHeldPods rebuilds a record that a reboot has erased. The mount pods' disks outlive a reboot,
// so each pod that may have queued writes is taken to hold some until it says otherwise.
func (d *decision) adoptHeldPods() {
	spec, status := &d.Object.Spec, &d.Object.Status
	if !d.queuesWrites() || !status.InUse() {
		return
	}
	adopt := func(uid types.UID, name string, state podState) {
		p := d.addPod(uid, name)
		p.state, p.leftovers, p.orphaned = state, protocol.UploadsUnknown, d.now
	}
	// The status may not have caught up with the newest pod, and a released plugin lists none as held.
	if ref := spec.MountPod; ref != nil && ref.UID != status.ReleasedPod {
		adopt(ref.UID, ref.Name, podAssigned)
	}
	for _, held := range status.HeldPods {
		adopt(held.UID, held.Name, podInService)
	}
	if uid := status.ServingPod; uid != "" && uid != status.ReleasedPod {
		adopt(uid, string(uid), podInService)
	}
}

// followAssignment takes on the mount pod that the controller has chosen.
func (d *decision) followAssignment() {
	if d.Object != nil && d.Object.Spec.MountPod != nil {
		ref := d.Object.Spec.MountPod
		if p := d.pods[ref.UID]; p != nil && (p.state == podReleased || d.liveOn(p).retiring()) {
			d.spent = ref.UID // A new descriptor would end the engine that it still runs.
		} else if ref.UID != d.spent && ref.UID != d.Object.Status.ReleasedPod {
			d.addPod(ref.UID, ref.Name)
		}
	}
}

// checkPods finds out what has become of unsent files.
func (d *decision) checkPods() {
	for p := range inOrder(d.pods) {
		switch givenUp := d.held(p) && d.Object != nil && d.Object.Discards(p.name); {
		case givenUp && d.keptForFiles(p):
			d.discard(p, "an admin has given them up")
		case givenUp && p == d.assigned():
			d.spent = p.uid // It has recovered. The mount moves on, so that later files are not given up too.
		case d.forcedDown() && (p.holdsFiles() || d.liveOn(p) != nil):
			// The operator cannot kill a mount pod whose day of grace has begun.
			d.discard(p, "the driver's removal was forced")
		case !p.holdsFiles():
		case errors.Is(p.linkErr, ErrPodGone):
			if p.state != podAssigned {
				d.lose(p.files, "lost the write cache in mount pod %s, which has gone; files that had not been uploaded yet may be lost", p.name)
			}
			p.setLeftovers(protocol.Uploads{})
		case p.survey.answers(p.orphaned) && p.survey.answer.Verdict() == protocol.UploadsNone:
			p.setLeftovers(p.survey.answer)
		default:
			if p.survey.answers(p.orphaned) {
				p.setLeftovers(p.survey.answer)
			}
			d.ask(p, p.orphaned)
		}
	}
}

// keptForFiles reports whether something is waiting for a held pod's files, which are not getting stored.
func (d *decision) keptForFiles(p *pod) bool {
	switch c := d.liveOn(p); {
	case p.holdsFiles() || d.state == Holding:
		return true
	case c.is(connFlushing):
		return !c.flush.began.IsZero() && d.reached(c.flush.began.Add(settleTimeout))
	default:
		return c.is(connServing) && d.moveDelayed
	}
}

// discard gives up what p has not sent, and releases it.
func (d *decision) discard(p *pod, why string) {
	if c := d.liveOn(p); c != nil {
		d.interrupt(c)
	}
	d.lose(p.files, "no longer waits for the uploads in mount pod %s, as %s; files that had not been uploaded yet may be lost", p.name, why)
	p.setLeftovers(protocol.Uploads{})
	d.release(p)
}

// releasePods tells each mounter that is no longer needed to exit, and forgets it once it has.
func (d *decision) releasePods() {
	for p := range inOrder(d.pods) {
		referenced := d.findConnection(func(c *connection) bool { return c.pod == p.uid }) != nil
		// While the S3Mount is missing, any pod may turn out to be the assigned one.
		wanted := p == d.assigned() || d.Object == nil && p.state == podInService
		switch {
		case p.state == podReleased:
			d.dismiss(p, referenced)
		case referenced || p.holdsFiles():
		case p.state == podAssigned && !wanted:
			delete(d.pods, p.uid)
		case p.state == podInService && (!wanted || d.idle()):
			d.release(p)
			d.dismiss(p, referenced)
		}
	}
}

func (d *decision) release(p *pod) {
	if p == d.assigned() {
		d.spent = p.uid
	}
	p.state = podReleased
}

func (d *decision) dismiss(p *pod, referenced bool) {
	// Remember the pod until the status drops it. Otherwise a restarted plugin would find it gone and report a loss.
	listed := !d.Synced || d.Object != nil && (d.Object.Status.Holds(p.uid) || d.Object.Status.ServingPod == p.uid)
	switch {
	case p.reachable() && !p.dismissed:
		p.dismissed = true
		d.do(send{p.session, protocol.Request{Release: true}})
	case p.reachable() || referenced || listed:
	case errors.Is(p.linkErr, fs.ErrNotExist) || d.await(p.linked.Add(releaseTimeout)):
		delete(d.pods, p.uid)
	}
}
