package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// Event is something that has happened: a call from the kubelet, a mounter's report, or an action's result.
type Event interface{ apply(*decision) }

// Publish is a NodePublishVolume. Reply has room for the one answer, and identifies the call.
type Publish struct {
	Path     string
	Pod      types.UID
	ReadOnly bool
	Request  credentials.Request
	Reply    chan<- error
}

func (e Publish) apply(d *decision) { d.publishes = append(d.publishes, e) }

// Withdraw says that the kubelet no longer waits for a Publish.
type Withdraw struct{ Reply chan<- error }

func (e Withdraw) apply(d *decision) {
	d.publishes = slices.DeleteFunc(d.publishes, func(call Publish) bool { return call.Reply == e.Reply })
}

// Republish brings the fresh Secret and tokens of a target that is already bound.
type Republish struct {
	Path    string
	Request credentials.Request
}

func (e Republish) apply(d *decision) {
	if t := d.targets[e.Path]; t != nil {
		t.request, t.requested, t.leaving, d.refresh.next = e.Request, d.now, false, d.now
	}
}

// Unpublish is a NodeUnpublishVolume. It goes on even if the kubelet stops waiting.
type Unpublish struct {
	Path  string
	Reply chan<- error
}

func (e Unpublish) apply(d *decision) {
	t := d.targets[e.Path]
	if t == nil {
		d.do(reply{e.Reply, nil})
		return
	}
	if !t.leaving {
		// A pod can write after its grace period, so only readings from now on count.
		for _, c := range d.connections {
			c.flush.quiet = time.Time{}
		}
	}
	t.leaving, t.waiters = true, append(slices.Clip(t.waiters), e.Reply)
}

// Reported is a mounter's state. Each session begins with one.
type Reported struct {
	Pod     types.UID
	Session Session
	State   protocol.State
}

func (e Reported) apply(d *decision) {
	p := d.pods[e.Pod]
	if p == nil {
		return
	}
	if p.session != e.Session {
		p.session, p.linkErr, p.linked, p.credentials, p.dismissed, p.survey.number = e.Session, nil, d.now, nil, false, 0
	}
	p.report = e.State
	d.hear(&p.survey, e.State.Uploads)
}

// Unlinked says that a mounter cannot be reached, and why.
type Unlinked struct {
	Pod types.UID
	Err error
}

func (e Unlinked) apply(d *decision) {
	if p := d.pods[e.Pod]; p != nil {
		if p.reachable() {
			p.linked = d.now
		}
		p.session, p.linkErr = 0, e.Err
	}
}

// Noticed is a mounter's news for the workloads.
type Noticed protocol.Notice

var noticeReasons = map[protocol.NoticeKind]string{
	protocol.Refused:           names.ReasonOperationRefused,
	protocol.EmptyPrefix:       names.ReasonEmptyPrefix,
	protocol.FormerPrefix:      names.ReasonFormerPrefix,
	protocol.UploadFailed:      names.ReasonUploadsLost,
	protocol.UnknownVersion:    names.ReasonEngineUntested,
	protocol.CredentialsFailed: names.ReasonCredentialsProblem,
}

// releasedSetattrRefusal is what a released mounter makes of our own look for empty directories.
const releasedSetattrRefusal = "a change of mode, owner, times or size was refused"

func (e Noticed) apply(d *decision) {
	reason, known := noticeReasons[e.Kind]
	if !known {
		return // It is from a later release.
	}
	if strings.HasPrefix(e.Message, releasedSetattrRefusal) {
		return
	}
	p := problem.Read(reason, e.Message, "")
	if e.Kind == protocol.UploadFailed {
		p = problem.New(reason, "%s", e.Message) // Its advice is for the next file, and does not make good the loss.
		d.recordLoss(problem.New(reason, "reports: %s", e.Message), slices.DeleteFunc([]string{e.File}, func(file string) bool { return file == "" }))
	}
	if e.File != "" && d.oneNamespace() {
		p.Cause = fmt.Sprintf("reports, for %q: %s", e.File, p.Cause)
	} else {
		p.Cause = "reports: " + p.Cause
	}
	d.warn(p)
}

// SweepNow says that a workload's mount may need mending.
type SweepNow struct{}

func (SweepNow) apply(d *decision) { d.sweeps.urgent = true }

// The events below are the results of actions.

type resolved struct {
	credentials protocol.Credentials
	err         error
}

func (e resolved) apply(d *decision) {
	d.resolved, d.refresh = true, refreshState{next: d.now.Add(refreshInterval), err: e.err}
	if e.err == nil && (d.credentials == nil || !sameCredentials(*d.credentials, e.credentials)) {
		d.credentials = &e.credentials
	}
}

type mounted struct {
	source handover.Source
	device uint64
	err    error
}

func (e mounted) apply(d *decision) {
	if c := d.connection(e.source); c != nil && e.err != nil {
		d.failStart(c, e.err)
	} else if c != nil {
		c.device = e.device
	}
}

type probed struct {
	source handover.Source
	alive  bool
}

func (e probed) apply(d *decision) {
	if c := d.connection(e.source); c != nil {
		c.probing, c.probed = time.Time{}, d.now
		if !e.alive {
			c.hungUp = d.now
		}
	}
}

type counted struct {
	source handover.Source
	// quiet is true only if the count was read, and is zero.
	quiet bool
}

func (e counted) apply(d *decision) {
	c := d.connection(e.source)
	if c != nil && e.quiet {
		c.lastIdle = d.now
	}
	switch {
	case c == nil:
	case !e.quiet:
		c.flush.quiet = time.Time{}
	case c.flush.quiet.IsZero():
		c.flush.quiet, c.flush.lastQuiet = d.now, d.now
	default:
		c.flush.lastQuiet = d.now
	}
}

type useChecked struct {
	source handover.Source
	// unused is true only if every process was seen, and none has a file open.
	unused bool
	cost   time.Duration
}

func (e useChecked) apply(d *decision) {
	if c := d.connection(e.source); c != nil {
		c.checkingUse, c.nextUseCheck = false, d.now.Add(max(time.Second, 20*e.cost))
		if e.unused && c.is(connDetached) {
			c.state, c.flush = connFlushing, flushWatch{}
		}
	}
}

type swept struct {
	source handover.Source
	result SweepResult
	err    error
}

func (e swept) apply(d *decision) {
	c := d.connection(e.source)
	if c == nil {
		return
	}
	if c.sweeping = false; c.is(connServing) {
		if d.sweeps.last = d.now; e.err == nil {
			d.finishSweep(c, e.result)
		}
	}
}

type bound struct {
	path  string
	reply chan<- error
	err   error
}

func (e bound) apply(d *decision) {
	if e.err != nil {
		delete(d.targets, e.path)
		e.err = status.Errorf(codes.Internal, "binding the mount: %v", e.err)
	}
	d.do(reply{e.reply, e.err})
}

type unbound struct {
	path string
	err  error
}

func (e unbound) apply(d *decision) {
	t := d.targets[e.path]
	if t == nil {
		return
	}
	if e.err != nil {
		t.retryAt, e.err = d.now.Add(time.Second), fmt.Errorf("removing the target: %w", e.err)
	} else {
		delete(d.targets, e.path)
		d.departed[t.workload.UID], d.lastDeparted = true, new(t.workload)
	}
	for _, waiter := range t.waiters {
		d.do(reply{waiter, e.err})
	}
	t.waiters = nil
}

// subPathsStuck says that a target's subPaths could not be unmounted.
type subPathsStuck struct{ path string }

func (e subPathsStuck) apply(d *decision) {
	if t := d.targets[e.path]; t != nil {
		t.freed, t.retryAt = false, d.now.Add(time.Second)
	}
}
