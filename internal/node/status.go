package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// waitingAfter is how long a broken mount may lack a mount pod before its workloads are told.
const waitingAfter = 10 * time.Second

// statusState follows what the API server and the workloads have been told.
type statusState struct {
	writing bool
	// superseded is the version that the last write replaced or conflicted with. Until the watch
	// brings a later one, another write would only conflict.
	superseded string
	notBefore  time.Time
	failures   int

	releasedPod types.UID
	told        trouble
	// lastDeparted hears of uploads that are lost after the last workload has gone.
	lastDeparted *v1alpha1.Workload
}

// trouble is what is wrong with a mount. Its message follows the volume's name in a sentence.
type trouble struct{ reason, message string }

func (m *mount) phase() v1alpha1.MountPhase {
	switch {
	case m.Current == nil && m.Starting == nil && m.starts.failure != nil:
		return v1alpha1.MountFailed
	case m.Current == nil && m.Starting == nil && m.status.releasedPod != "" && len(m.publishes) == 0 && !m.expected():
		return v1alpha1.MountReleased
	case m.Current == nil:
		return v1alpha1.MountPending
	case len(m.Targets) > 0 && !m.staying():
		return v1alpha1.MountDraining
	case m.Current.Dead || m.Handover != nil && m.Handover.Repair:
		return v1alpha1.MountRepairing
	case m.unresponsive(m.Current):
		return v1alpha1.MountUnresponsive
	default:
		return v1alpha1.MountMounted
	}
}

func (m *mount) trouble() trouble {
	c, crashes := m.Current, len(m.recentCrashes())
	switch {
	case c == nil && m.starts.failure != nil:
		return trouble{names.ReasonMountFailed, fmt.Sprintf("cannot be mounted: %v", m.starts.failure)}
	case c == nil || m.gaveUp:
		return trouble{}
	case m.starts.failure != nil && c.Dead:
		return trouble{names.ReasonRepairFailed, fmt.Sprintf("is broken, and a new engine did not start: %v; it is being retried", m.starts.failure)}
	case m.starts.failure != nil:
		return trouble{names.ReasonRepairFailed, fmt.Sprintf("stays on mount pod %s, as a new engine did not start: %v; it is being retried", c.PodName, m.starts.failure)}
	case crashes > crashLimit:
		m.wakeAt(m.starts.crashes[len(m.starts.crashes)-crashLimit-1].Add(crashWindow + time.Second))
		return trouble{names.ReasonEngineCrashLoop, fmt.Sprintf("has an engine that crashed more than %d times in a minute, so repairs are being delayed; see the log of mount pod %s", crashLimit, c.PodName)}
	case c.Dead && m.Starting == nil && m.staying() && m.LastFailure != nil && m.due(m.LastFailure.Time.Add(waitingAfter)):
		return trouble{names.ReasonWaitingForMountPod, "is broken, and cannot be repaired until a mount pod runs: " + m.whyNoMounter()}
	case m.unresponsive(c):
		return trouble{names.ReasonEngineUnresponsive, fmt.Sprintf("has an engine that does not answer; it is left running, as it may hold an upload. Check the store, and the log of mount pod %s", c.PodName)}
	case m.refresh.err != nil:
		return trouble{names.ReasonCredentialsProblem, fmt.Sprintf("keeps its last credentials: %v", m.refresh.err)}
	case m.Credentials != nil && !m.Credentials.Expires.IsZero() && m.due(m.Credentials.Expires.Add(-expiryWarning)):
		return trouble{names.ReasonCredentialsProblem, fmt.Sprintf("has a token that expires at %s and has not been renewed; the kubelet stops renewing it for a claim that is being deleted",
			m.Credentials.Expires.UTC().Format(time.RFC3339))}
	case slices.ContainsFunc(m.sweeps.left, func(o handover.Outcome) bool { return m.sweeps.stuck[placeOf(o)].reported }):
		return trouble{names.ReasonRepairImpossible, "could not be repaired in every container; see the workloads' events"}
	default:
		return trouble{}
	}
}

// whyNoMounter says why no mounter can take a descriptor.
func (m *mount) whyNoMounter() string {
	pod := m.assignedPod()
	switch {
	case m.object != nil && m.object.Spec.Problem != "":
		return m.object.Spec.Problem
	case pod == nil:
		return "the controller has assigned none; check that it is running"
	case m.links[pod.UID] != nil && m.links[pod.UID].err != nil && !m.links[pod.UID].gone():
		return fmt.Sprintf("mount pod %s/%s does not answer: %v", m.plugin.MountNamespace, pod.Name, m.links[pod.UID].err)
	default:
		return fmt.Sprintf("mount pod %s/%s has not started", m.plugin.MountNamespace, pod.Name)
	}
}

func (m *mount) liveUpgradeBlocker() string {
	nested := len(m.Nested) > 0
	for _, t := range m.Targets {
		nested = nested || len(t.Workload.NestedMounts) > 0
	}
	switch {
	case !m.plugin.host.Kernel.CanMoveBeneath:
		return "the node's kernel cannot mount beneath a mount, as Linux 6.5 can"
	case nested:
		return "a workload mounts another volume inside this one"
	case m.move.delayed:
		return "rclone has files that it cannot finish uploading"
	default:
		return ""
	}
}

func (m *mount) wantedStatus(t trouble) v1alpha1.S3MountStatus {
	status := v1alpha1.S3MountStatus{
		Phase: m.phase(), Reason: t.reason, ReleasedPod: m.status.releasedPod,
		Repairs: m.Repairs, LastFailure: m.LastFailure.DeepCopy(), LiveUpgradeBlocker: m.liveUpgradeBlocker(),
	}
	if t.reason != "" {
		status.Message = sentence(m.Source.VolumeName, t.message)
	}
	if status.ReleasedPod == "" {
		status.ReleasedPod = m.object.Status.ReleasedPod
	}
	if m.Credentials != nil {
		status.Identity = m.Credentials.Description
	}
	if m.Current.alive() {
		status.ServingPod = m.Current.Pod
		if m.Handover != nil {
			status.ServingPod = m.object.Status.ServingPod // Not every workload has moved yet.
		}
		for _, call := range m.publishes {
			status.Published = append(status.Published, call.podUID)
		}
	}
	for _, t := range m.Targets {
		status.Published = append(status.Published, t.Workload.UID)
	}
	slices.Sort(status.Published)
	status.Published = slices.Compact(status.Published)
	return status
}

// writeStatus tells the workloads of new trouble, and brings the S3Mount's status up to date.
// The write is conditional on the version whose spec was read, which is what makes Published a claim.
func (m *mount) writeStatus(ctx context.Context) {
	t, s := m.trouble(), &m.status
	// The other two have events of their own, with more detail.
	if t != s.told && t.reason != "" && t.reason != names.ReasonMountFailed && t.reason != names.ReasonRepairImpossible {
		m.warn(t.reason, "%s", t.message)
	}
	s.told = t
	if m.object == nil || s.writing || m.object.ResourceVersion == s.superseded {
		return
	}
	status := m.wantedStatus(t)
	// Pending is what an empty status means too, and a write of it would delay the one that a publish waits for.
	quiet := m.object.Status.Phase == "" && status.Phase == v1alpha1.MountPending
	if quiet || equality.Semantic.DeepEqual(status, m.object.Status) || !m.due(s.notBefore) {
		return
	}
	object := m.object.DeepCopy()
	object.Status, s.writing = status, true
	m.later(func() func() {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		version := object.ResourceVersion
		err := m.plugin.api.client.Status().Update(ctx, object)
		return func() {
			s.writing = false
			if err == nil && object.ResourceVersion != version || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
				s.superseded, s.failures = version, 0
				return
			}
			if err != nil {
				m.log.Error(err, "Cannot write the S3Mount's status")
			}
			s.failures++
			s.notBefore = m.now.Add(backoff(s.failures, 100*time.Millisecond, maxBackoff))
		}
	})
}
