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

	"github.com/mountpoint-operator/mountpoint-operator/internal/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const (
	// For eagerPeriod after a handover or a publish, containers may be starting with the old
	// connection or with nested mounts, so sweeps come every eagerInterval.
	eagerPeriod   = 10 * time.Second
	eagerInterval = 250 * time.Millisecond
	retryInterval = 2 * time.Second
	idleInterval  = 30 * time.Second
	// stuckAfter is how long a place must resist replacement before it is reported.
	stuckAfter = 3 * time.Second
)

// sweepState paces the sweeps, which replace old connections and note nested mounts.
type sweepState struct {
	last       time.Time
	eagerUntil time.Time
	// clean is the connection that the last sweep found no earlier one beside.
	clean handover.Source
	// left are the places that the last sweep could not replace, and stuck says since when.
	left  []handover.Outcome
	stuck map[place]*stuckPlace
}

type place struct{ pod, container, path string }

type stuckPlace struct {
	since    time.Time
	reported bool
}

func placeOf(o handover.Outcome) place { return place{string(o.Pod), o.Container, o.Path} }

// beginHandover notes why the current connection has replaced old, and sweeps at once.
func (m *mount) beginHandover(old *connection) {
	m.sweeps.last, m.sweeps.eagerUntil = time.Time{}, m.now.Add(eagerPeriod)
	if len(m.Targets) == 0 {
		return
	}
	cause := &handoverCause{Repair: old.Dead, Text: old.Cause, Pod: old.PodName, Since: old.Started}
	if pod := m.assignedPod(); pod != nil && pod.UID != old.Pod && pod.UID == m.Current.Pod && pod.Cause != "" {
		if cause.Text != "" {
			cause.Text += ", and "
		}
		cause.Text += pod.Cause
	}
	m.Handover = cause
}

func (m *mount) declared() handover.Declared {
	declared := handover.Declared{}
	for _, t := range m.Targets {
		declared[t.Workload.UID] = t.Workload.NestedMounts
	}
	return declared
}

func (m *mount) sweepInterval(declared handover.Declared) time.Duration {
	unseen := !m.Nested.Knows(declared)
	switch {
	case m.now.Before(m.sweeps.eagerUntil) && (unseen || m.Current.Source.Generation > 1):
		return eagerInterval
	case unseen || m.sweeps.clean != m.Current.Source:
		return retryInterval
	default:
		return idleInterval
	}
}

// sweep starts the next sweep when it is due.
func (m *mount) sweep() {
	c := m.Current
	if !c.alive() || !c.answered() || c.sweeping || (len(m.Targets) == 0 && len(m.Retiring) == 0) {
		return
	}
	declared := m.declared()
	if c.Source.Generation == 1 && m.sweeps.last.IsZero() {
		// A first connection has nothing to replace, and no container yet.
		m.sweeps.last, m.sweeps.clean = m.now, c.Source
	}
	interval := m.sweepInterval(declared)
	if !m.due(m.sweeps.last.Add(interval)) {
		return
	}
	since := m.now
	if m.sweeps.clean == c.Source {
		since = m.now.Add(-interval / 2) // Any recent snapshot will do.
	}
	plan := handover.Plan{Current: c.Source, Dir: m.dir(c), Memory: m.Nested, Declared: declared, DirOf: m.plugin.mounts.dirOf}
	for _, old := range m.Retiring {
		plan.Live = append(plan.Live, old.Source)
	}
	c.sweeping = true
	m.later(func() func() {
		result := runSweep(m.plugin.host, plan, since)
		return func() {
			if c.sweeping = false; c == m.Current {
				m.finishSweep(result)
			}
		}
	})
}

type sweepResult struct {
	outcomes []handover.Outcome
	// memory is nil if the engine died during the sweep, which then proves nothing.
	memory handover.Memory
	err    error
}

func runSweep(host *handover.Host, plan handover.Plan, since time.Time) sweepResult {
	snapshot, err := host.Scan(since)
	if err != nil {
		return sweepResult{err: err}
	}
	result := sweepResult{outcomes: host.Sweep(snapshot, plan)}
	if fuse.Probe(plan.Dir) == nil {
		result.memory = plan.Memory.Observe(snapshot, plan.Current, plan.Declared)
	}
	return result
}

func (m *mount) finishSweep(result sweepResult) {
	m.sweeps.last = m.now
	if result.err != nil {
		m.log.Error(result.err, "Cannot read the node's mount tables")
	}
	if result.memory == nil {
		return
	}
	if !m.Nested.Equal(result.memory) {
		m.Nested, m.unsaved = result.memory, true
	}
	m.sweeps.clean = handover.Source{}
	if len(result.outcomes) == 0 {
		m.sweeps.clean = m.Current.Source
	}
	m.sweeps.left = slices.DeleteFunc(result.outcomes, func(o handover.Outcome) bool { return o.Err == nil })
	settled := m.trackStuckPlaces()
	if m.Handover != nil && settled {
		m.announce(*m.Handover)
		m.Handover, m.unsaved = nil, true
	}
}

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
	effect := "it stays broken there"
	if slices.ContainsFunc(m.Retiring, func(c *connection) bool { return c.Source == o.Old }) {
		effect = "the old mount pod keeps serving it there"
	}
	for _, w := range m.audience() {
		if w.UID == o.Pod || (o.Pod == "" && podOfPath(m.plugin.dirs.pods, o.Path) == w.UID) {
			m.plugin.tell(w, m.Source.VolumeName, corev1.EventTypeWarning, names.ReasonRepairImpossible,
				fmt.Sprintf("cannot be repaired %s: %v; %s until the pod is recreated", where, o.Err, effect))
		}
	}
}

// announce tells the workloads that the handover has reached them.
func (m *mount) announce(cause handoverCause) {
	audience := m.audience()
	if !m.plugin.host.Kernel.CanReplace {
		audience = nil
	}
	var told []int
	for i, w := range audience {
		if m.hasTarget(w.UID) && !slices.ContainsFunc(m.sweeps.left, func(o handover.Outcome) bool { return o.Pod == w.UID }) {
			told = append(told, i)
		}
	}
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
		for _, i := range told {
			m.plugin.tell(audience[i], volumeName, kind, reason, text)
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
