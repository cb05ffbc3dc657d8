package node

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// listed returns the workload if the S3Mount's spec has it.
func (m *mount) listed(uid types.UID) *v1alpha1.Workload {
	if m.object == nil {
		return nil
	}
	return m.object.Spec.Workload(uid)
}

// followWorkloads copies what the spec says of each workload to its target, so that it is known
// without the API server.
func (m *mount) followWorkloads() {
	for _, t := range m.Targets {
		if w := m.listed(t.Workload.UID); w != nil && !equality.Semantic.DeepEqual(*w, t.Workload) {
			t.Workload, m.unsaved = *w.DeepCopy(), true
		}
	}
	maps.DeleteFunc(m.departed, func(uid types.UID, _ bool) bool { return m.listed(uid) == nil })
}

// expected reports whether the spec lists a workload for which the kubelet has yet to ask.
func (m *mount) expected() bool {
	if m.object == nil || m.plugin.api.tearingDown() {
		return false
	}
	return slices.ContainsFunc(m.object.Spec.Workloads, func(w v1alpha1.Workload) bool {
		return w.Deadline == nil && !m.departed[w.UID] && !m.hasTarget(w.UID)
	})
}

func (m *mount) hasTarget(uid types.UID) bool {
	for _, t := range m.Targets {
		if t.Workload.UID == uid {
			return true
		}
	}
	return false
}

// staying reports whether a target has not been unpublished.
func (m *mount) staying() bool {
	for _, t := range m.Targets {
		if !t.Leaving {
			return true
		}
	}
	return false
}

// overdue reports whether every workload has ended or is past its grace period.
func (m *mount) overdue() bool {
	if len(m.publishes) > 0 {
		return false
	}
	for _, t := range m.Targets {
		if !m.over(t) {
			return false
		}
	}
	return true
}

// over reports whether a target's pod has ended or is past its grace period.
func (m *mount) over(t *target) bool {
	// An S3Mount that is missing proves nothing: the controller makes it again for running pods.
	finished := m.object != nil && m.listed(t.Workload.UID) == nil
	return t.Leaving || finished || t.Workload.Deadline != nil && m.due(t.Workload.Deadline.Time)
}

// audience returns the workloads that hear of what happens to the mount.
func (m *mount) audience() []v1alpha1.Workload {
	byUID := map[types.UID]v1alpha1.Workload{}
	if m.object != nil {
		for _, w := range m.object.Spec.Workloads {
			byUID[w.UID] = w
		}
	}
	for _, t := range m.Targets {
		byUID[t.Workload.UID] = t.Workload
	}
	return slices.Collect(maps.Values(byUID))
}
