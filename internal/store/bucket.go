package store

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// Bucket is a connection to one bucket, which need not exist. It is for one goroutine.
type Bucket struct {
	cfg Config
	api *awss3.Client
	// patient, if set, is the client for copies.
	patient *http.Client
	// deleteMode is the best way to delete that the store has not refused.
	deleteMode deleteMode
}

// Probe lists the start of a directory, and reports whether it is empty. Call it or Exists first:
// like mount-s3, it corrects a region that was only guessed.
func (b *Bucket) Probe(ctx context.Context, prefix string) (empty bool, err error) {
	// Unlike HeadBucket, a listing says why it was refused.
	input := &awss3.ListObjectsV2Input{Bucket: &b.cfg.Bucket, Prefix: &prefix, Delimiter: new("/"), MaxKeys: aws.Int32(1)}
	out, err := b.api.ListObjectsV2(ctx, input)
	if failure, ok := errors.AsType[*Error](b.explain(err)); ok && b.cfg.Region == "" && failure.region != "" && failure.region != b.Region() {
		b.api = awss3.New(b.api.Options(), func(o *awss3.Options) { o.Region = failure.region })
		out, err = b.api.ListObjectsV2(ctx, input)
	}
	if err != nil {
		return false, b.tellKeysFromRights(ctx, b.explain(err))
	}
	if out.Name == nil && out.IsTruncated == nil && out.KeyCount == nil {
		return false, b.describe(errors.New("the answer is not a bucket listing"), opList)
	}
	return len(out.Contents)+len(out.CommonPrefixes) == 0 && !aws.ToBool(out.IsTruncated), nil
}

// Exists reports whether the bucket exists.
func (b *Bucket) Exists(ctx context.Context) (bool, error) {
	_, err := b.Probe(ctx, ProofDirectory)
	if codeOf(err) == "NoSuchBucket" {
		return false, nil
	}
	return err == nil, err
}

// HasRegion reports whether anything names the region in which Create would make the bucket.
func (b *Bucket) HasRegion() bool { return b.cfg.Region != "" || b.cfg.HomeRegion != "" }

func (b *Bucket) onAmazon() bool { return (&volume.Volume{Endpoint: b.cfg.Endpoint}).OnAWS() }

// Region is the one for which requests are signed.
func (b *Bucket) Region() string { return b.api.Options().Region }

// Address is the bucket's URL, to which a key is added.
func (b *Bucket) Address(ctx context.Context) (*url.URL, error) {
	options := b.api.Options()
	endpoint, err := options.EndpointResolverV2.ResolveEndpoint(ctx, awss3.EndpointParameters{
		Bucket: &b.cfg.Bucket, Region: &options.Region, Endpoint: options.BaseEndpoint,
		ForcePathStyle: &b.cfg.PathStyle, UseDualStack: &b.cfg.DualStack, Accelerate: &b.cfg.Accelerate,
	})
	return &endpoint.URI, err
}

// Create makes the bucket.
func (b *Bucket) Create(ctx context.Context) error {
	input := &awss3.CreateBucketInput{Bucket: &b.cfg.Bucket}
	if region := b.Region(); region != DefaultRegion {
		input.CreateBucketConfiguration = &types.CreateBucketConfiguration{LocationConstraint: types.BucketLocationConstraint(region)}
	}
	_, err := b.api.CreateBucket(ctx, input, once)
	// On some stores the region that signs requests is no place for buckets.
	if codeOf(b.explain(err)) == "InvalidLocationConstraint" && b.cfg.Endpoint != "" {
		_, err = b.api.CreateBucket(ctx, &awss3.CreateBucketInput{Bucket: &b.cfg.Bucket}, once)
	}
	return b.explain(err)
}

// once turns off the SDK's retries, after which "it exists" could describe our own first attempt.
func once(o *awss3.Options) { o.RetryMaxAttempts = 1 }

// Remove deletes the bucket if it is empty.
func (b *Bucket) Remove(ctx context.Context) error {
	// Some stores delete a full bucket.
	key, err := b.Any(ctx, "")
	if err == nil && key != "" {
		return &NotEmptyError{Bucket: b.cfg.Bucket, Key: key}
	}
	if err == nil {
		err = b.deleteBucket(ctx)
	}
	if codeOf(err) == "BucketNotEmpty" {
		if err = b.deleteDirectories(ctx, ""); err == nil {
			err = b.deleteBucket(ctx)
		}
	}
	if codeOf(err) == "NoSuchBucket" {
		return nil
	}
	return err
}

func (b *Bucket) deleteBucket(ctx context.Context) error {
	_, err := b.api.DeleteBucket(ctx, &awss3.DeleteBucketInput{Bucket: &b.cfg.Bucket})
	return b.explain(err)
}

// deleteDirectories is for stores built on a file system, where emptied directories remain, unseen
// by a plain listing, and keep the bucket from being deleted. What one page leaves is for the next attempt.
func (b *Bucket) deleteDirectories(ctx context.Context, prefix string) error {
	out, err := b.api.ListObjectsV2(ctx, &awss3.ListObjectsV2Input{
		Bucket: &b.cfg.Bucket, Prefix: &prefix, Delimiter: new("/"), EncodingType: types.EncodingTypeUrl,
	})
	if err != nil {
		return b.explain(err)
	}
	for _, object := range out.Contents {
		if key := decode(object.Key, out.EncodingType); key != prefix {
			return &NotEmptyError{Bucket: b.cfg.Bucket, Key: key}
		}
	}
	for _, common := range out.CommonPrefixes {
		if directory := decode(common.Prefix, out.EncodingType); len(directory) > len(prefix) && !hasDotSegment(directory) {
			if err := b.deleteDirectories(ctx, directory); err != nil {
				return err
			}
		}
	}
	if prefix == "" {
		return nil
	}
	return b.deleteOne(ctx, entry{key: prefix})
}

// NotEmptyError is why Remove left a bucket.
type NotEmptyError struct{ Bucket, Key string }

func (e *NotEmptyError) Error() string { return "bucket " + e.Bucket + " is not empty" }
