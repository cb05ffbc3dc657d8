package node

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// recordVersion is the format of a mountRecord. Later plugins read the records of live mounts, so
// fields are only ever added.
const recordVersion = 1

// mountRecord is all that a restarted plugin needs to serve and repair a mount. It holds secrets,
// and is erased when nothing is mounted any more.
type mountRecord struct {
	Version int                  `json:"version"`
	Name    string               `json:"name"`
	Source  v1alpha1.MountSource `json:"source"`
	// ReadOnly is true when the volume itself is, by its access mode or its options.
	ReadOnly bool `json:"readOnly,omitempty"`

	// Latest is the last connection name given out.
	Latest handover.Source `json:"latest"`
	// Current is what workloads should have, Starting will follow it, and Retiring came before it and still serve.
	Current  *connection   `json:"current,omitempty"`
	Starting *connection   `json:"starting,omitempty"`
	Retiring []*connection `json:"retiring,omitempty"`
	// Handover is set from Current's start until workloads have been told of it.
	Handover *handoverCause `json:"handover,omitempty"`

	// Targets are keyed by path, and Pods by UID.
	Targets map[string]*target       `json:"targets"`
	Pods    map[types.UID]*servedPod `json:"pods"`

	Credentials *protocol.Credentials `json:"credentials,omitempty"`
	Nested      handover.Memory       `json:"nested,omitempty"`

	Repairs     int32                   `json:"repairs,omitempty"`
	LastFailure *v1alpha1.EngineFailure `json:"lastFailure,omitempty"`
}

// target is a workload's bind mount.
type target struct {
	Workload v1alpha1.Workload `json:"workload"`
	ReadOnly bool              `json:"readOnly,omitempty"`
	// Request is the kubelet's last, made at Requested.
	Request   credentials.Request `json:"request"`
	Requested time.Time           `json:"requested"`
	// Leaving is true once the kubelet has asked to unpublish it.
	Leaving bool `json:"leaving,omitempty"`

	// freed is true once its subPath binds are unmounted.
	freed bool
}

// servedPod is a mount pod that has had a descriptor, and so will not exit until it is released.
type servedPod struct {
	Name     string `json:"name"`
	Released bool   `json:"released,omitempty"`
	// Unflushed is true while its write cache may hold uploads that no engine is working on.
	Unflushed bool `json:"unflushed,omitempty"`
	// Files are some of those uploads, if the mounter could tell.
	Files []string `json:"files,omitempty"`
}

// handoverCause says why Current replaced the connection before it.
type handoverCause struct {
	// Repair is false if that connection was still alive.
	Repair bool `json:"repair,omitempty"`
	// Text is empty if only the status of Pod, the mount pod that served it, can tell.
	Text  string    `json:"text,omitempty"`
	Pod   string    `json:"pod"`
	Since time.Time `json:"since"`
}

func newRecord(name string) mountRecord {
	return mountRecord{
		Version: recordVersion, Name: name, Latest: handover.NewFamily(),
		Targets: map[string]*target{}, Pods: map[types.UID]*servedPod{},
	}
}

// connections returns all that are mounted or were: Starting, Current, then Retiring.
func (r *mountRecord) connections() []*connection {
	var all []*connection
	for _, c := range []*connection{r.Starting, r.Current} {
		if c != nil {
			all = append(all, c)
		}
	}
	return append(all, r.Retiring...)
}

// inUse reports whether anything is mounted or any mounter is still to be released.
func (r *mountRecord) inUse() bool {
	for _, pod := range r.Pods {
		if !pod.Released {
			return true
		}
	}
	return len(r.Targets) > 0 || len(r.connections()) > 0
}

func (r *mountRecord) empty() bool { return !r.inUse() && len(r.Pods) == 0 }

// save writes the record in one step, or erases it if it is empty.
func (r *mountRecord) save(dir string) error {
	path := filepath.Join(dir, r.Name+".json")
	if r.empty() {
		return removeFile(path)
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// loadRecords fails on a record that it cannot read, since carrying on would take its mount for a stray.
func loadRecords(dir string) ([]mountRecord, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var records []mountRecord
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if filepath.Ext(path) != ".json" {
			if err := removeFile(path); err != nil {
				return nil, err
			}
			continue
		}
		data, err := os.ReadFile(path) //nolint:gosec // The directory is the plugin's own.
		if err != nil {
			return nil, err
		}
		r := newRecord("")
		if err := json.Unmarshal(data, &r); err != nil {
			return nil, fmt.Errorf("reading %s: %w; drain the node and remove that file", path, err)
		}
		if r.Version > recordVersion {
			return nil, fmt.Errorf("%s has format %d, from a later release; go back to that release, or drain the node first", path, r.Version)
		}
		records = append(records, r)
	}
	return records, nil
}
