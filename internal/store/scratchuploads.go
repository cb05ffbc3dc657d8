package store

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"
)

// ScratchUpload is a multipart upload in a Scratch. It is for one goroutine.
type ScratchUpload struct {
	// KeptFrames is true if a part's ETag has shown that the store took the chunks and the trailer for data.
	KeptFrames bool

	bucket  *Bucket
	key, id *string
	parts   []types.CompletedPart
}

// BeginUpload starts an upload. With checksums, its parts are to be sent with AddPartWithTrailer.
func (s *Scratch) BeginUpload(ctx context.Context, name string, checksums bool) (*ScratchUpload, error) {
	b := s.bucket
	input := &awss3.CreateMultipartUploadInput{
		Bucket: &b.cfg.Bucket, Key: s.key(name),
		ServerSideEncryption: types.ServerSideEncryption(b.cfg.SSE), SSEKMSKeyId: optional(b.cfg.KMSKeyID),
	}
	if checksums {
		input.ChecksumAlgorithm = types.ChecksumAlgorithmCrc32c
	}
	s.uploaded.Store(*input.Key, true)
	out, err := b.api.CreateMultipartUpload(ctx, input)
	if err != nil {
		return nil, b.explain(err)
	}
	return &ScratchUpload{bucket: b, key: input.Key, id: out.UploadId}, nil
}

// AddPart sends the next part.
func (u *ScratchUpload) AddPart(ctx context.Context, data []byte) error {
	return u.send(ctx, data, nil)
}

// AddPartWithTrailer sends the next part as Mountpoint does: in chunks, followed by the CRC32C of summed.
// The SDK would do that only over TLS.
func (u *ScratchUpload) AddPartWithTrailer(ctx context.Context, data, summed []byte) error {
	const trailer = "x-amz-checksum-crc32c"
	sum := base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.Checksum(summed, crc32.MakeTable(crc32.Castagnoli))))
	body := fmt.Appendf(nil, "%X\r\n%s\r\n0\r\n%s:%s\r\n\r\n", len(data), data, trailer, sum)
	return u.send(ctx, body, &sum, awss3.WithAPIOptions(signAsStream), with([]Header{
		{"Content-Encoding", "aws-chunked"}, {"X-Amz-Trailer", trailer}, {"X-Amz-Decoded-Content-Length", strconv.Itoa(len(data))},
	}))
}

func signAsStream(stack *middleware.Stack) error {
	return stack.Build.Add(middleware.BuildMiddlewareFunc("SignAsStream",
		func(ctx context.Context, in middleware.BuildInput, next middleware.BuildHandler) (middleware.BuildOutput, middleware.Metadata, error) {
			return next.HandleBuild(v4.SetPayloadHash(ctx, "STREAMING-UNSIGNED-PAYLOAD-TRAILER"), in)
		}), middleware.After)
}

func (u *ScratchUpload) send(ctx context.Context, body []byte, sum *string, options ...func(*awss3.Options)) error {
	b, number := u.bucket, int32(len(u.parts)+1)
	out, err := b.api.UploadPart(ctx, &awss3.UploadPartInput{
		Bucket: &b.cfg.Bucket, Key: u.key, UploadId: u.id, PartNumber: &number, Body: bytes.NewReader(body),
	}, options...)
	if err == nil {
		u.KeptFrames = u.KeptFrames || sum != nil && strings.EqualFold(strings.Trim(aws.ToString(out.ETag), `"`), fmt.Sprintf("%x", md5.Sum(body)))
		u.parts = append(u.parts, types.CompletedPart{PartNumber: &number, ETag: out.ETag, ChecksumCRC32C: sum})
	}
	return b.explain(err)
}

// Complete makes the parts an object. It returns the ETag in the answer, which not every store gives.
func (u *ScratchUpload) Complete(ctx context.Context, headers ...Header) (string, error) {
	b := u.bucket
	out, err := b.api.CompleteMultipartUpload(ctx, &awss3.CompleteMultipartUploadInput{
		Bucket: &b.cfg.Bucket, Key: u.key, UploadId: u.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: u.parts},
	}, with(headers))
	if err != nil {
		return "", b.explain(err)
	}
	return aws.ToString(out.ETag), nil
}

// Listed reports whether the store lists an unfinished upload under this one's very key.
func (u *ScratchUpload) Listed(ctx context.Context) (bool, error) {
	found, err := u.bucket.first(ctx, u.bucket.listUploads, *u.key, pageSize, everything)
	return len(found) > 0, err
}
