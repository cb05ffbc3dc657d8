package node

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

var statusBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: 8 * time.Second, Steps: math.MaxInt}

// statusWriter writes one S3Mount's status in the background, one write at a time.
type statusWriter struct {
	ctx    context.Context //nolint:containedctx // It is the mount's lifetime.
	client client.Client
	log    logr.Logger
	// done is called after each write, as the status may have changed again meanwhile.
	done func()

	// busy is true during a write and the pause after a failed one. It guards the fields below.
	busy atomic.Bool
	// superseded is the version that the last write replaced or conflicted with. Until the watch
	// brings a later one, another write would only conflict.
	superseded string
	backoff    wait.Backoff
}

func newStatusWriter(ctx context.Context, c client.Client, log logr.Logger, done func()) *statusWriter {
	return &statusWriter{ctx: ctx, client: c, log: log, done: done, backoff: statusBackoff}
}

func (w *statusWriter) write(object *v1alpha1.S3Mount, status v1alpha1.S3MountStatus) {
	// An empty status already means Pending. Skip that write, which would delay the one that a publish needs.
	quiet := object.Status.Phase == "" && status.Phase == v1alpha1.MountPending
	if quiet || w.busy.Load() || object.ResourceVersion == w.superseded || equality.Semantic.DeepEqual(status, object.Status) {
		return
	}
	object = object.DeepCopy()
	object.Status = status
	w.busy.Store(true)
	go func() {
		time.Sleep(w.update(object))
		w.busy.Store(false)
		w.done()
	}()
}

// update returns how long to wait before the next write.
func (w *statusWriter) update(object *v1alpha1.S3Mount) time.Duration {
	ctx, cancel := context.WithTimeout(w.ctx, 10*time.Second)
	defer cancel()
	version := object.ResourceVersion
	err := w.client.Status().Update(ctx, object)
	if err == nil && object.ResourceVersion != version || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		w.superseded, w.backoff = version, statusBackoff
		return 0
	}
	if err != nil {
		w.log.Error(err, "Cannot write the S3Mount's status")
	}
	return w.backoff.Step()
}
