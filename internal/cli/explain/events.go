package explain

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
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
		if t.link == link && (len(reasons) == 0 || slices.Contains(reasons, t.reason)) {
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
		if q.concerns(event.Message) {
			events = append(events, event)
		}
	}
	return events
}

// concerns reports whether a message is about this volume, or about none in particular. The volume
// that it quotes first is its subject, as a file's name may follow.
func (q *inquiry) concerns(message string) bool {
	subject, first := "", len(message)
	consider := func(name string) {
		if i := strings.Index(message, strconv.Quote(name)); i >= 0 && i < first {
			subject, first = name, i
		}
	}
	for _, volume := range q.pod.Spec.Volumes {
		consider(volume.Name)
	}
	for _, use := range q.Workload.Uses {
		consider(use.sourceName())
	}
	return subject == "" || subject == q.sourceName() || subject == q.Volume.Name
}

// namesSibling reports whether a message names another volume of the pod.
func (q *inquiry) namesSibling(message string) bool {
	return slices.ContainsFunc(q.Workload.Uses, func(other *Use) bool {
		return other.sourceName() != q.sourceName() && strings.Contains(message, strconv.Quote(other.sourceName()))
	})
}

func (q *inquiry) testimonies() []testimony {
	if started(q.pod) || q.published() {
		return q.sinceMounting()
	}
	// Only the latest cause holds: the ones before it may have been mended.
	var latest *testimony
	for _, event := range q.events() {
		t, ok := q.whyNotMounted(event)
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
		[]string{reasonOutOfMemory, names.ReasonEngineCrashLoop, names.ReasonUploadsLost, names.ReasonCredentialsProblem, names.ReasonOperationRefused})
	var told []testimony
	var mended time.Time
	for _, event := range q.events() {
		if event.Reason == names.ReasonMountRepaired || event.Reason == names.ReasonMountMoved {
			mended = cmp.Or(mended, view.EventTime(&event))
		}
	}
	for _, event := range q.events() {
		found := pluginFinding(event.Reason, event.Message)
		over := slices.Contains(lasting, event.Reason) && (mountpod.Finished(q.pod) || !mended.Before(view.EventTime(&event)))
		if slices.Contains(gravity, found.reason) && !over && q.now.Sub(view.EventTime(&event)) <= recent {
			told = append(told, testimony{finding: found, link: LinkEngine, event: event})
		}
	}
	slices.SortStableFunc(told, func(a, b testimony) int { return slices.Index(gravity, a.reason) - slices.Index(gravity, b.reason) })
	return told
}

func (q *inquiry) isCause(event corev1.Event) bool {
	if q.chain.Reason == reasonOutOfMemory {
		return outOfMemory(event.Message)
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
		case names.ReasonMountRepaired, names.ReasonEmptyPrefix, names.ReasonOperationRefused, names.ReasonUploadsLost, names.ReasonNotRescheduled:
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
