package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// trackStuckPlaces reports each place that cannot be replaced, and returns whether all are reported.
func (m *mount) trackStuckPlaces() bool {
	stuck, settled := map[place]*stuckPlace{}, true
	for _, o := range m.sweeps.left {
		s := m.sweeps.stuck[placeOf(o)]
		if s == nil {
			s = &stuckPlace{since: m.now}
			m.log.V(1).Info("Cannot replace a mount yet", "pod", o.Pod, "container", o.Container, "path", o.Path, "cause", o.Err.Error())
		}
		stuck[placeOf(o)] = s
		if !s.reported && m.now.Sub(s.since) >= stuckAfter {
			s.reported = true
			m.reportStuck(o)
		}
		settled = settled && s.reported
	}
	m.sweeps.stuck = stuck
	return settled
}

func (m *mount) reportStuck(o handover.Outcome) {
	m.plugin.metrics.repairs.WithLabelValues(repairImpossible).Inc()
	m.log.Info("Cannot replace a mount", "pod", o.Pod, "container", o.Container, "path", o.Path, "cause", o.Err.Error())
	where := "on the node"
	if o.Container != "" {
		where = fmt.Sprintf("at %q in container %q", o.Path, o.Container)
	}
	effect := "it stays broken there until the pod is recreated"
	if o.Old == m.Current.Source {
		effect = "it is being retried, and meanwhile writes that could go astray are refused"
	} else if slices.ContainsFunc(m.Retiring, func(c *connection) bool { return c.Source == o.Old }) {
		effect = "the old mount pod keeps serving it there until the pod is recreated"
	}
	for _, w := range m.audience() {
		if m.concerns(o, w) {
			m.plugin.tell(w, m.Source.VolumeName, corev1.EventTypeWarning, names.ReasonRepairImpossible,
				fmt.Sprintf("cannot be repaired %s: %v; %s", where, o.Err, effect))
		}
	}
}

// announceMended tells of the nested mounts that a sweep has put back on the current connection.
func (m *mount) announceMended(outcomes []handover.Outcome) {
	for _, o := range outcomes {
		if w := m.listed(o.Pod); w != nil && o.Err == nil && o.Old == m.Current.Source {
			m.plugin.tell(*w, m.Source.VolumeName, corev1.EventTypeWarning, names.ReasonMountRepaired, fmt.Sprintf(
				"was repaired at %q in container %q: a volume mounted inside it had dropped off, as happens when its mount point cannot be looked up in the store", o.Path, o.Container))
		}
	}
}

// concerns reports whether a place is in w's containers, or is one of its volumes on the node.
func (m *mount) concerns(o handover.Outcome, w v1alpha1.Workload) bool {
	return o.Pod == w.UID || (o.Pod == "" && podOfPath(m.plugin.dirs.pods, o.Path) == w.UID)
}

// announce tells the workloads that the handover has reached them.
func (m *mount) announce(cause handoverCause) {
	audience := slices.DeleteFunc(m.audience(), func(w v1alpha1.Workload) bool {
		return !m.hasTarget(w.UID) || slices.ContainsFunc(m.sweeps.left, func(o handover.Outcome) bool { return m.concerns(o, w) })
	})
	if cause.Repair {
		m.Repairs++
		m.plugin.metrics.repairs.WithLabelValues(repairDone).Inc()
	}
	volumeName, podName, failure := m.Source.VolumeName, m.Current.PodName, m.LastFailure
	m.later(func() func() {
		if cause.Text == "" {
			cause.Text = m.plugin.podsFate(cause.Pod, cause.Since)
		}
		kind, reason, text := corev1.EventTypeNormal, names.ReasonMountMoved,
			fmt.Sprintf("was moved to mount pod %s: %s; files that were open finish on the old one", podName, cause.Text)
		if cause.Repair {
			kind, reason, text = corev1.EventTypeWarning, names.ReasonMountRepaired,
				fmt.Sprintf("was repaired: %s; files that were open must be opened again", cause.Text)
		}
		for _, w := range audience {
			m.plugin.tell(w, volumeName, kind, reason, text)
		}
		return func() {
			if cause.Repair && failure != nil && failure == m.LastFailure {
				m.LastFailure = failure.DeepCopy()
				m.LastFailure.Cause, m.unsaved = cause.Text, true
			}
		}
	})
}

// podsFate reads why a mount pod's container ended from its status, which lags by a second or so.
func (p *Plugin) podsFate(name string, since time.Time) string {
	fate := fmt.Sprintf("the container of mount pod %s ended", name)
	_ = wait.PollUntilContextTimeout(context.Background(), 250*time.Millisecond, 10*time.Second, true, func(ctx context.Context) (bool, error) {
		var pod corev1.Pod
		err := p.api.client.Get(ctx, client.ObjectKey{Namespace: p.MountNamespace, Name: name}, &pod)
		if apierrors.IsNotFound(err) {
			fate = fmt.Sprintf("mount pod %s was deleted", name)
			return true, nil
		}
		text, known := fateOf(&pod, since)
		if known {
			fate = text
		}
		return known, nil
	})
	return fate
}

func fateOf(pod *corev1.Pod, since time.Time) (string, bool) {
	if pod.Status.Reason == "Evicted" {
		return fmt.Sprintf("mount pod %s was evicted: %s", pod.Name, pod.Status.Message), true
	}
	for _, container := range pod.Status.ContainerStatuses {
		for _, end := range []*corev1.ContainerStateTerminated{container.State.Terminated, container.LastTerminationState.Terminated} {
			if end != nil && !end.FinishedAt.Time.Before(since.Truncate(time.Second)) {
				return fmt.Sprintf("the container of mount pod %s ended with exit code %d (%s)", pod.Name, end.ExitCode, end.Reason), true
			}
		}
	}
	return "", false
}
