package node

import (
	"slices"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/handover"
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
	// What earlier sweeps left says nothing of where old is still mounted.
	m.sweeps.last, m.sweeps.eagerUntil, m.sweeps.left = time.Time{}, m.now.Add(eagerPeriod), nil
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
	case unseen || m.sweeps.clean != m.Current.Source || len(m.Nested) > 0:
		// A nested mount can drop off at any time.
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
	m.announceMended(result.outcomes)
	m.sweeps.left = slices.DeleteFunc(result.outcomes, func(o handover.Outcome) bool { return o.Err == nil })
	settled := m.trackStuckPlaces()
	if m.Handover != nil && settled {
		m.announce(*m.Handover)
		m.Handover, m.unsaved = nil, true
	}
}
