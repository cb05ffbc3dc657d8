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
)

// deleteTries is how often the old name's delete is sent, each time after a new look at the object.
const deleteTries = 5

// ErrNoSource means that there is nothing to rename.
var ErrNoSource = errors.New("the object to rename does not exist")

// Rename is a move of one object within a bucket.
type Rename struct {
	From, To string
	// MustNotReplace gives ErrExists for a target that is there.
	MustNotReplace bool
	// StorageClass is empty for the source's.
	StorageClass string
	// PartSize is the most that one request copies, or 0 for the default.
	PartSize int64
}

// Renamed has the object's ETag under each name. Encryption and parts make them differ.
type Renamed struct{ SourceETag, TargetETag string }

// Rename copies an object, and deletes the source once the store shows the whole copy. Whenever it is
// cut short, at least one name has the content. A source that was written again meanwhile stays.
func (b *Bucket) Rename(ctx context.Context, r Rename) (Renamed, error) {
	source, err := b.Stat(ctx, r.From)
	switch {
	case err != nil:
		return Renamed{}, err
	case source == nil:
		return Renamed{}, ErrNoSource
	case r.From == r.To && r.MustNotReplace:
		return Renamed{}, ErrExists
	case r.From == r.To:
		return Renamed{source.ETag, source.ETag}, nil
	}
	var made string
	copier := b.copierFor(r, source)
	copier.Made = func(etag string) { made = etag }
	if err := copier.Copy(ctx, *source, r.To); errors.Is(err, ErrChanged) {
		return Renamed{}, fmt.Errorf("%w; let no other client write a file that is being renamed", err)
	} else if err != nil {
		return Renamed{}, err
	}
	target, err := b.Stat(ctx, r.To)
	if err != nil {
		return Renamed{}, err
	}
	if target == nil || target.Size != source.Size || made != "" && !sameETag(made, target.ETag) {
		return Renamed{}, errors.New("the store does not show the copy under the new name; let no other client write that name meanwhile, or look at the store")
	}
	return Renamed{source.ETag, target.ETag}, b.deleteIfUnchanged(ctx, *source)
}

func (b *Bucket) copierFor(r Rename, source *Object) Copier {
	to := *b
	if sse := string(source.head.ServerSideEncryption); to.cfg.SSE == "" && strings.HasPrefix(sse, "aws:kms") {
		// The bucket's default could let more people read it.
		to.cfg.SSE, to.cfg.KMSKeyID = sse, aws.ToString(source.head.SSEKMSKeyId)
	}
	partSize := min(r.PartSize, defaultPartSize)
	copier := Copier{
		From: b, To: &to, MustNotReplace: r.MustNotReplace, Threshold: partSize, PartSize: partSize,
		StorageClass: cmp.Or(r.StorageClass, string(source.head.StorageClass)),
	}
	if r.MustNotReplace && source.Size > 0 && b.cfg.Endpoint != "" {
		// More stores honour the condition at the end of an upload than on a copy. And where none
		// does, the last look at the target then comes after the bytes have moved.
		copier.Threshold = -1
	}
	return copier
}

// deleteIfUnchanged looks before each try, since most stores ignore the condition.
func (b *Bucket) deleteIfUnchanged(ctx context.Context, object Object) (err error) {
	condition := optional(object.ETag)
	for try := range deleteTries {
		if now, err := b.Stat(ctx, object.Key); err != nil || now == nil || now.stamp() != object.stamp() {
			return err
		}
		_, err = b.api.DeleteObject(ctx, &awss3.DeleteObjectInput{Bucket: &b.cfg.Bucket, Key: &object.Key, IfMatch: condition}, once)
		err = unlessGone(b.explain(err))
		switch status := statusOf(err); {
		case err == nil:
			return nil
		case condition != nil && (unsupported(err) || status == http.StatusBadRequest):
			condition = nil
		case Refused(err) && !Taken(err) && status != http.StatusTooManyRequests:
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(try) * 500 * time.Millisecond):
		}
	}
	return err
}

// Keys returns the wanted keys of all that start with a prefix.
func (b *Bucket) Keys(ctx context.Context, prefix string, wanted func(key string) bool) (keys []string, err error) {
	err = b.walk(ctx, b.listObjects, prefix, pageSize, func(entries []entry) bool {
		for _, e := range entries {
			if wanted(e.key) {
				keys = append(keys, e.key)
			}
		}
		return true
	})
	return keys, err
}
