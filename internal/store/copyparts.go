package store

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

const (
	// maxParts is S3's limit.
	maxParts     = 10000
	abortTimeout = 10 * time.Second
)

func newLimit(requests int) *semaphore.Weighted { return semaphore.NewWeighted(int64(requests)) }

// upload is the copy of one object in parts. Its source has its headers.
type upload struct {
	Copier
	source     Object
	target, id string
	requests   *semaphore.Weighted
}

func (u *upload) begin(ctx context.Context) error {
	head := u.source.head
	input := &awss3.CreateMultipartUploadInput{
		Bucket: &u.To.cfg.Bucket, Key: &u.target, Metadata: head.Metadata,
		ContentType: head.ContentType, ContentEncoding: head.ContentEncoding, ContentLanguage: head.ContentLanguage,
		ContentDisposition: head.ContentDisposition, CacheControl: head.CacheControl,
		ServerSideEncryption: types.ServerSideEncryption(u.To.cfg.SSE), SSEKMSKeyId: optional(u.To.cfg.KMSKeyID),
		StorageClass: types.StorageClass(u.StorageClass),
	}
	if expires, err := http.ParseTime(aws.ToString(head.ExpiresString)); err == nil {
		input.Expires = &expires
	}
	if aws.ToInt32(head.TagCount) > 0 {
		out, err := u.From.api.GetObjectTagging(ctx, &awss3.GetObjectTaggingInput{Bucket: &u.From.cfg.Bucket, Key: &u.source.Key})
		if err != nil {
			return u.blame(ctx, u.source, u.From.explain(err))
		}
		tags := url.Values{}
		for _, tag := range out.TagSet {
			tags.Set(aws.ToString(tag.Key), aws.ToString(tag.Value))
		}
		input.Tagging = optional(strings.ReplaceAll(tags.Encode(), "+", "%20"))
	}
	// An upload whose id never arrives cannot be aborted.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	out, err := u.To.api.CreateMultipartUpload(ctx, input)
	if err != nil {
		return u.To.explain(err)
	}
	u.id = aws.ToString(out.UploadId)
	return nil
}

func (u *upload) partSize() int64 {
	return max(cmp.Or(u.PartSize, defaultPartSize), (u.source.Size+maxParts-1)/maxParts)
}

// finish copies the parts, and makes them the object if they are all of one version.
func (u *upload) finish(ctx context.Context) error {
	size := u.partSize()
	parts := make([]types.CompletedPart, (u.source.Size+size-1)/size)
	group, running := errgroup.WithContext(ctx)
	for i := range parts {
		if u.requests.Acquire(running, 1) != nil {
			break
		}
		group.Go(func() (err error) {
			defer u.requests.Release(1)
			first := int64(i) * size
			parts[i], err = u.copyPart(running, int32(i+1), first, min(size, u.source.Size-first))
			return err
		})
	}
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		return u.blame(ctx, u.source, err)
	}
	// Some stores ignore the condition on each part.
	if _, err := u.current(ctx, u.source); err != nil {
		return err
	}
	if err := u.checkTarget(ctx, u.target); err != nil {
		return err
	}
	err := u.write(func(ifNoneMatch *string) error {
		out, err := u.To.api.CompleteMultipartUpload(ctx, &awss3.CompleteMultipartUploadInput{
			Bucket: &u.To.cfg.Bucket, Key: &u.target, UploadId: &u.id, IfNoneMatch: ifNoneMatch,
			MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		}, u.To.patiently)
		if err == nil {
			u.made(out.ETag)
		}
		return err
	})
	return u.blame(ctx, u.source, err)
}

func (u *upload) copyPart(ctx context.Context, number int32, first, length int64) (types.CompletedPart, error) {
	out, err := ifUnchanged(ctx, u.Copier, u.source, u.To.api.UploadPartCopy, &awss3.UploadPartCopyInput{
		Bucket: &u.To.cfg.Bucket, Key: &u.target, UploadId: &u.id, PartNumber: &number,
		CopySource: u.sourceName(u.source), CopySourceIfMatch: optional(u.source.ETag), ExpectedSourceBucketOwner: optional(u.From.cfg.ExpectedOwner),
		CopySourceRange: new(fmt.Sprintf("bytes=%d-%d", first, first+length-1)),
	})
	if err != nil {
		return types.CompletedPart{}, u.To.explain(err)
	}
	if out.CopyPartResult == nil {
		return types.CompletedPart{}, fmt.Errorf("the store did not confirm part %d of %q; look at the store", number, u.target)
	}
	return types.CompletedPart{PartNumber: &number, ETag: out.CopyPartResult.ETag}, nil
}

func (u *upload) abort(ctx context.Context) error {
	return u.To.abortUploads(ctx, []entry{{key: u.target, id: u.id}})
}
