package lifecycle

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// waitingAfter is how long a broken mount may lack a mount pod before its workloads are told.
const waitingAfter = 10 * time.Second

// In this package a problem's cause continues a sentence that starts with the volume's name.
func (m *Mount) sentence(predicate string) string {
	return fmt.Sprintf("Volume %q %s", m.source.VolumeName, predicate)
}

// startTrouble puts words before the cause of an engine's failure to start, and keeps its fix.
func startTrouble(reason, words string, err error) problem.Problem {
	p := problem.From(err, reason)
	p.Cause = words + ": " + p.Cause
	return p
}

func cannotMount(err error) problem.Problem {
	return startTrouble(names.ReasonMountFailed, "cannot be mounted", err)
}

// trouble returns the worst thing that is wrong with the mount, or the zero value.
func (d *decision) trouble() problem.Problem {
	c, failure := d.current(), d.starts.failure
	switch {
	case d.state == Holding || d.state == Draining && len(d.targets) == 0 && (failure != nil || d.credentials == nil && !d.canResolve()):
		return d.uploadsPending()
	case c == nil && failure != nil:
		return cannotMount(failure)
	case c == nil || d.state == Kept:
		return problem.Problem{}
	case failure != nil && c.is(connDead):
		return startTrouble(names.ReasonRepairFailed, "is broken until a new engine starts, which is being retried", failure)
	case failure != nil:
		return startTrouble(names.ReasonRepairFailed, "stays on mount pod "+c.podName+" until a new engine starts, which is being retried", failure)
	default:
		return d.engineTrouble(c)
	}
}

func (d *decision) engineTrouble(c *connection) problem.Problem {
	switch {
	case len(d.recentCrashes()) > crashLimit:
		return problem.New(names.ReasonEngineCrashLoop, "has an engine that crashed more than %d times in a minute, so repairs are being delayed", crashLimit).
			WithFix(problem.Admin, "see the log of mount pod %s", c.podName)
	case d.state == Repairing && d.starting() == nil && d.staying() && d.reached(d.entered.Add(waitingAfter)):
		return problem.New(names.ReasonWaitingForMountPod, "is broken, and cannot be repaired until a mount pod runs: %s", d.whyNoMounter())
	case d.unresponsive(c):
		return problem.New(names.ReasonEngineUnresponsive, "has an engine that does not answer, which is left running as it may hold an upload").
			WithFix(problem.Admin, "check the store, and the log of mount pod %s", c.podName)
	case d.lease.err != nil:
		return d.leaseTrouble()
	case d.refresh.err != nil:
		return problem.New(names.ReasonCredentialsProblem, "keeps its last credentials: %v", d.refresh.err)
	case len(d.targets) > 0 && d.credentials != nil && !d.credentials.Expires.IsZero() && d.reached(d.credentials.Expires.Add(-expiryWarning)):
		return problem.New(names.ReasonCredentialsProblem, "has a token that expires at %s and has not been renewed, as happens when its claim is being deleted",
			d.credentials.Expires.UTC().Format(time.RFC3339))
	case slices.ContainsFunc(d.sweeps.stuck, func(s stuckPlace) bool { return s.reported }):
		return problem.New(names.ReasonRepairImpossible, "could not be repaired in every container").WithFix(problem.User, "see the workloads' events")
	default:
		return problem.Problem{}
	}
}

// uploadsPending describes files that wait on a mount pod's disk after their workloads have gone.
func (d *decision) uploadsPending() problem.Problem {
	p := d.findPod(func(p *pod) bool { return p.holdsFiles() || d.held(p) && !d.flushed(d.liveOn(p)) })
	if p == nil {
		return problem.Problem{}
	}
	why, fix, files := "nothing is reaching the store", "check the store and that pod's log", p.files
	if !p.holdsFiles() {
		files = p.survey.answer.Names
	}
	switch {
	case d.credentials == nil && !d.canResolve():
		why, fix = "the volume's credentials come only with a workload", "start a pod with this volume on this node"
	case d.starts.failure != nil:
		why = "its engine did not start: " + problem.From(d.starts.failure, "").Cause
	case d.lease.err != nil && !d.leaseHolds():
		why = "its keys have ended: " + problem.From(d.lease.err, "").Cause
	case !p.reachable():
		why, fix = "its mounter is not running", "see why that pod does not run"
	}
	if d.credentials != nil && !d.usesDriverIdentity() {
		fix += ", or start a pod with this volume on this node to renew its credentials"
	}
	return problem.New(names.ReasonUploadsPending, "keeps mount pod %s for files that may not be stored yet%s; they are retried, but %s", p.name, d.fileList(files), why).
		WithFix(problem.Admin, "%s, or %s", fix, d.howToDiscard(p))
}

func (d *decision) howToDiscard(p *pod) string {
	return fmt.Sprintf("give its files up with: kubectl annotate s3mount %s --overwrite %s=%s", d.name, v1alpha1.AnnotationDiscardUploads, p.name)
}

// whyNoMounter says why no mounter can take a descriptor.
func (d *decision) whyNoMounter() string {
	p := d.assigned()
	switch pinned := d.pinnedPod(); {
	case pinned != nil:
		return fmt.Sprintf("mount pod %s/%s may hold files that are not stored yet, so no other can take over; wait for its restart, or %s",
			d.MountNamespace, pinned.name, d.howToDiscard(pinned))
	case d.Object != nil && d.Object.Spec.Problem != "":
		return d.Object.Spec.Problem
	case p == nil:
		return "the controller has assigned none; check that it is running"
	case p.linkErr != nil && !errors.Is(p.linkErr, fs.ErrNotExist):
		return fmt.Sprintf("mount pod %s/%s does not answer: %v", d.MountNamespace, p.name, p.linkErr)
	default:
		return fmt.Sprintf("mount pod %s/%s has not started", d.MountNamespace, p.name)
	}
}

// tellTrouble warns the workloads of trouble that is new, and asks for a decision when time alone changes it.
func (d *decision) tellTrouble(t problem.Problem) {
	// MountFailed and RepairImpossible get more detailed events where they happen.
	if t != d.told && t.Reason != "" && t.Reason != names.ReasonMountFailed && t.Reason != names.ReasonRepairImpossible {
		d.warn(t)
	}
	d.told = t
	if crashes := d.recentCrashes(); len(crashes) > crashLimit {
		d.await(crashes[0].Add(crashWindow))
	}
	if d.state == Repairing {
		d.await(d.entered.Add(waitingAfter))
	}
}

// lose reports written data that did not reach the store, or may not have: in an event, a counter and the status.
func (d *decision) lose(files []string, format string, args ...any) {
	if d.readOnly {
		return
	}
	p := problem.New(names.ReasonUploadsLost, format, args...)
	d.recordLoss(p, files)
	p.Cause += d.fileList(files)
	d.warn(p)
}

func (d *decision) recordLoss(p problem.Problem, files []string) {
	d.losses = lastLosses(append(d.losses, v1alpha1.Loss{Time: metav1.NewTime(d.now).Rfc3339Copy(), Message: d.sentence(p.Error()), Files: files}))
	d.do(count{UploadsLost})
}

func lastLosses(losses []v1alpha1.Loss) []v1alpha1.Loss {
	return losses[max(0, len(losses)-v1alpha1.MaxLosses):]
}

func (d *decision) tell(w v1alpha1.Workload, p problem.Problem) { d.tellAs(p.Reason, w, p) }

func (d *decision) tellAs(reason string, w v1alpha1.Workload, p problem.Problem) {
	p.Cause = d.sentence(p.Cause)
	d.do(News{Workload: w, Volume: d.source.VolumeName, Reason: reason, Problem: p})
}

// warn tells every workload of the mount, or else the last one that it had.
func (d *decision) warn(p problem.Problem) {
	audience := d.audience()
	if len(audience) == 0 && d.lastDeparted != nil {
		audience = append(audience, *d.lastDeparted)
	}
	d.do(logFailure{"Warning the workloads", p})
	for _, w := range audience {
		d.tell(w, p)
	}
}

// oneNamespace reports whether a file's name can be shown to all who hear of the mount.
func (d *decision) oneNamespace() bool {
	audience := d.audience()
	if d.lastDeparted != nil {
		audience = append(audience, *d.lastDeparted)
	}
	return !slices.ContainsFunc(audience, func(w v1alpha1.Workload) bool { return w.Namespace != audience[0].Namespace })
}

// fileList is the end of a sentence that names files. It is empty if they cannot be shown.
func (d *decision) fileList(files []string) string {
	if len(files) == 0 || !d.oneNamespace() {
		return ""
	}
	return ": " + strings.Join(slices.Sorted(slices.Values(files)), ", ")
}
