package store

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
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
	// No part starts once gate has ended.
	gate context.Context
	// copied is told of each part, and whether it was copied now or before.
	copied func(bytes int64, now bool)
	// earlier has the parts that were there when the upload was resumed.
	earlier map[int32]types.Part
}

// resume takes up an unfinished upload of the target, if there is one.
func (u *upload) resume(ctx context.Context) error {
	found, err := u.To.first(ctx, u.To.listUploads, u.target, pageSize, func(key string) bool { return key == u.target })
	if len(found) == 0 {
		return err
	}
	u.id, u.earlier = found[0].id, map[int32]types.Part{}
	pages := awss3.NewListPartsPaginator(u.To.api, &awss3.ListPartsInput{Bucket: &u.To.cfg.Bucket, Key: &u.target, UploadId: &u.id},
		func(o *awss3.ListPartsPaginatorOptions) { o.StopOnDuplicateToken = true })
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return u.To.explain(err)
		}
		for _, part := range page.Parts {
			u.earlier[aws.ToInt32(part.PartNumber)] = part
		}
	}
	return nil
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
	group, gate := errgroup.WithContext(u.gate)
	for i := range parts {
		number, first := int32(i+1), int64(i)*size
		length := min(size, u.source.Size-first)
		if part := u.earlier[number]; aws.ToInt64(part.Size) == length && part.ETag != nil {
			parts[i] = types.CompletedPart{PartNumber: &number, ETag: part.ETag}
			u.copied(length, false)
			continue
		}
		if u.requests.Acquire(gate, 1) != nil {
			break
		}
		group.Go(func() (err error) {
			defer u.requests.Release(1)
			if parts[i], err = u.copyPart(ctx, number, first, length); err == nil {
				u.copied(length, true)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return u.blame(ctx, u.source, err)
	}
	if slices.ContainsFunc(parts, func(part types.CompletedPart) bool { return part.ETag == nil }) {
		return context.Cause(u.gate)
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
		CopySourceRange: new(fmt.Sprintf("bytes=%d-%d", first, first+length-1)), RequestPayer: u.payer(),
	})
	if err != nil {
		return types.CompletedPart{}, u.To.explain(err)
	}
	if out.CopyPartResult == nil || out.CopyPartResult.ETag == nil {
		return types.CompletedPart{}, unconfirmed(u.target)
	}
	return types.CompletedPart{PartNumber: &number, ETag: out.CopyPartResult.ETag}, nil
}

func (u *upload) abort(ctx context.Context) error {
	return u.To.abortUploads(ctx, []entry{{key: u.target, id: u.id}})
}
