package lifecycle

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// recordVersion is the format of a record. Later plugins read the records of live mounts, so fields
// are only ever added.
const recordVersion = 1

// record is all that a restarted plugin needs to serve and repair a mount. It holds secrets.
// Its fields are those of a Mount, of the same names.
type record struct {
	Version  int                  `json:"version"`
	Name     string               `json:"name"`
	Source   v1alpha1.MountSource `json:"source"`
	ReadOnly bool                 `json:"readOnly,omitempty"`
	Holding  bool                 `json:"holding,omitempty"`
	Kept     bool                 `json:"kept,omitempty"`

	Latest   handover.Source    `json:"latest"`
	Current  *connectionRecord  `json:"current,omitempty"`
	Starting *connectionRecord  `json:"starting,omitempty"`
	Retiring []connectionRecord `json:"retiring,omitempty"`
	Handover *handoverCause     `json:"handover,omitempty"`

	Targets map[string]targetRecord `json:"targets"`
	Pods    map[types.UID]podRecord `json:"pods"`

	Credentials *protocol.Credentials `json:"credentials,omitempty"`
	Lease       *protocol.Credentials `json:"lease,omitempty"`
	Nested      handover.Memory       `json:"nested,omitempty"`
	// Preload is there once it has ended.
	Preload *preloadState `json:"preload,omitempty"`

	Repairs     int32                   `json:"repairs,omitempty"`
	LastFailure *v1alpha1.EngineFailure `json:"lastFailure,omitempty"`
	Losses      []v1alpha1.Loss         `json:"losses,omitempty"`
}

type connectionRecord struct {
	Source  handover.Source `json:"source"`
	Device  uint64          `json:"device"`
	Pod     types.UID       `json:"pod"`
	PodName string          `json:"podName"`
	Started time.Time       `json:"started"`
	Dead    bool            `json:"dead,omitempty"`
	Cause   string          `json:"cause,omitempty"`
	// CrossingFrom is the pod whose queue the workloads must wait for.
	CrossingFrom types.UID `json:"crossingFrom,omitempty"`
}

type targetRecord struct {
	Workload  v1alpha1.Workload   `json:"workload"`
	ReadOnly  bool                `json:"readOnly,omitempty"`
	Request   credentials.Request `json:"request"`
	Requested time.Time           `json:"requested"`
	Leaving   bool                `json:"leaving,omitempty"`
}

type podRecord struct {
	Name     string `json:"name"`
	Released bool   `json:"released,omitempty"`
	// Unflushed is true if the pod holds, or may hold, files that no engine is working on.
	Unflushed bool     `json:"unflushed,omitempty"`
	Files     []string `json:"files,omitempty"`
}

// record returns what is stored of the mount, which is nothing if it is empty.
func (m *Mount) record() ([]byte, error) {
	if m.empty() {
		return nil, nil
	}
	r := record{
		Version: recordVersion, Name: m.name, Source: m.source, ReadOnly: m.readOnly, Holding: m.state == Holding, Kept: m.state == Kept,
		Latest: m.latest, Handover: m.handover, Targets: map[string]targetRecord{}, Pods: map[types.UID]podRecord{},
		Credentials: m.credentials, Lease: m.lease.granted, Nested: m.nested, Repairs: m.repairs, LastFailure: m.lastFailure, Losses: m.losses,
	}
	if m.preload.ended() {
		r.Preload = &m.preload
	}
	for _, c := range m.connections {
		stored := connectionRecord{c.source, c.device, c.pod, c.podName, c.started, c.state == connDead, c.cause, c.crossing.from}
		switch {
		case c.is(connServing, connDead):
			r.Current = &stored
		case c.is(connStarting):
			r.Starting = &stored
		case c.retiring():
			r.Retiring = append(r.Retiring, stored)
		}
	}
	for path, t := range m.targets {
		r.Targets[path] = targetRecord{t.workload, t.readOnly, t.request, t.requested, t.leaving}
	}
	for uid, p := range m.pods {
		if p.state != podAssigned || p.holdsFiles() {
			r.Pods[uid] = podRecord{p.name, p.state == podReleased, p.holdsFiles(), p.files}
		}
	}
	return json.Marshal(r)
}

// Restore returns the mount that a record describes.
func Restore(data []byte) (Mount, error) {
	var r record
	if err := json.Unmarshal(data, &r); err != nil {
		return Mount{}, fmt.Errorf("%w; drain the node and remove that file", err)
	}
	if r.Version > recordVersion {
		return Mount{}, fmt.Errorf("it has format %d, from a later release; go back to that release, or drain the node first", r.Version)
	}
	m := New(r.Name, r.Latest)
	m.setSource(r.Source)
	m.readOnly, m.handover, m.adopted = r.ReadOnly, r.Handover, true
	m.credentials, m.nested, m.repairs, m.lastFailure, m.losses = r.Credentials, r.Nested, r.Repairs, r.LastFailure, r.Losses
	m.lease.granted = r.Lease
	if r.Holding {
		m.state = Holding
	} else if r.Kept {
		m.state = Kept
	}
	if r.Preload != nil {
		m.preload = *r.Preload
	}
	for path, t := range r.Targets {
		m.targets[path] = &target{path: path, workload: t.Workload, readOnly: t.ReadOnly, request: t.Request, requested: t.Requested, leaving: t.Leaving}
	}
	for uid, stored := range r.Pods {
		p := &pod{uid: uid, name: stored.Name, state: podInService, leftovers: protocol.UploadsNone, files: stored.Files}
		if stored.Released {
			p.state = podReleased
		} else if stored.Unflushed {
			p.leftovers = protocol.UploadsUnknown
		}
		m.pods[uid] = p
	}
	m.restoreConnection(r.Current, connServing)
	m.restoreConnection(r.Starting, connStarting)
	for _, stored := range r.Retiring {
		m.restoreConnection(&stored, connReplaced)
	}
	return m, nil
}

func (m *Mount) restoreConnection(r *connectionRecord, state connState) {
	if r == nil {
		return
	}
	if r.Dead {
		state = connDead
	}
	m.connections = append(m.connections, &connection{
		state: state, source: r.Source, device: r.Device, pod: r.Pod, podName: r.PodName, started: r.Started, cause: r.Cause,
		crossing: crossing{from: r.CrossingFrom},
	})
}

// Name returns the S3Mount's name.
func (m *Mount) Name() string { return m.name }

// Engine returns the one that serves the mount.
func (m *Mount) Engine() v1alpha1.Engine { return m.source.Engine }

// Writable reports whether the mount has a connection that takes writes.
func (m *Mount) Writable() bool { return len(m.connections) > 0 && !m.readOnly }

// Connections returns the names of the mount's connections.
func (m *Mount) Connections() []handover.Source {
	var all []handover.Source
	for _, c := range m.connections {
		all = append(all, c.source)
	}
	return all
}

// resume allows for an earlier plugin that died between saving the record and acting on it.
func (d *decision) resume(bound func(path string) bool) {
	for _, c := range slices.Clone(d.connections) {
		if c.is(connDead) {
			d.do(abort{c.source})
		}
	}
	d.dropStarting() // Nothing uses a connection before it is current.
	for t := range inOrder(d.targets) {
		if !bound(t.path) {
			delete(d.targets, t.path)
		}
	}
	for _, p := range d.pods {
		p.linked, p.orphaned = d.now, d.now
	}
	if d.state == Kept {
		d.entered = d.now
	}
	d.progressed, d.sweeps.eagerUntil = d.now, d.now.Add(eagerPeriod)
}
