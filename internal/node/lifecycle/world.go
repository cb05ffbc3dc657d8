package lifecycle

import (
	"os"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// World is all that a Loop can touch.
type World struct {
	Kernel    Kernel
	Mounters  Mounters
	Cluster   Cluster
	Keeper    Keeper
	Preloader Preloader
	Clock     clock.PassiveClock
	Log       logr.Logger
	// Apart runs work that may block on another goroutine, and passes its result to a later Step.
	Apart func(work func() Event)
}

// Kernel is the node's mounts. Only Probe, InUse, Sweep, Stage and Commit may block.
type Kernel interface {
	// Mount makes a connection, and returns the descriptor for its engine and its device number.
	Mount(source handover.Source, engine v1alpha1.Engine, options fuse.Options) (*os.File, uint64, error)
	// Abort ends a connection wherever it is mounted.
	Abort(source handover.Source) error
	// Forget drops what is kept from one connection to the next, as the last one has ended.
	Forget() error
	// Probe waits until the engine has answered, and returns false if the connection has ended.
	Probe(source handover.Source) bool
	// Waiting counts the requests that the engine has not answered.
	Waiting(device uint64) (int, error)
	// SetReadAhead is for a connection that has answered. It holds for files that are opened afterwards.
	SetReadAhead(device uint64, size int64) error
	// SetQueue is for such a connection too. It sets how many reads ahead the engine gets at once.
	SetQueue(device uint64, length int) error
	// InUse reports whether any process has a file open on the device.
	InUse(device uint64) (bool, error)

	Bind(source handover.Source, path string, readOnly bool) error
	Bound(path string) (bool, error)
	Unbind(path string) error
	FreeSubPaths(pod types.UID, volumeName string) error
	// Sweep puts the plan's current connection in the place of earlier ones, going by mount tables
	// that are no older than since. It fails if the engine died meanwhile, as it then proves nothing.
	Sweep(plan handover.Plan, since time.Time) (SweepResult, error)
	// Stage builds what Sweep would put in place. Commit puts it there, and needs no answer from the engine.
	Stage(plan handover.Plan, since time.Time) error
	Commit(source handover.Source)
}

// SweepResult is what a sweep has found.
type SweepResult struct {
	Outcomes []handover.Outcome
	Memory   handover.Memory
}

// Preloader reads files into an engine's cache, apart from the loop. Neither call blocks.
type Preloader interface {
	// Start is for a connection that has answered. A capacity of 0 leaves the bound to the node's disk.
	// Progress comes back as the events that the function makes. No end comes if the engine dies.
	Start(source handover.Source, patterns volume.Patterns, capacity int64, event func(v1alpha1.PreloadStatus) Event)
	Stop()
}

// Mounters are the processes in the mount pods. They answer with Reported, Noticed and Unlinked events.
type Mounters interface {
	// Follow keeps a link to each of the given pods, and to no other.
	Follow(pods []types.UID)
	// Send queues a request, and takes over file. A session that cannot take it ends.
	Send(session Session, request protocol.Request, file *os.File)
}

// Cluster is Kubernetes as the plugin sees it. Only Lease and Fate may block.
type Cluster interface {
	// Observe returns an observation without events.
	Observe() Observation
	// Report has the status written, on condition that the object has not changed. So a workload
	// is listed as published only if the controller has not moved it meanwhile.
	Report(object *v1alpha1.S3Mount, status v1alpha1.S3MountStatus)
	Credentials(source v1alpha1.MountSource, request credentials.Request) (protocol.Credentials, error)
	// Lease gets short-lived keys from STS with the given credentials.
	Lease(source v1alpha1.MountSource, identity protocol.Credentials) (protocol.Credentials, error)
	Tell(news News)
	Count(counter Counter)
	// Fate says why a mount pod's container has ended since the given time.
	Fate(podName string, since time.Time) protocol.Exit
}

// News is an event on a workload.
type News struct {
	Workload v1alpha1.Workload
	Volume   string
	// Reason is the event's. The problem's own may say more.
	Reason  string
	Problem problem.Problem
}

// Keeper keeps a mount for the next plugin, and shows it to the rest of this one.
type Keeper interface {
	// Save stores the record in one step. An empty one is erased.
	Save(record []byte) error
	Show(summary Summary)
}

// Counter is something that the plugin's metrics count.
type Counter int

// The counters.
const (
	MountFailed Counter = iota
	RepairDone
	RepairFailed
	RepairImpossible
	UploadsLost
)
