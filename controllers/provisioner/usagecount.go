package provisioner

import (
	"context"
	"slices"
	"time"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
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
	// A mount pod is not trusted, and can ask without end. After askedBurst counts it gets one in each
	// askedPeriod. Two of those must fit into the time for which a new file waits.
	askedBurst  = 30
	askedPeriod = 3 * time.Second

	// A weight of one is a request to list, or as many writes to S3Mounts as cost about the same.
	objectsPerWeight = 1000
	mountsPerWeight  = 20
	// leastRequests open the bucket and list one page.
	leastRequests = 2
)

// recordPeriod is how often a count that finds nothing new is recorded, for the sake of its time.
const recordPeriod = 5 * time.Minute

// count is one listing of a volume. Its result holds once done is closed.
type count struct {
	cancel  context.CancelFunc
	done    chan struct{}
	answers map[string]string

	began    time.Time
	requests int64
	usage    store.Usage
	err      error
}

// stop is for a count that may be nil.
func (c *count) stop() {
	if c != nil {
		c.cancel()
	}
}

// nextCount returns when the volume should be counted, if at all.
func (t *tally) nextCount(s *subject) (time.Time, bool) {
	usage := ptr.Deref(t.usage, volume.UsageRecord{})
	// Directory markers and listings that fail take requests too, and add no objects.
	weight := max(usage.Objects/objectsPerWeight, t.requests-leastRequests) + int64(len(s.mounts)/mountsPerWeight)
	routine, urgent := time.Duration(weight)*perWeight, time.Duration(weight)*urgentPerWeight
	switch {
	case t.isAsked(s):
		return latest(t.began.Add(urgentPerWeight+urgent), t.askedUntil.Add(-(askedBurst-1)*askedPeriod)), true
	case len(s.mounts) > 0 && s.volume.EnforceSize && (isFull(s, usage) || usage.Problem != ""):
		return t.began.Add(max(fullPeriod, urgent)), true
	case t.mayHaveChanged:
		return t.began.Add(mountedPeriod + routine), true
	}
	return t.began.Add(max(unmountedPeriod, routine)), s.hasMetrics()
}

// isAsked reports whether a mount waits for a count that has not been made.
func (t *tally) isAsked(s *subject) bool {
	return s.volume.EnforceSize && slices.ContainsFunc(s.mounts, func(mount v1alpha1.S3Mount) bool {
		return mount.AwaitsCount() && t.answers[mount.Name] != mount.Status.Recount
	})
}

func latest(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func (u *usageCounter) start(ctx context.Context, t *tally, s *subject) {
	lane := u.routine
	if s.volume.EnforceSize || t.usage == nil && len(s.mounts) > 0 {
		lane = u.urgent
	}
	if t.isAsked(s) {
		t.askedUntil = latest(u.clock.Now(), t.askedUntil).Add(askedPeriod)
	}
	c := &count{done: make(chan struct{}), answers: map[string]string{}}
	for _, mount := range s.mounts {
		c.answers[mount.Name] = mount.Status.Recount
	}
	ctx, c.cancel = context.WithCancel(ctx)
	t.running, t.mayHaveChanged = c, len(s.mounts) > 0
	go func() {
		defer c.cancel()
		c.requests = lane.run(ctx, func(pace func(context.Context) error) {
			c.began = u.clock.Now()
			c.usage, c.err = u.list(ctx, s, pace)
		})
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
	usage := ptr.Deref(t.usage, volume.UsageRecord{})
	switch usage.Problem = ""; {
	case c.err != nil:
		usage.Problem = c.err.Error()
		log.FromContext(ctx).Error(c.err, "Counting the usage of a volume")
	case c.began.Sub(usage.CountedAt).Abs() >= recordPeriod || c.usage != store.Usage{Bytes: usage.Bytes, Objects: usage.Objects}:
		usage.Bytes, usage.Objects, usage.CountedAt = c.usage.Bytes, c.usage.Objects, c.began.UTC().Truncate(time.Second)
	}
	t.usage, t.began, t.answers, t.requests, t.running = &usage, c.began, c.answers, c.requests, nil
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
			WithFix(problem.Admin, "let it sign in with a Secret, or do without %s and %s", volume.AttributeEnforceSize, volume.AttributeCountUsage)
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
