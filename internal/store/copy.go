package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// Defaults of a Copier.
const (
	// S3 copies up to 5 GiB in one request. But parts run side by side, and each is soon over.
	defaultThreshold = 256 << 20
	defaultPartSize  = 64 << 20
	// DefaultParallel is how many requests of one copy run at once.
	DefaultParallel = 16
)

var (
	// ErrChanged means that the source was replaced or deleted after it was looked at.
	// The target is then as it was, or is one whole version of the source.
	ErrChanged = errors.New("the object changed while it was being copied")
	// ErrExists means that the target is there, and was not to be replaced.
	ErrExists = errors.New("the target of the copy exists")
)

// Object is one version of an object.
type Object struct {
	Key  string
	Size int64
	ETag string
	// head is nil for an object that is known from a listing.
	head *awss3.HeadObjectOutput
}

// Stat returns the object at a key, or nil if there is none.
func (b *Bucket) Stat(ctx context.Context, key string) (*Object, error) {
	out, err := b.api.HeadObject(ctx, &awss3.HeadObjectInput{Bucket: &b.cfg.Bucket, Key: &key})
	if err = b.explain(err); statusOf(err) == http.StatusNotFound {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &Object{Key: key, Size: aws.ToInt64(out.ContentLength), ETag: aws.ToString(out.ETag), head: out}, nil
}

// stamp also tells apart two writes of the same bytes, between which other bytes may have been there.
func (o Object) stamp() string {
	return fmt.Sprint(o.ETag, " ", aws.ToTime(o.head.LastModified).UTC().Format(time.RFC3339), " ", aws.ToString(o.head.VersionId))
}

func sameETag(a, b string) bool { return strings.Trim(a, `"`) == strings.Trim(b, `"`) }

// Copier copies objects inside one store, without their bytes leaving it. Several goroutines may use it.
type Copier struct {
	// From and To may be one bucket. The keys of To sign the copies, and its Config gives their encryption.
	From, To *Bucket
	// StorageClass is that of the copies. It is empty for the store's default.
	StorageClass string
	// MustNotReplace gives ErrExists for a target that is there. A store that ignores conditions
	// leaves a moment between the look and the copy.
	MustNotReplace bool
	// An object above Threshold bytes is copied in parts of at least PartSize, Parallel at once. Zero is the default.
	Threshold, PartSize int64
	Parallel            int
	// Made is told the ETag of each file's copy, where the store gives one. It may be nil.
	Made func(etag string)
}

// Copy makes target a copy of that version of the source, with its headers, metadata and tags.
// It leaves no unfinished upload, as long as the store can be reached.
func (c Copier) Copy(ctx context.Context, source Object, target string) error {
	if err := c.checkTarget(ctx, target); err != nil {
		return err
	}
	if !c.inParts(source) {
		etag, err := c.copyWhole(ctx, source, target, optional(source.ETag))
		// Encryption and parts give a copy another ETag, and so does a store that has ignored the condition.
		if err == nil && !sameETag(etag, source.ETag) {
			_, err = c.current(ctx, source)
		}
		return err
	}
	source, err := c.current(ctx, source)
	if err != nil {
		return err
	}
	u := &upload{Copier: c, source: source, target: target, requests: newLimit(c.parallel()), gate: ctx, copied: func(int64, bool) {}}
	if err = u.begin(ctx); err != nil {
		return err
	}
	if err = u.finish(ctx); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		_ = u.abort(ctx) // The first error is the one to act on.
	}
	return err
}

func (c Copier) inParts(source Object) bool {
	return source.Size > cmp.Or(c.Threshold, defaultThreshold)
}

func (c Copier) parallel() int { return cmp.Or(c.Parallel, DefaultParallel) }

func (c Copier) made(etag *string) {
	if c.Made != nil && etag != nil {
		c.Made(*etag)
	}
}

func (c Copier) checkTarget(ctx context.Context, target string) error {
	// A store or a proxy that reads keys as paths would write outside the prefix.
	if hasDotSegment(target) {
		return fmt.Errorf(`the key %q has a ".." in it, and is not safe to write; rename or delete the object that is being copied`, target)
	}
	if !c.MustNotReplace {
		return nil
	}
	found, err := c.To.Stat(ctx, target)
	if found != nil {
		return ErrExists
	}
	return err
}

// current returns the source with its headers, or ErrChanged.
func (c Copier) current(ctx context.Context, source Object) (Object, error) {
	now, err := c.From.Stat(ctx, source.Key)
	if err != nil {
		return source, err
	}
	if now == nil || !sameETag(now.ETag, source.ETag) || source.head != nil && now.stamp() != source.stamp() {
		return source, ErrChanged
	}
	return *now, nil
}

// copyWhole is one request, so that even a store which ignores conditions copies a single version.
// It returns the copy's ETag.
func (c Copier) copyWhole(ctx context.Context, source Object, target string, ifMatch *string) (string, error) {
	if source.Size == 0 && strings.HasSuffix(source.Key, "/") {
		return source.ETag, c.copyDirectory(ctx, source, target)
	}
	var out *awss3.CopyObjectOutput
	err := c.write(func(ifNoneMatch *string) (err error) {
		out, err = ifUnchanged(ctx, c, source, c.To.api.CopyObject, &awss3.CopyObjectInput{
			Bucket: &c.To.cfg.Bucket, Key: &target, IfNoneMatch: ifNoneMatch,
			CopySource: c.sourceName(source), CopySourceIfMatch: ifMatch, ExpectedSourceBucketOwner: optional(c.From.cfg.ExpectedOwner),
			ServerSideEncryption: types.ServerSideEncryption(c.To.cfg.SSE), SSEKMSKeyId: optional(c.To.cfg.KMSKeyID),
			StorageClass: types.StorageClass(c.StorageClass), RequestPayer: c.payer(),
		})
		return err
	})
	if err != nil {
		return "", c.blame(ctx, source, err)
	}
	if out.CopyObjectResult == nil || out.CopyObjectResult.ETag == nil {
		return "", unconfirmed(target)
	}
	c.made(out.CopyObjectResult.ETag)
	return *out.CopyObjectResult.ETag, nil
}

// copyDirectory writes a directory's empty object anew. Stores built on a file system do not copy it.
func (c Copier) copyDirectory(ctx context.Context, source Object, target string) error {
	if source.head == nil {
		now, err := c.From.Stat(ctx, source.Key)
		if err != nil {
			return err
		}
		if now == nil || now.Size > 0 {
			return ErrChanged
		}
		source = *now
	}
	err := c.write(func(ifNoneMatch *string) error {
		_, err := c.To.api.PutObject(ctx, &awss3.PutObjectInput{
			Bucket: &c.To.cfg.Bucket, Key: &target, IfNoneMatch: ifNoneMatch, Body: strings.NewReader(""),
			ContentType: source.head.ContentType, Metadata: source.head.Metadata,
			ServerSideEncryption: types.ServerSideEncryption(c.To.cfg.SSE), SSEKMSKeyId: optional(c.To.cfg.KMSKeyID),
			StorageClass: types.StorageClass(c.StorageClass),
		}, c.To.withDigest)
		return err
	})
	return c.blame(ctx, source, err)
}

// write sends the request that makes the target appear, with the condition if the store takes it.
func (c Copier) write(send func(ifNoneMatch *string) error) error {
	if c.MustNotReplace {
		if err := c.To.explain(send(new("*"))); !unsupported(err) {
			return err
		}
	}
	return c.To.explain(send(nil))
}

// blame finds out which condition a refusal is about. Stores also differ in what they call a missing source.
func (c Copier) blame(ctx context.Context, source Object, err error) error {
	if !Refused(err) {
		return err
	}
	if _, look := c.current(ctx, source); errors.Is(look, ErrChanged) {
		return ErrChanged
	}
	if c.MustNotReplace && statusOf(err) == http.StatusPreconditionFailed {
		return ErrExists
	}
	return err
}

func (c Copier) sourceName(source Object) *string {
	bucket := c.From.cfg.Bucket
	if volume.IsARN(bucket) {
		bucket += "/object"
	}
	return new(bucket + "/" + httpbinding.EscapePath(source.Key, false))
}

func (c Copier) payer() types.RequestPayer {
	if c.From.cfg.RequesterPays {
		return types.RequestPayerRequester
	}
	return ""
}

// unconfirmed is for a 200 without a result. S3 sends that status before it knows the outcome.
func unconfirmed(target string) error {
	return fmt.Errorf("the store did not confirm the copy to %q; it is tried again; if this lasts, look at the store", target)
}

// patiently is for a request that the store answers only when it has moved the bytes.
func (b *Bucket) patiently(o *awss3.Options) {
	if b.patient != nil {
		o.HTTPClient = b.patient
	}
}
