package store

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// Confined reports whether the store refuses the bucket's keys something that lies beyond a prefix: the listing
// of the whole bucket, or without a prefix one of the bucket's settings. It changes nothing.
func (b *Bucket) Confined(ctx context.Context, prefix string) (bool, error) {
	var err error
	if prefix != "" {
		_, err = b.Probe(ctx, "")
	} else {
		_, err = b.api.GetBucketVersioning(ctx, &awss3.GetBucketVersioningInput{Bucket: &b.cfg.Bucket})
		err = b.explain(err)
	}
	// Keys that the store does not know get a 403 too, which says nothing of their reach.
	if codeOf(err) == "AccessDenied" {
		return true, nil
	}
	return false, err
}

// CopiesFromBeyond reports whether the store lets the bucket's keys copy into a prefix what they may not read.
// It changes nothing, since it asks for a source that does not exist. It is false if the store's answers do not tell.
func (b *Bucket) CopiesFromBeyond(ctx context.Context, prefix string) bool {
	absent := names.Binary + "-" + strings.ToLower(rand.Text())
	bucket := b.cfg.Bucket
	if prefix == "" {
		bucket = absent
	}
	_, err := b.api.CopyObject(ctx, &awss3.CopyObjectInput{Bucket: &b.cfg.Bucket, Key: new(prefix + absent), CopySource: new(bucket + "/" + absent)})
	// SeaweedFS answers 400 for a missing source.
	if status := statusOf(b.explain(err)); status != http.StatusNotFound && status != http.StatusBadRequest {
		return false
	}
	// A store that tells anybody what is missing may yet refuse a source that exists.
	_, err = b.api.HeadObject(ctx, &awss3.HeadObjectInput{Bucket: &bucket, Key: &absent})
	return statusOf(b.explain(err)) == http.StatusForbidden
}
