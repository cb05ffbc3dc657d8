package node

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

func sentence(volumeName, predicate string) string {
	return fmt.Sprintf("Volume %q %s", volumeName, predicate)
}

// tell sends an event about a volume to a workload.
func (p *Plugin) tell(w v1alpha1.Workload, volumeName, kind, reason, predicate string) {
	pod := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: w.Namespace, Name: w.Name, UID: w.UID}
	p.events.Event(pod, kind, reason, sentence(volumeName, predicate))
}

// warn sends a warning to every workload of the mount.
func (m *mount) warn(reason, format string, args ...any) {
	audience, predicate := m.audience(), fmt.Sprintf(format, args...)
	if len(audience) == 0 && m.status.lastDeparted != nil {
		audience = append(audience, *m.status.lastDeparted)
	}
	m.log.Info("Warning the workloads", "reason", reason, "message", sentence(m.Source.VolumeName, predicate))
	for _, w := range audience {
		m.plugin.tell(w, m.Source.VolumeName, corev1.EventTypeWarning, reason, predicate)
	}
}

// oneNamespace reports whether a file's name can be shown to all who hear of the mount.
func (m *mount) oneNamespace() bool {
	audience := m.audience()
	if w := m.status.lastDeparted; w != nil {
		audience = append(audience, *w)
	}
	return !slices.ContainsFunc(audience, func(w v1alpha1.Workload) bool { return w.Namespace != audience[0].Namespace })
}

// fileList is the end of a sentence that names files, or is empty if they cannot be shown.
func (m *mount) fileList(files []string) string {
	if len(files) == 0 || !m.oneNamespace() {
		return ""
	}
	return ": " + strings.Join(files, ", ")
}

// relay passes a mounter's notice on to the workloads.
func (m *mount) relay(notice protocol.Notice) {
	var reason string
	limiter := m.notices
	switch notice.Kind {
	case protocol.Refused:
		reason = names.ReasonOperationRefused
	case protocol.EmptyPrefix:
		reason = names.ReasonEmptyPrefix
	case protocol.UploadFailed:
		reason, limiter = names.ReasonUploadsLost, m.losses
	case protocol.CredentialsFailed:
		reason = names.ReasonCredentialsProblem
	default:
		return // It is from a later release.
	}
	if !limiter.Allow() {
		return
	}
	if notice.File != "" && m.oneNamespace() {
		m.warn(reason, "reports, for %q: %s", notice.File, notice.Message)
	} else {
		m.warn(reason, "reports: %s", notice.Message)
	}
}
