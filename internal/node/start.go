package node

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const (
	startTimeout = 90 * time.Second
	// An engine that crashes more than crashLimit times in crashWindow is backed off.
	crashLimit  = 5
	crashWindow = time.Minute
	maxBackoff  = 8 * time.Second
)

// startState paces the starts of engines.
type startState struct {
	// failure is why the last start failed, and failures counts those in a row.
	failure  error
	failures int
	crashes  []time.Time
	// notBefore is the earliest time of the next repair.
	notBefore time.Time
}

// assignedPod returns the mount pod that the controller has chosen, unless it is spent.
func (m *mount) assignedPod() *v1alpha1.MountPodReference {
	if m.object == nil || m.object.Spec.MountPod == nil {
		return nil
	}
	pod := m.object.Spec.MountPod
	if served := m.Pods[pod.UID]; (served != nil && served.Released) || pod.UID == m.status.releasedPod || pod.UID == m.object.Status.ReleasedPod {
		return nil
	}
	return pod
}

// start brings up a new connection when there is none, it is dead, or its pod is to be replaced.
func (m *mount) start() {
	if m.Starting != nil {
		m.awaitEngine(m.Starting)
	}
	if m.Starting != nil || !m.needsEngine() {
		return
	}
	pod := m.choosePod()
	if pod == nil {
		return
	}
	if err := m.launch(pod); err != nil {
		m.startFailed(err)
	}
}

func (m *mount) needsEngine() bool {
	if m.Current.alive() {
		return m.needsMove()
	}
	m.move = moveState{}
	switch {
	case m.plugin.api.tearingDown():
		return false
	case m.Current != nil && len(m.Targets) > 0 && !m.gaveUp:
		// A write cache is worth an engine even when no workload is left.
		wanted := m.staying() || len(m.publishes) > 0 || m.resumable()
		return wanted && m.due(m.starts.notBefore)
	case len(m.publishes) > 0:
		return true
	default:
		// Starting before the kubelet asks takes the engine's start out of the pod's. It needs
		// credentials that do not come with the request, and is tried once.
		return m.expected() && m.starts.failure == nil && m.Source.SecretRef == nil && m.Source.PodIdentity == nil
	}
}

// choosePod returns a mount pod that can take a descriptor now, or nil.
func (m *mount) choosePod() *v1alpha1.MountPodReference {
	if c := m.Current; c != nil && c.Dead && m.session(c.Pod) != nil && !m.Pods[c.Pod].Released {
		// The pod that served is at hand, has the write cache, and needs no controller.
		if assigned := m.assignedPod(); assigned == nil || m.session(assigned.UID) == nil || m.resumable() && m.starts.failures == 0 {
			return &v1alpha1.MountPodReference{Name: c.PodName, UID: c.Pod}
		}
	}
	if pod := m.assignedPod(); pod != nil && m.session(pod.UID) != nil {
		return pod
	}
	return nil
}

// launch mounts a new connection and sends it to pod's mounter.
func (m *mount) launch(pod *v1alpha1.MountPodReference) error {
	// A repair makes do with the last good credentials.
	if err := m.resolveCredentials(); err != nil && (m.Current == nil || m.Credentials == nil) {
		return err
	}
	m.Latest = m.Latest.Next()
	s := m.session(pod.UID)
	c := &connection{Source: m.Latest, Pod: pod.UID, PodName: pod.Name, Started: m.now, sent: s}
	m.Starting, m.unsaved = c, true
	if m.Pods[pod.UID] == nil {
		m.Pods[pod.UID] = &servedPod{Name: pod.Name}
	}
	if err := m.persist(); err != nil {
		return fmt.Errorf("saving the mount's record: %w", err)
	}
	file, device, err := fuse.Mount(c.Source.String(), m.dir(c), m.ReadOnly)
	if err != nil {
		return err
	}
	c.Device, m.unsaved = device, true
	s.credentials = m.Credentials
	s.send(protocol.Request{Mount: &protocol.Mount{
		Key: m.Name, Connection: c.Source.String(), Source: m.Source, Credentials: *m.Credentials,
	}}, file)
	m.log.Info("Starting an engine", "connection", c.Source, "pod", pod.Name, "identity", m.Credentials.Description)
	m.probe(c)
	m.wakeIn(startTimeout)
	return nil
}

// awaitEngine makes c current once its engine has listed the bucket and answered the kernel.
func (m *mount) awaitEngine(c *connection) {
	state := m.report(c)
	exit, ended := m.ended(c)
	switch {
	case ended && exit.Cause != "":
		m.noteFailure(exit)
		m.startFailed(errors.New(exit.Cause))
	case m.session(c.Pod) != c.sent:
		m.startFailed(fmt.Errorf("mount pod %s ended while its engine was starting", c.PodName))
	case state != nil && state.Phase == protocol.Serving && c.answered():
		m.promote(c)
	case state != nil && state.Phase == protocol.Exited, m.due(c.Started.Add(startTimeout)):
		m.startFailed(fmt.Errorf("the engine in mount pod %s did not start; see that pod's log", c.PodName))
	}
}

func (m *mount) startFailed(err error) {
	if c := m.Starting; c != nil {
		m.abort(c)
		m.Starting = nil
	}
	m.log.Info("An engine did not start", "cause", err.Error())
	m.starts.failure, m.move = err, moveState{}
	m.starts.failures++
	m.starts.notBefore = m.now.Add(backoff(m.starts.failures, 250*time.Millisecond, maxBackoff))
	m.wakeAt(m.starts.notBefore)
	if len(m.Targets) > 0 {
		m.plugin.metrics.repairs.WithLabelValues(repairFailed).Inc()
	} else {
		m.plugin.metrics.failures.WithLabelValues(names.ReasonMountFailed).Inc()
		m.warn(names.ReasonMountFailed, "cannot be mounted: %v", err)
	}
	if !m.Current.alive() {
		m.failPublishes(err)
	}
}

func (m *mount) promote(c *connection) {
	old := m.Current
	m.Current, m.Starting, m.unsaved, m.gaveUp = c, nil, true, false
	m.Pods[c.Pod].Unflushed, m.Pods[c.Pod].Files = false, nil
	m.starts.failure, m.starts.failures, m.move = nil, 0, moveState{}
	m.log.Info("The engine serves", "connection", c.Source, "after", m.now.Sub(c.Started))
	if old == nil {
		return
	}
	if old.alive() {
		old.drain = drainState{}
		m.Retiring = append(m.Retiring, old)
	}
	m.beginHandover(old)
}

// noteCrash records the end of the current engine, and backs off one that keeps crashing.
func (m *mount) noteCrash(c *connection, exit protocol.Exit) {
	m.noteFailure(exit)
	m.log.Info("The engine has ended", "connection", c.Source, "cause", m.LastFailure.Cause)
	m.starts.crashes = append(m.recentCrashes(), m.now)
	if over := len(m.starts.crashes) - crashLimit; over > 0 {
		m.starts.notBefore = m.now.Add(backoff(over, time.Second, maxBackoff))
	}
}

func (m *mount) recentCrashes() []time.Time {
	return slices.DeleteFunc(slices.Clone(m.starts.crashes), func(t time.Time) bool { return m.now.Sub(t) > crashWindow })
}
