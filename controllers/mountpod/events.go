package mountpod

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/record"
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

func (n *notifier) send(pod *corev1.Pod, reason, message string) {
	event := sentEvent{pod.UID, reason, clip(message)}
	if _, known := n.sent.Get(event); !known {
		n.sent.Add(event, struct{}{}, repeatAfter)
		n.recorder.Event(pod, corev1.EventTypeWarning, reason, event.message)
	}
}

// tell sends a workload an event about one of its volumes.
func (p *pass) tell(pod *corev1.Pod, reason, volumeName, message string) {
	if pod != nil {
		p.events.send(pod, reason, fmt.Sprintf("volume %q: %s", volumeName, message))
		p.comeBackIn(repeatAfter + remindSlack)
	}
}

// warn is tell for what concerns only a pod that is waiting for its volumes.
func (p *pass) warn(pod *corev1.Pod, reason, volumeName, message string) {
	if pod != nil && !started(pod) && pod.DeletionTimestamp == nil {
		p.tell(pod, reason, volumeName, message)
	}
}

func clip(text string) string {
	if len(text) <= maxMessage {
		return text
	}
	return strings.ToValidUTF8(text[:maxMessage], "") + "..."
}
