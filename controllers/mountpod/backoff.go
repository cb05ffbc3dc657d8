package mountpod

import (
	"time"

	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/wait"
)

// A refused request is made again on a timer, since no watch tells when a policy or a quota changes.
const (
	firstRetry   = 3 * time.Second
	slowestRetry = 30 * time.Second
	retryJitter  = 0.2
	// refusalsRemembered allows for a refusal of every mount of a large cluster.
	refusalsRemembered = 1 << 15
)

// backoff holds the time at which each lasting refusal began.
type backoff struct{ since *utilcache.LRUExpireCache }

func newBackoff() backoff { return backoff{utilcache.NewLRUExpireCache(refusalsRemembered)} }

// next notes a refusal, and returns a wait as long as it has lasted. That doubles the waits, however
// many passes other changes on the node start in between.
func (b backoff) next(key string, now time.Time) time.Duration {
	since := now
	if earlier, known := b.since.Get(key); known {
		since = earlier.(time.Time)
	}
	b.since.Add(key, since, 4*slowestRetry)
	return wait.Jitter(min(max(now.Sub(since), firstRetry), slowestRetry), retryJitter)
}

func (b backoff) forget(key string) { b.since.Remove(key) }
