package store

import (
	"context"
	"net/http"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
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
	if statusOf(err) == http.StatusForbidden {
		return true, nil
	}
	return false, err
}
