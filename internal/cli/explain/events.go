package explain

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// recent is how long an engine's failure counts. It is also how long clusters keep events by default.
const recent = time.Hour

// testimony is a problem that an event reports, and the link that it is about.
type testimony struct {
	finding
	link  string
	event corev1.Event
	// vague marks a timeout, which follows any cause and says less than the event that names it.
	vague bool
}

// toldOr returns the most telling problem that events report for a link, or else otherwise.
// With reasons, only those count.
func (q *inquiry) toldOr(link string, otherwise finding, reasons ...string) finding {
	for _, t := range q.told {
		if t.link == link && (len(reasons) == 0 || slices.Contains(reasons, t.problem.Reason)) {
			found := t.finding
			found.detail += ", reported " + q.ago(view.EventTime(&t.event))
			return found
		}
	}
	return otherwise
}

// events returns the pod's events that may be about this volume, newest first.
func (q *inquiry) events() []corev1.Event {
	if q.Workload == nil || q.Workload.Events.Value == nil {
		return nil
	}
	var events []corev1.Event
	for _, event := range slices.Backward(*q.Workload.Events.Value) {
		if q.concerns(event) {
			events = append(events, event)
		}
	}
	return events
}

// concerns reports whether an event is about this volume, or about none in particular.
func (q *inquiry) concerns(event corev1.Event) bool {
	var volumes []string
	for _, volume := range q.pod.Spec.Volumes {
		volumes = append(volumes, volume.Name)
	}
	for _, use := range q.Workload.Uses {
		volumes = append(volumes, use.sourceName())
	}
	subject := subjectOf(event, volumes...)
	return subject == "" || subject == q.sourceName() || subject == q.Volume.Name
}

// subjectOf returns the volume that an event is about, or "". For the kubelet's events and an earlier
// release's, that is the candidate which the message quotes first, as a file's name may follow.
func subjectOf(event corev1.Event, candidates ...string) string {
	subject, first := "", len(event.Message)
	for _, name := range candidates {
		if i := strings.Index(event.Message, strconv.Quote(name)); i >= 0 && i < first {
			subject, first = name, i
		}
	}
	return cmp.Or(event.Annotations[problem.AnnotationVolume], subject)
}

func (q *inquiry) testimonies() []testimony {
	if started(q.pod) || q.published() {
		return append(q.sinceMounting(), q.toldNoAccess()...)
	}
	// Only the latest cause holds: the ones before it may have been mended.
	var latest *testimony
	for _, event := range q.events() {
		t, ok := whyNotMounted(event)
		if ok && (latest == nil || latest.vague && !t.vague || restates(latest.event, event)) {
			latest = &t
		}
	}
	if latest == nil {
		return nil
	}
	return []testimony{*latest}
}

// restates reports whether the kubelet's event repeats the driver's own, which has the more exact reason.
func restates(kubelet, own corev1.Event) bool {
	_, cause, found := strings.Cut(kubelet.Message, " desc = ")
	return kubelet.Reason == kubeletFailed && own.Reason != kubeletFailed && found && strings.Contains(own.Message, cause)
}

// sinceMounting returns what has gone wrong with a volume that the pod has, the gravest first.
func (q *inquiry) sinceMounting() []testimony {
	lasting := []string{names.ReasonRepairFailed, names.ReasonWaitingForMountPod, names.ReasonEngineUnresponsive}
	gravity := slices.Concat([]string{names.ReasonRepairImpossible}, lasting,
		[]string{names.ReasonEngineOutOfMemory, names.ReasonEngineCrashLoop, names.ReasonUploadsLost, names.ReasonCredentialsProblem, names.ReasonOperationRefused})
	var told []testimony
	var mended time.Time
	for _, event := range q.events() {
		if event.Reason == names.ReasonMountRepaired || event.Reason == names.ReasonMountMoved {
			mended = cmp.Or(mended, view.EventTime(&event))
		}
	}
	for _, event := range q.events() {
		found := brokenBy(eventProblem(event), fixReadLog)
		over := slices.Contains(lasting, event.Reason) && (mountpod.Finished(q.pod) || !mended.Before(view.EventTime(&event)))
		if slices.Contains(gravity, found.problem.Reason) && !over && q.now.Sub(view.EventTime(&event)) <= recent {
			told = append(told, testimony{finding: found, link: LinkEngine, event: event})
		}
	}
	slices.SortStableFunc(told, func(a, b testimony) int {
		return slices.Index(gravity, a.problem.Reason) - slices.Index(gravity, b.problem.Reason)
	})
	return told
}

func (q *inquiry) isCause(event corev1.Event) bool {
	if q.chain.Reason == names.ReasonEngineOutOfMemory {
		return eventProblem(event).Reason == q.chain.Reason
	}
	return q.chain.Cause != "" && strings.Contains(event.Message, q.chain.Cause)
}

// addHistory notes what is worth knowing beside the cause.
func (q *inquiry) addHistory() {
	const most = 5
	if q.pod == nil {
		return
	}
	var history []corev1.Event
	for _, event := range q.events() {
		switch event.Reason {
		case names.ReasonVolumeWarning:
			if q.evidence.Cluster.Err != nil { // otherwise the volume itself has been read
				history = append(history, event)
			}
		case names.ReasonMountRepaired, names.ReasonEmptyPrefix, names.ReasonOperationRefused, names.ReasonUploadsLost, names.ReasonUploadsPending, names.ReasonNotRescheduled,
			names.ReasonFormerPrefix, names.ReasonReadAheadNotSet, names.ReasonPreloadIncomplete:
			if !q.isCause(event) {
				history = append(history, event)
			}
		}
	}
	for _, event := range history[:min(len(history), most)] {
		q.note("%s: %s", q.ago(view.EventTime(&event)), event.Message)
	}
	if q.chain.Verdict == Problem || started(q.pod) {
		return
	}
	for _, event := range slices.Backward(*cmp.Or(q.Workload.Events.Value, &[]corev1.Event{})) {
		if event.Type == corev1.EventTypeWarning {
			q.note("The pod's last warning, %s: %s", q.ago(view.EventTime(&event)), event.Message)
			return
		}
	}
}
