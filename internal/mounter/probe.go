package mounter

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

const probeTimeout = 15 * time.Second

// probe lists the volume once, as its engine would.
type probe struct {
	session *session
	once    sync.Once
	done    chan struct{}

	// These hold once done is closed.
	err    error
	empty  bool
	bucket *store.Bucket
}

func newProbe(s *session) *probe { return &probe{session: s, done: make(chan struct{})} }

// start begins the probe unless it has begun, and returns a channel that is closed when it ends.
func (p *probe) start(ctx context.Context) <-chan struct{} {
	p.once.Do(func() {
		go func() {
			defer close(p.done)
			ctx, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			p.bucket = p.session.openBucket(ctx)
			p.empty, p.err = p.bucket.Probe(ctx, p.session.volume.Prefix)
		}()
	})
	return p.done
}

func (s *session) storeConfig(ctx context.Context) store.Config {
	v := s.volume
	cfg := store.ConfigOf(v)
	cfg.Region, cfg.Identity = s.network.Settings.BucketRegion, s.mount.Credentials.Description
	cfg.Accelerate = v.Options.Has("transfer-acceleration")
	if cfg.Region == "" && v.OnAWS() {
		// Only a region of the bucket's own partition, such as China's, redirects to it.
		cfg.HomeRegion = s.network.NodeRegion(ctx)
	}
	return cfg
}

func (s *session) openBucket(ctx context.Context) *store.Bucket {
	cfg := s.storeConfig(ctx)
	if s.volume.Anonymous {
		return store.New(cfg, s.network, aws.AnonymousCredentials{}, store.QuickRetryer())
	}
	return store.New(cfg, s.network, s.signIn, store.QuickRetryer())
}

// explain gives the failed probe's cause and fix, with the engine's own words if it had any.
func (p *probe) explain(engineSaid string) error {
	failure, ok := errors.AsType[*store.Error](p.err)
	if !ok {
		return p.err
	}
	if engineSaid != "" {
		engineSaid = " [" + engineSaid + "]"
	}
	return cannotStart("cannot list bucket %.200q: %s%s", p.session.volume.Bucket, failure.Cause, engineSaid).WithFix(problem.Admin, "%s", fixFor(failure, p.session.volume))
}
