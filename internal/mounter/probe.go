package mounter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const probeTimeout = 15 * time.Second

// probe lists the volume once, as its engine would.
type probe struct {
	volume   *volume.Volume
	network  *network
	signIn   *signIn
	identity string
	once     sync.Once
	done     chan struct{}

	// These hold once done is closed.
	err    error
	empty  bool
	region string
}

func newProbe(s *session) *probe {
	return &probe{volume: s.volume, network: s.network, signIn: s.signIn, identity: s.mount.Credentials.Description, done: make(chan struct{})}
}

// start begins the probe unless it has begun, and returns a channel that is closed when it ends.
func (p *probe) start(ctx context.Context) <-chan struct{} {
	p.once.Do(func() {
		go func() {
			defer close(p.done)
			ctx, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			named := p.network.settings.bucketRegion
			if p.region = named; named == "" && p.volume.OnAWS() {
				// Only a region of the bucket's own partition, such as China's, redirects to it.
				p.region = p.signIn.nodeRegion(ctx)
			}
			p.region = cmp.Or(p.region, fallbackRegion)
			p.err = p.list(ctx)
			// Like mount-s3, correct only a guess.
			if actual := regionInAnswer(p.err); named == "" && actual != "" && actual != p.region {
				p.region = actual
				p.err = p.list(ctx)
			}
		}()
	})
	return p.done
}

func (p *probe) list(ctx context.Context) error {
	v := p.volume
	options := s3.Options{
		Region: p.region, HTTPClient: p.network, Retryer: quickRetryer(), Credentials: p.signIn,
		UsePathStyle: v.PathStyle && !volume.IsARN(v.Bucket), UseARNRegion: true, UseAccelerate: v.Options.Has("transfer-acceleration"),
	}
	if v.Endpoint != "" {
		options.BaseEndpoint = &v.Endpoint
	}
	if v.Anonymous {
		options.Credentials = aws.AnonymousCredentials{}
	}
	if v.Options.Has("dual-stack") {
		options.EndpointOptions.UseDualStackEndpoint = aws.DualStackEndpointStateEnabled
	}
	input := &s3.ListObjectsV2Input{Bucket: &v.Bucket, Prefix: &v.Prefix, Delimiter: aws.String("/"), MaxKeys: aws.Int32(1)}
	if owner, ok := v.Options.Get("expected-bucket-owner"); ok {
		input.ExpectedBucketOwner = &owner
	}
	if v.Options.Has("requester-pays") {
		input.RequestPayer = types.RequestPayerRequester
	}
	out, err := s3.New(options).ListObjectsV2(ctx, input)
	if err != nil {
		return err
	}
	if out.Name == nil && out.IsTruncated == nil && out.KeyCount == nil {
		return errNotS3
	}
	p.empty = len(out.Contents)+len(out.CommonPrefixes) == 0 && !aws.ToBool(out.IsTruncated)
	return nil
}

func regionInAnswer(err error) string {
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && answer.Response != nil && answer.Response.Response != nil {
		return answer.Response.Header.Get("X-Amz-Bucket-Region")
	}
	return ""
}

// explain gives the failed probe's cause and fix, with the engine's own words if it had any.
func (p *probe) explain(engineSaid string) error {
	v := p.volume
	store := cmp.Or(v.Endpoint, "Amazon S3")
	problem := describeFailure(p.err, store)
	switch actual := regionInAnswer(p.err); {
	case problem.code == "NoSuchBucket":
		problem.cause = fmt.Sprintf("the bucket does not exist at %s (NoSuchBucket)", store)
		problem.fix = "create it, or correct the attribute bucketName"
	case problem.code == "InvalidAccessKeyId", problem.code == "SignatureDoesNotMatch", problem.code == "InvalidToken", problem.code == "ExpiredToken":
		problem.fix = "correct the keys of " + p.identity
	case problem.code == "RequestTimeTooSkewed":
		problem.fix = "correct the node's clock"
	case actual != "" && actual != p.region:
		problem.cause = fmt.Sprintf("the bucket is in region %s, not %s", actual, p.region)
		problem.fix = "set the mount option region=" + actual
	case problem.status == http.StatusForbidden || problem.status == http.StatusUnauthorized:
		problem.fix = "check the keys of " + p.identity + ", and allow them s3:ListBucket on the bucket and prefix"
	case problem.unknownHost && v.Endpoint != "" && !v.PathStyle:
		problem.fix = "check the endpoint, and set spec.s3.forcePathStyle or the mount option force-path-style unless the store has a DNS name for each bucket"
	}
	if engineSaid != "" {
		problem.cause += " [" + engineSaid + "]"
	}
	return fmt.Errorf("cannot list bucket %s: %s; %s", quote(v.Bucket), problem.cause,
		cmp.Or(problem.fix, "check that the endpoint is the store's S3 API, and its region and path style"))
}
