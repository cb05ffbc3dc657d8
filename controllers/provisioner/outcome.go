package provisioner

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// Reasons of the provisioner's events. The failures have the names that other provisioners use.
const (
	ReasonProvisioningSucceeded = "ProvisioningSucceeded"
	ReasonProvisioningFailed    = "ProvisioningFailed"
	ReasonProvisioningWarning   = "ProvisioningWarning"
	ReasonWaitingForPopulator   = "WaitingForPopulator"
	ReasonCleanupFailed         = "ProvisioningCleanupFailed"
	ReasonResized               = "VolumeResizeSuccessful"
	ReasonReclaimWaiting        = "VolumeDeleteWaiting"
	ReasonReclaimFailed         = "VolumeFailedDelete"
	ReasonReclaimed             = "VolumeDeleted"
	ReasonDataKept              = "VolumeDataKept"
	ReasonAdopted               = "VolumeAdopted"
	ReasonAdoptionFailed        = "VolumeAdoptionFailed"
	ReasonSnapshotFailed        = "SnapshotFailed"
	ReasonSnapshotWaiting       = "SnapshotDeleteWaiting"
	ReasonSnapshotKept          = "SnapshotDataKept"
)

// reminderPeriod is how often a lasting trouble is reported again, as events expire.
const reminderPeriod = 5 * time.Minute

// refusal is an error that trying again does not mend: a person must change an object that is watched.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// because begins a refusal's problem. The event that reports it gives the reason.
func because(format string, args ...any) problem.Problem { return problem.New("", format, args...) }

func isRefusal(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}

// later is no failure, but asks for another pass after a time.
type later time.Duration

func (l later) Error() string { return "the work goes on in " + time.Duration(l).String() }

// errInterrupted ends a turn early. The next one checks everything again.
const errInterrupted = later(time.Millisecond)

func isPause(err error) bool {
	_, ok := errors.AsType[later](err)
	return ok
}

// afterConflict ends a pass whose object somebody else has changed meanwhile. That is no failure.
var afterConflict = reconcile.Result{RequeueAfter: 100 * time.Millisecond}

// resultOf leaves all but refusals and pauses to the queue's back-off.
func resultOf(err error) (reconcile.Result, error) {
	if isRefusal(err) {
		return reconcile.Result{RequeueAfter: reminderPeriod}, nil
	}
	if pause, ok := errors.AsType[later](err); ok {
		return reconcile.Result{RequeueAfter: time.Duration(pause)}, nil
	}
	return reconcile.Result{}, err
}

// reporter holds back repeats. The recorder limits each object's events, so repeats would crowd out a new cause.
type reporter struct {
	recorder record.EventRecorder
	recent   *cache.LRUExpireCache
}

func newReporter(recorder record.EventRecorder) *reporter {
	return &reporter{recorder: recorder, recent: cache.NewLRUExpireCache(4096)}
}

func (r *reporter) normal(object client.Object, reason, message string) {
	r.send(object, corev1.EventTypeNormal, problem.Problem{Reason: reason, Cause: message})
}

func (r *reporter) warning(object client.Object, reason string, err error) {
	r.send(object, corev1.EventTypeWarning, problem.From(err, reason))
}

// sent is the key under which the reporter remembers an event's message.
type sent struct {
	uid    types.UID
	reason string
}

func (r *reporter) hasSent(object client.Object, reason string) bool {
	_, found := r.recent.Get(sent{object.GetUID(), reason})
	return found
}

// forget lets the next event through, even if it is a repeat.
func (r *reporter) forget(object client.Object, reason string) {
	r.recent.Remove(sent{object.GetUID(), reason})
}

func (r *reporter) send(object client.Object, eventType string, p problem.Problem) {
	reason, message := p.Reason, p.Error()
	key := sent{object.GetUID(), reason}
	if last, found := r.recent.Get(key); found && last == message {
		return
	}
	r.recent.Add(key, message, reminderPeriod)
	r.recorder.AnnotatedEventf(object, p.Annotations(""), eventType, reason, "%s", message)
}
