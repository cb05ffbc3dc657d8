package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// maxScratchObject bounds what is read back. No trial writes as much.
const maxScratchObject = 16 << 20

// Header is added to a request of a Scratch, such as a condition whose effect is to be seen.
type Header struct{ Name, Value string }

func with(headers []Header) func(*awss3.Options) {
	return func(o *awss3.Options) {
		for _, header := range headers {
			o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue(header.Name, header.Value))
		}
	}
}

// Content is an object as it was read.
type Content struct {
	Data     []byte
	ETag     string
	Metadata map[string]string
}

func (s *Scratch) key(name string) *string { return new(s.Prefix + name) }

// Put stores an object with one request.
func (s *Scratch) Put(ctx context.Context, name string, data []byte, headers ...Header) error {
	b := s.bucket
	_, err := b.api.PutObject(ctx, &awss3.PutObjectInput{
		Bucket: &b.cfg.Bucket, Key: s.key(name), Body: bytes.NewReader(data),
		ServerSideEncryption: types.ServerSideEncryption(b.cfg.SSE), SSEKMSKeyId: optional(b.cfg.KMSKeyID),
	}, b.withDigest, with(headers))
	return b.explain(err)
}

// Get reads an object. It returns nil if there is none.
func (s *Scratch) Get(ctx context.Context, name string, headers ...Header) (*Content, error) {
	b := s.bucket
	out, err := b.api.GetObject(ctx, &awss3.GetObjectInput{Bucket: &b.cfg.Bucket, Key: s.key(name)}, with(headers))
	if err = b.explain(err); statusOf(err) == http.StatusNotFound {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = out.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(out.Body, maxScratchObject))
	if err != nil {
		return nil, b.describe(err, "GetObject")
	}
	return &Content{Data: data, ETag: aws.ToString(out.ETag), Metadata: out.Metadata}, nil
}

// Delete deletes an object.
func (s *Scratch) Delete(ctx context.Context, name string, headers ...Header) error {
	b := s.bucket
	_, err := b.api.DeleteObject(ctx, &awss3.DeleteObjectInput{Bucket: &b.cfg.Bucket, Key: s.key(name)}, with(headers))
	return b.explain(err)
}

// List returns the names in a directory and below it, in the store's order. It asks for pages of perPage names.
func (s *Scratch) List(ctx context.Context, directory string, perPage int32) (names []string, err error) {
	err = s.bucket.walk(ctx, s.bucket.listObjects, s.Prefix+directory, perPage, func(entries []entry) bool {
		for _, e := range entries {
			names = append(names, strings.TrimPrefix(e.key, s.Prefix))
		}
		return true
	})
	return names, err
}

// Subdirectories returns the directories that a listing with a delimiter shows in a directory.
func (s *Scratch) Subdirectories(ctx context.Context, directory string) (names []string, err error) {
	b := s.bucket
	out, err := b.api.ListObjectsV2(ctx, &awss3.ListObjectsV2Input{Bucket: &b.cfg.Bucket, Prefix: s.key(directory), Delimiter: new("/")})
	if err != nil {
		return nil, b.explain(err)
	}
	for _, common := range out.CommonPrefixes {
		names = append(names, strings.TrimPrefix(aws.ToString(common.Prefix), s.Prefix))
	}
	return names, nil
}

// CopyObject sends that one request, with none of the precautions of a Copier.
func (s *Scratch) CopyObject(ctx context.Context, from, to string, headers ...Header) error {
	b := s.bucket
	_, err := b.api.CopyObject(ctx, &awss3.CopyObjectInput{
		Bucket: &b.cfg.Bucket, Key: s.key(to), CopySource: Copier{From: b}.sourceName(Object{Key: *s.key(from)}),
		ServerSideEncryption: types.ServerSideEncryption(b.cfg.SSE), SSEKMSKeyId: optional(b.cfg.KMSKeyID),
	}, with(headers))
	return b.explain(err)
}

// Copy copies an object as a clone does: in parts of partSize bytes, or with one request if that is 0.
func (s *Scratch) Copy(ctx context.Context, from, to string, partSize int64) error {
	source, err := s.bucket.Stat(ctx, *s.key(from))
	if err != nil {
		return err
	}
	if source == nil {
		return fmt.Errorf("the store does not show the object %q, which it has just taken", from)
	}
	copier := Copier{From: s.bucket, To: s.bucket, PartSize: partSize}
	if partSize > 0 {
		copier.Threshold = -1
		s.uploaded.Store(*s.key(to), true)
	}
	return copier.Copy(ctx, *source, *s.key(to))
}

// RenameObject sends the rename of S3 Express One Zone, as Mountpoint does.
func (s *Scratch) RenameObject(ctx context.Context, from, to string) error {
	b := s.bucket
	_, err := b.api.RenameObject(ctx, &awss3.RenameObjectInput{
		Bucket: &b.cfg.Bucket, Key: s.key(to), RenameSource: new(httpbinding.EscapePath(*s.key(from), false)),
	})
	return b.explain(err)
}
