// Package lifecycle holds the rules for one mount on a node: when to start an engine, repair, move,
// wait for uploads and let go.
//
// Decide is the only function that changes a Mount, and it is pure. It takes what was observed and
// returns the next Mount with a list of actions. Loop performs those on the kernel, the mounters
// and the cluster, and feeds their results back as events.
package lifecycle

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// State is where a mount is in its life. docs/architecture.md has the diagram.
type State string

// The states of a mount.
const (
	// Unmounted means that nothing is mounted and no workload asks for it.
	Unmounted State = "Unmounted"
	// Starting means that a workload waits for the first engine.
	Starting State = "Starting"
	// Failed means that the first engine did not start. The kubelet's next request tries again.
	Failed State = "Failed"
	// Serving means that the workloads have a live engine.
	Serving State = "Serving"
	// Moving means that the engine lives, and another mount pod is ready to take over from it.
	Moving State = "Moving"
	// Repairing means that the workloads have a dead connection.
	Repairing State = "Repairing"
	// Draining means that every workload has ended, and the last one is kept until the uploads have too.
	Draining State = "Draining"
	// Holding means that uploads stood still for too long. The workloads may go, but a mount pod
	// with unsent files stays until they are stored or an admin gives them up.
	Holding State = "Holding"
	// Kept means that no workload has the mount and all is stored, so it can end at any moment. It stays for
	// the sake of its cache.
	Kept State = "Kept"
)

// Mount is all that the plugin knows of one S3Mount.
type Mount struct {
	name   string
	source v1alpha1.MountSource
	// readOnly is true when the volume itself is, by its access mode or its options.
	readOnly bool
	// reading, cacheSize and enforcesSize follow from the source.
	reading      volume.Reading
	cacheSize    int64
	enforcesSize bool
	// leases is true when mount pods get keys from STS in place of the credentials.
	leases bool

	state   State
	entered time.Time

	// latest is the last connection name given out.
	latest      handover.Source
	connections []*connection
	pods        map[types.UID]*pod
	// spent is the assigned mount pod if it will not serve again. The controller then assigns another.
	spent types.UID
	// adopted is true once the mount knows which pods it had before the plugin started.
	adopted bool

	// targets are keyed by path.
	targets   map[string]*target
	publishes []Publish
	// departed are workloads that have been unpublished, but that the spec may still list.
	departed map[types.UID]bool
	// lastDeparted is the workload that was unpublished last. It gets the events once no other is left.
	lastDeparted *v1alpha1.Workload

	credentials *protocol.Credentials
	refresh     refreshState
	lease       leaseState
	starts      startState
	sweeps      sweepState
	preload     preloadState
	// handover is set from a new connection's start until the workloads have been told of it.
	handover *handoverCause
	nested   handover.Memory
	// moveDelayed is true once the workloads have been told that their move waits for uploads.
	moveDelayed bool
	// progressed is the last time that an upload advanced or everything was stored. A stall is timed from it.
	progressed time.Time
	// drainCrashes counts the engines that have crashed since the mount began to drain.
	drainCrashes int

	repairs     int32
	lastFailure *v1alpha1.EngineFailure
	// losses are those that the S3Mount's status does not show yet.
	losses []v1alpha1.Loss
	// told is the trouble that the workloads last heard of.
	told problem.Problem
}

// New returns a mount of which nothing is known. Its connections will be of the given family.
func New(name string, family handover.Source) Mount {
	return Mount{
		name: name, latest: family, state: Unmounted,
		pods: map[types.UID]*pod{}, targets: map[string]*target{}, departed: map[types.UID]bool{},
	}
}

// setSource takes a source that does not parse too. The mounter reports that.
func (m *Mount) setSource(source v1alpha1.MountSource) {
	m.source, m.readOnly, m.reading, m.cacheSize, m.enforcesSize = source, source.ReadOnly, volume.Reading{}, 0, false
	if parsed, err := volume.Parse(source); err == nil {
		m.readOnly, m.reading, m.enforcesSize, m.leases = parsed.ReadOnly, parsed.Reading, parsed.EnforceSize, parsed.Leases()
		if parsed.Cache != nil {
			m.cacheSize = parsed.Cache.Capacity()
		}
	}
}

// clone copies the fields that a decision changes in place. The rest can be shared, as a decision replaces them whole.
func (m Mount) clone() Mount {
	m.connections = slices.Clone(m.connections)
	for i, c := range m.connections {
		m.connections[i] = new(*c)
	}
	m.pods, m.targets = cloneValues(m.pods), cloneValues(m.targets)
	m.publishes, m.losses, m.departed = slices.Clone(m.publishes), slices.Clone(m.losses), maps.Clone(m.departed)
	return m
}

func cloneValues[K comparable, V pod | target](from map[K]*V) map[K]*V {
	to := make(map[K]*V, len(from))
	for key, value := range from {
		to[key] = new(*value)
	}
	return to
}

// inOrder returns a map's values by their keys, so that a decision does not depend on chance.
func inOrder[K cmp.Ordered, V pod | target](from map[K]*V) iter.Seq[*V] {
	return func(yield func(*V) bool) {
		for _, key := range slices.Sorted(maps.Keys(from)) {
			if value := from[key]; value != nil && !yield(value) {
				return
			}
		}
	}
}

// queuesWrites reports whether closed files can wait on a mount pod's disk.
func (m *Mount) queuesWrites() bool {
	return volume.Traits(m.source.Engine).QueuesWrites && !m.readOnly
}

// inUse reports whether anything is mounted, or any mounter is still to be released.
func (m *Mount) inUse() bool {
	return len(m.targets) > 0 || len(m.connections) > 0 ||
		m.findPod(func(p *pod) bool { return p.state == podInService || p.holdsFiles() }) != nil
}

// empty reports whether there is nothing that a restarted plugin would have to know.
func (m *Mount) empty() bool {
	return !m.inUse() && len(m.losses) == 0 && m.findPod(func(p *pod) bool { return p.state == podReleased }) == nil
}
