package mountpod

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/record"

	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

const (
	// repeatAfter keeps a lasting trouble in view, as the API server drops events after an hour.
	repeatAfter = 30 * time.Minute
	remindSlack = time.Second
	// remembered bounds the events and evictions that are kept in mind.
	remembered = 4096
	maxMessage = 1000
)

// notifier sends a warning when it is news.
type notifier struct {
	recorder record.EventRecorder
	sent     *utilcache.LRUExpireCache
}

type sentEvent struct {
	pod             types.UID
	reason, message string
}

// send reports a problem with a volume of the pod, or with the whole pod if volumeName is empty.
func (n *notifier) send(reason string, pod *corev1.Pod, volumeName string, trouble problem.Problem) {
	trouble.Cause = clip(trouble.Cause)
	event := sentEvent{pod.UID, reason, trouble.Error()}
	if volumeName != "" {
		event.message = fmt.Sprintf("volume %q: %s", volumeName, event.message)
	}
	if _, known := n.sent.Get(event); !known {
		n.sent.Add(event, struct{}{}, repeatAfter)
		n.recorder.AnnotatedEventf(pod, trouble.Annotations(volumeName), corev1.EventTypeWarning, reason, "%s", event.message)
	}
}

// tell sends a workload an event about one of its volumes.
func (p *pass) tell(pod *corev1.Pod, volumeName string, trouble problem.Problem) {
	p.tellAs(trouble.Reason, pod, volumeName, trouble)
}

// tellAs is tell for an event whose reason covers several kinds of problem.
func (p *pass) tellAs(reason string, pod *corev1.Pod, volumeName string, trouble problem.Problem) {
	if pod != nil {
		p.events.send(reason, pod, volumeName, trouble)
		p.comeBackIn(repeatAfter + remindSlack)
	}
}

// warn is tell for what concerns only a pod that is waiting for its volumes.
func (p *pass) warn(pod *corev1.Pod, volumeName string, trouble problem.Problem) {
	if awaitsVolumes(pod) {
		p.tell(pod, volumeName, trouble)
	}
}

func awaitsVolumes(pod *corev1.Pod) bool {
	return pod != nil && !started(pod) && pod.DeletionTimestamp == nil
}

func clip(text string) string {
	if len(text) <= maxMessage {
		return text
	}
	return strings.ToValidUTF8(text[:maxMessage], "") + "..."
}
