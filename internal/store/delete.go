package store

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"
)

// deleteMode is a way to delete. Each is tried when the store refuses the one before.
type deleteMode int

const (
	bulkWithChecksum deleteMode = iota
	bulkWithMD5
	oneByOne
)

const parallelRequests = 8

func (b *Bucket) deleteEntries(ctx context.Context, entries []entry) error {
	var bulk, single []entry
	for _, e := range entries {
		// A store or a proxy that reads keys as paths would delete something outside the prefix.
		if hasDotSegment(e.key) {
			return fmt.Errorf(`the key %q in bucket %q has a ".." in it, and is not safe to delete; delete it by hand`, e.key, b.cfg.Bucket)
		}
		if fitsXML(e.key) {
			bulk = append(bulk, e)
		} else {
			single = append(single, e)
		}
	}
	for len(bulk) > 0 && b.deleteMode != oneByOne {
		refused, err := b.deleteBulk(ctx, bulk)
		if !refused {
			if err != nil {
				return err
			}
			bulk = nil
			break
		}
		b.deleteMode++
	}
	return inParallel(ctx, append(single, bulk...), b.deleteOne)
}

func fitsXML(key string) bool {
	return !strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r >= utf8.RuneError && r <= 0xffff })
}

// deleteBulk reports whether the store refused the request as a whole.
func (b *Bucket) deleteBulk(ctx context.Context, entries []entry) (refused bool, err error) {
	objects := make([]types.ObjectIdentifier, len(entries))
	for i, e := range entries {
		objects[i] = types.ObjectIdentifier{Key: &e.key, VersionId: optional(e.id)}
	}
	input := &awss3.DeleteObjectsInput{Bucket: &b.cfg.Bucket, Delete: &types.Delete{Objects: objects, Quiet: new(true)}}
	out, err := b.api.DeleteObjects(ctx, input, func(o *awss3.Options) {
		if b.deleteMode == bulkWithMD5 {
			o.APIOptions = append(o.APIOptions, useContentMD5)
		}
	})
	if err = b.explain(err); err != nil {
		return Refused(err) && statusOf(err) != http.StatusTooManyRequests, err
	}
	for _, failure := range out.Errors {
		if code := aws.ToString(failure.Code); !gone(code) {
			return false, b.describe(&smithy.GenericAPIError{Code: code, Message: aws.ToString(failure.Message)}, "DeleteObjects")
		}
	}
	return false, nil
}

// useContentMD5 replaces the SDK's checksum with the header that older stores demand.
func useContentMD5(stack *middleware.Stack) error {
	// Whether the SDK has added each of these depends on the request.
	_, _ = stack.Initialize.Remove("AWSChecksum:SetupInputContext")
	_, _ = stack.Build.Remove("AWSChecksum:RequestMetricsTracking")
	_, _ = stack.Finalize.Remove("AWSChecksum:ComputeInputPayloadChecksum")
	_, _ = stack.Finalize.Remove("addInputChecksumTrailer")
	return smithyhttp.AddContentChecksumMiddleware(stack)
}

func (b *Bucket) deleteOne(ctx context.Context, e entry) error {
	_, err := b.api.DeleteObject(ctx, &awss3.DeleteObjectInput{Bucket: &b.cfg.Bucket, Key: &e.key, VersionId: optional(e.id)})
	return unlessGone(b.explain(err))
}

func (b *Bucket) abortUploads(ctx context.Context, uploads []entry) error {
	return inParallel(ctx, uploads, func(ctx context.Context, e entry) error {
		_, err := b.api.AbortMultipartUpload(ctx, &awss3.AbortMultipartUploadInput{Bucket: &b.cfg.Bucket, Key: &e.key, UploadId: &e.id})
		return unlessGone(b.explain(err))
	})
}

func inParallel(ctx context.Context, entries []entry, do func(context.Context, entry) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for _, e := range entries {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, e)
		})
	}
	return group.Wait()
}

func gone(code string) bool {
	return code == "NoSuchKey" || code == "NoSuchVersion" || code == "NoSuchUpload"
}

func unlessGone(err error) error {
	if gone(codeOf(err)) {
		return nil
	}
	return err
}
