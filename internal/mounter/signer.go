package mounter

import (
	"context"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/guard"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

// newSigner returns the guard that signs an engine's requests for the bucket, whose region has been found.
func (s *session) newSigner(ctx context.Context, bucket *store.Bucket) (*guard.Signer, error) {
	v := s.volume
	address, err := bucket.Address(ctx)
	if err != nil {
		return nil, err
	}
	config := guard.SignerConfig{
		Address: address, Bucket: v.Bucket, Prefix: v.Prefix, Region: bucket.Region(), ReadOnly: v.ReadOnly,
		Client:        countedClient{s.network, s.reporter.count},
		Headers:       s.headers(map[string]string{"expected-bucket-owner": "X-Amz-Expected-Bucket-Owner"}),
		ObjectHeaders: s.objectHeaders(),
	}
	config.Headers.Set("User-Agent", s.config.UserAgent)
	if v.Options.Has("requester-pays") {
		config.Headers.Set("X-Amz-Request-Payer", "requester")
	}
	if !v.Anonymous {
		config.Keys = aws.CredentialsProviderFunc(s.signIn.forEngine)
	}
	s.reporter.count(protocol.Usage{})
	return guard.NewSigner(config), nil
}

// objectHeaders go with each request that begins an object.
func (s *session) objectHeaders() http.Header {
	return s.headers(map[string]string{
		"storage-class": "X-Amz-Storage-Class", "sse": "X-Amz-Server-Side-Encryption", "sse-kms-key-id": "X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id",
	})
}

// headers turns the mount options that the volume has into the headers that stand for them.
func (s *session) headers(names map[string]string) http.Header {
	header := http.Header{}
	for option, name := range names {
		if value, ok := s.volume.Options.Get(option); ok {
			header.Set(name, value)
		}
	}
	return header
}
