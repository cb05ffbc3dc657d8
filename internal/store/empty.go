package store

import (
	"bytes"
	"context"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// CreateEmpty stores an empty object, and reports whether the key now has one. It replaces nothing.
func (b *Bucket) CreateEmpty(ctx context.Context, key, storageClass string) (bool, error) {
	// Not every store honours the condition.
	if object, err := b.Stat(ctx, key); object != nil || err != nil {
		return object != nil && object.Size == 0, err
	}
	put := func(ifNoneMatch *string) error {
		_, err := b.api.PutObject(ctx, &awss3.PutObjectInput{
			Bucket: &b.cfg.Bucket, Key: &key, Body: bytes.NewReader(nil), IfNoneMatch: ifNoneMatch, StorageClass: types.StorageClass(storageClass),
			ServerSideEncryption: types.ServerSideEncryption(b.cfg.SSE), SSEKMSKeyId: optional(b.cfg.KMSKeyID),
		}, b.withDigest)
		return b.explain(err)
	}
	err := put(new("*"))
	if unsupported(err) {
		err = put(nil)
	}
	if Taken(err) {
		return false, nil
	}
	return err == nil, err
}
