package provisioner

import (
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

// The times from the start of one count to the start of the next. Each grows with the volume's weight.
const (
	mountedPeriod   = time.Minute
	unmountedPeriod = 5 * time.Minute
	perWeight       = 10 * time.Second
	// fullPeriod lets a full volume notice a delete that was made elsewhere, and soon puts a size back in force after a failure.
	fullPeriod = 20 * time.Second
	// urgentPerWeight is for a full volume, and for one whose mount waits.
	urgentPerWeight = 500 * time.Millisecond

	// A weight of one is a request to list, or as many writes to S3Mounts as cost about the same.
	objectsPerWeight = 1000
	mountsPerWeight  = 20
)

// The most list requests a second, and the most counts at once, for all volumes together.
// A volume's first count is urgent, and so is each count for enforceSize.
const (
	routineRate, routineCounts = 2, 8
	urgentRate, urgentCounts   = 50, 32
)

type countLane struct {
	limiter *rate.Limiter
	slots   chan struct{}
}

func newCountLane(perSecond, atOnce int) *countLane {
	return &countLane{limiter: rate.NewLimiter(rate.Limit(perSecond), perSecond), slots: make(chan struct{}, atOnce)}
}

// count is one listing of a volume. Its result holds once done is closed.
type count struct {
	cancel  context.CancelFunc
	done    chan struct{}
	answers map[string]string

	began time.Time
	usage store.Usage
	err   error
}

// stop is for a count that may be nil.
func (c *count) stop() {
	if c != nil {
		c.cancel()
	}
}

// nextCount returns when the volume should be counted, if at all.
func (t *tally) nextCount(s *subject) (time.Time, bool) {
	usage := ptr.Deref(t.usage, v1alpha1.VolumeUsage{})
	weight := usage.Objects/objectsPerWeight + int64(len(s.mounts)/mountsPerWeight)
	routine, urgent := time.Duration(weight)*perWeight, time.Duration(weight)*urgentPerWeight
	waits := func(mount v1alpha1.S3Mount) bool {
		return mount.AwaitsCount() && t.answers[mount.Name] != mount.Status.Recount
	}
	switch {
	case s.volume.EnforceSize && slices.ContainsFunc(s.mounts, waits):
		return t.began.Add(urgentPerWeight + urgent), true
	case len(s.mounts) > 0 && s.volume.EnforceSize && (isFull(s, usage) || usage.Problem != ""):
		return t.began.Add(max(fullPeriod, urgent)), true
	case t.mayHaveChanged:
		return t.began.Add(mountedPeriod + routine), true
	}
	return t.began.Add(max(unmountedPeriod, routine)), s.hasMetrics()
}

func (u *usageCounter) start(ctx context.Context, t *tally, s *subject) {
	lane := u.routine
	if s.volume.EnforceSize || t.usage == nil && len(s.mounts) > 0 {
		lane = u.urgent
	}
	c := &count{done: make(chan struct{}), answers: map[string]string{}}
	for _, mount := range s.mounts {
		c.answers[mount.Name] = mount.Status.Recount
	}
	ctx, c.cancel = context.WithCancel(ctx)
	t.running, t.mayHaveChanged = c, len(s.mounts) > 0
	go func() {
		defer c.cancel()
		select {
		case lane.slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		c.began = u.clock.Now()
		c.usage, c.err = u.list(ctx, s, lane.limiter.Wait)
		<-lane.slots
		// A count that was stopped has not failed.
		if ctx.Err() == nil {
			close(c.done)
			u.wake(s.pv.Name)
		}
	}()
}

// collect takes the result of a count that has ended.
func (t *tally) collect(ctx context.Context) {
	c := t.running
	if c == nil {
		return
	}
	select {
	case <-c.done:
	default:
		return
	}
	usage := ptr.Deref(t.usage, v1alpha1.VolumeUsage{})
	switch usage.Problem = ""; {
	case c.err != nil:
		usage.Problem = c.err.Error()
		log.FromContext(ctx).Error(c.err, "Counting the usage of a volume")
	case usage.Since == nil || c.usage != store.Usage{Bytes: usage.Bytes, Objects: usage.Objects}:
		usage.Bytes, usage.Objects, usage.Since = c.usage.Bytes, c.usage.Objects, new(metav1.NewTime(c.began).Rfc3339Copy())
	}
	t.usage, t.began, t.answers, t.running = &usage, c.began, c.answers, nil
}

func (u *usageCounter) list(ctx context.Context, s *subject, pace func(context.Context) error) (store.Usage, error) {
	// Opening the bucket is a list request too.
	if err := pace(ctx); err != nil {
		return store.Usage{}, err
	}
	bucket, err := u.openToCount(ctx, s)
	if err != nil {
		return store.Usage{}, err
	}
	return bucket.Count(ctx, s.volume.Prefix, pace)
}

// openToCount signs in as the identity that made the storage, or else as the one that mounts it.
func (u *usageCounter) openToCount(ctx context.Context, s *subject) (*store.Bucket, error) {
	if s.made {
		made, err := u.open(ctx, s.pv, s.spec)
		if err != nil {
			return nil, err
		}
		return made.bucket, nil
	}
	if s.volume.PodIdentity {
		return nil, because("the volume signs in as its pods' service accounts, which the controller cannot").
			WithFix(problem.Admin, "give the volume a nodePublishSecretRef or the driver's identity")
	}
	secret := s.pv.Spec.CSI.NodePublishSecretRef
	if s.volume.DriverIdentity {
		secret = nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	bucket, err := u.connect(ctx, s.volume, secret, s.spec)
	if err == nil {
		_, err = bucket.Probe(ctx, s.volume.Prefix)
	}
	return bucket, err
}
