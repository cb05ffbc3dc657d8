package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// scratchStem starts with a dot, as no part of a provisioned volume's prefix can.
const scratchStem = ".mountpoint-check-"

// removePause comes between two tries to clean up.
const removePause = 500 * time.Millisecond

// Scratch is a fresh prefix in which to try what a store does. Its methods take names inside
// that prefix, so they reach nothing else. Several goroutines may use it.
type Scratch struct {
	// Prefix ends in a slash.
	Prefix string
	// bucket sends its requests through gate. owner does not, so it can still clean up.
	bucket, owner *Bucket
	gate          *gate
	// uploaded has each key for which an upload was asked, since not every store lists uploads by prefix.
	uploaded *sync.Map
}

// gate starts no request once stop has closed. A request that is under way is left to end,
// since a write that is only abandoned could be carried out after the clean-up.
type gate struct {
	next aws.HTTPClient
	stop <-chan struct{}
	// wrote is set by any write, and unanswered by one whose outcome is not known.
	wrote, unanswered atomic.Bool
}

func (g *gate) Do(request *http.Request) (*http.Response, error) {
	select {
	case <-g.stop:
		return nil, &aws.RequestCanceledError{Err: context.Canceled}
	default:
	}
	response, err := g.next.Do(request)
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		g.wrote.Store(true)
		if err != nil || response.StatusCode == http.StatusGatewayTimeout {
			g.unanswered.Store(true)
		}
	}
	return response, err
}

// NewScratch chooses a prefix in the directory parent, and writes nothing. It fails unless this very bucket
// answers: some stores make a bucket for a write to one that is missing, or that they misread in the URL.
func (b *Bucket) NewScratch(ctx context.Context, parent string, stop <-chan struct{}) (*Scratch, error) {
	prefix := parent + scratchStem + strings.ToLower(rand.Text()) + "/"
	if _, err := b.Probe(ctx, prefix); err != nil {
		return nil, err
	}
	out, err := b.api.ListObjectsV2(ctx, &awss3.ListObjectsV2Input{Bucket: &b.cfg.Bucket, Prefix: &prefix, MaxKeys: aws.Int32(1)})
	if err != nil {
		return nil, b.explain(err)
	}
	// Amazon S3 gives an access point's listing the name of the bucket behind it.
	if name := aws.ToString(out.Name); name != "" && name != b.cfg.Bucket && !b.behindAccessPoint() {
		return nil, problem.New("", "asked for the bucket %q, the store listed %.80q", b.cfg.Bucket, name).
			WithFix(problem.Admin, "give an endpoint that has no bucket in its host name or its path")
	}
	s := &Scratch{Prefix: prefix, owner: b, gate: &gate{next: b.api.Options().HTTPClient, stop: stop}, uploaded: &sync.Map{}}
	s.bucket = &Bucket{cfg: b.cfg, api: awss3.New(b.api.Options(), func(o *awss3.Options) { o.HTTPClient = s.gate })}
	return s, nil
}

// As returns the same prefix as other keys see it. What they write is removed with the rest.
func (s *Scratch) As(keys aws.Credentials) *Scratch {
	other := *s
	other.bucket = &Bucket{cfg: s.bucket.cfg, api: awss3.New(s.bucket.api.Options(), func(o *awss3.Options) {
		o.Credentials = credentials.StaticCredentialsProvider{Value: keys}
	})}
	return &other
}

func (b *Bucket) behindAccessPoint() bool {
	name := b.cfg.Bucket
	return strings.HasPrefix(name, "arn:") || strings.HasSuffix(name, "-s3alias") || strings.HasSuffix(name, "-s3")
}

// Keeping is what a bucket's settings make it keep. A setting that the store or the keys cannot show counts as off.
type Keeping struct {
	// Versions is true if versioning is on or suspended.
	Versions bool
	// Locked is true if object lock retains each new object.
	Locked bool
}

// Keeping reads the bucket's settings.
func (s *Scratch) Keeping(ctx context.Context) (Keeping, error) {
	b := s.bucket
	var keeping Keeping
	versioning, err := b.api.GetBucketVersioning(ctx, &awss3.GetBucketVersioningInput{Bucket: &b.cfg.Bucket})
	if err = b.explain(err); err == nil {
		keeping.Versions = versioning.Status != ""
	} else if !Refused(err) {
		return keeping, err
	}
	lock, err := b.api.GetObjectLockConfiguration(ctx, &awss3.GetObjectLockConfigurationInput{Bucket: &b.cfg.Bucket})
	if err = b.explain(err); err == nil {
		settings := lock.ObjectLockConfiguration
		keeping.Locked = settings != nil && settings.Rule != nil && settings.Rule.DefaultRetention != nil
	} else if !Refused(err) {
		return keeping, err
	}
	return keeping, nil
}

// CheckRemovable sends each kind of request that Remove needs, for things that do not exist. So keys that
// could write but not clean up are found out while the prefix is empty.
func (s *Scratch) CheckRemovable(ctx context.Context) error {
	b := s.bucket
	if found, err := b.Any(ctx, s.Prefix); err != nil {
		return err
	} else if found != "" {
		return fmt.Errorf("the store lists something under %q, to which nothing has been written; look at the store and any proxy before it", s.Prefix)
	}
	absent := entry{key: s.Prefix + "absent", id: "null"}
	for _, send := range []func() error{
		func() error { return b.abortUploads(ctx, []entry{absent}) },
		func() error { return b.deleteOne(ctx, absent) },
		// This one can leave a delete marker, so it comes after the one that could remove that.
		func() error { return b.deleteOne(ctx, entry{key: absent.key}) },
	} {
		// Stores differ in what else they answer to a made-up id.
		if err := send(); statusOf(err) == http.StatusForbidden {
			return err
		}
	}
	return nil
}

// Reclaim empties a directory as the provisioner empties a volume. The name "" is the whole prefix.
func (s *Scratch) Reclaim(ctx context.Context, directory string) error {
	own := *s.bucket // A purge notes in its Bucket how to delete.
	return own.Purge(ctx, s.Prefix+directory, Progress{})
}

// Wrote reports whether any request was sent that could have changed the store.
func (s *Scratch) Wrote() bool { return s.gate.wrote.Load() }

// Unanswered reports whether a write got no answer, so that the store may yet carry it out.
func (s *Scratch) Unanswered() bool { return s.gate.unanswered.Load() }

// Remove deletes all that is under the prefix, and succeeds only when the store lists nothing there any more.
// It rides out an outage until ctx ends, and works after stop has closed. No other method may be running.
func (s *Scratch) Remove(ctx context.Context) error {
	for {
		err := s.remove(ctx)
		if err == nil || Refused(err) && statusOf(err) != http.StatusTooManyRequests {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(removePause):
		}
	}
}

func (s *Scratch) remove(ctx context.Context) error {
	b := s.owner
	var failed error
	for key := range s.uploaded.Range {
		// An upload that stays is no reason to leave the others, or the objects.
		if err := b.drain(ctx, b.listUploads, b.abortUploads, key.(string), everything, Progress{}); failed == nil {
			failed = err
		}
	}
	if err := b.drainObjects(ctx, s.Prefix, everything, Progress{}); err != nil {
		return err
	}
	if failed != nil {
		return failed
	}
	// A store built on a file system still lists the emptied directories. Deleting them can leave delete markers.
	if empty, err := b.Probe(ctx, strings.TrimSuffix(s.Prefix, "/")); err == nil && !empty {
		_ = b.deleteDirectories(ctx, s.Prefix) // They hold no data, and the purge finds whatever does.
	}
	return b.Purge(ctx, s.Prefix, Progress{})
}
