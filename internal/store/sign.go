package store

import (
	"context"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// Signer signs requests to S3, and remembers nothing. The SDK's own signer keeps what it has derived from a secret
// for as long as the key's id and the date stay the same, so it would ignore a new secret until midnight.
type Signer struct{}

// SignHTTP implements the SDK's s3.HTTPSignerV4.
func (Signer) SignHTTP(ctx context.Context, keys aws.Credentials, r *http.Request, payloadHash, service, region string, at time.Time, options ...func(*v4.SignerOptions)) error {
	return v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }).SignHTTP(ctx, keys, r, payloadHash, service, region, at, options...)
}
