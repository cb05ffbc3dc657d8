// Package store is the one S3 client. It probes a volume for the mounter, and for the provisioner it makes
// buckets, keeps proofs of ownership and empties prefixes. Its errors name the cause and the fix, and hold no key material.
package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// DefaultRegion signs requests when nothing names a region.
const DefaultRegion = "us-east-1"

// Config says how to reach one bucket, and as whom.
type Config struct {
	Bucket string
	// Endpoint is empty for AWS.
	Endpoint string
	// Region is found out if it is empty.
	Region string
	// HomeRegion is the cluster's, which is tried first if Region is empty.
	HomeRegion                                      string
	PathStyle, DualStack, Accelerate, RequesterPays bool
	ExpectedOwner                                   string
	// SSE and KMSKeyID encrypt the proof, for buckets whose policy demands it of every object.
	SSE, KMSKeyID string
	// Identity names, in messages, whose keys sign the requests.
	Identity string

	// Keys and Trust are for a Connector. Without keys, the pod's own identity signs: IRSA, EKS Pod Identity or the node's role.
	Keys *aws.Credentials
	// Anonymous sends requests without any signature.
	Anonymous bool
	Trust     Trust
	// Role, if set, is assumed by a Connector with those keys or that identity.
	Role Role
}

// ConfigOf returns what a volume says of its bucket. It leaves out transfer acceleration, which not every request can use.
func ConfigOf(v *volume.Volume) Config {
	cfg := Config{
		Bucket: v.Bucket, Endpoint: v.Endpoint, Region: v.Region,
		PathStyle: v.PathStyle && !volume.IsARN(v.Bucket), RequesterPays: v.Options.Has("requester-pays"),
		DualStack: v.Options.Has("dual-stack") && v.Endpoint == "", Role: RoleOf(v),
	}
	cfg.ExpectedOwner, _ = v.Options.Get("expected-bucket-owner")
	cfg.SSE, _ = v.Options.Get("sse")
	cfg.KMSKeyID, _ = v.Options.Get("sse-kms-key-id")
	return cfg
}

func (c Config) firstRegion() string { return cmp.Or(c.Region, c.HomeRegion, DefaultRegion) }

// Trust holds the settings that buckets must have in common to share connections.
type Trust struct {
	// CA holds PEM certificates that are trusted as well as the system's.
	CA string
	// STSEndpoint is where the pod's web identity token is exchanged. It is empty for AWS.
	STSEndpoint string
}

// Connector opens buckets, which share its connections and the pod's identity. The zero value is ready.
type Connector struct {
	mu       sync.Mutex
	sessions map[Trust]*session
}

// maxSessions bounds the connection pools that old or per-tenant CAs leave behind.
const maxSessions = 32

type session struct {
	client, patient *http.Client
	// identity is nil until a bucket without keys is opened.
	identity aws.CredentialsProvider
	roles    map[assumption]aws.CredentialsProvider
}

// Open returns a Bucket without sending a request.
func (c *Connector) Open(ctx context.Context, cfg Config) (*Bucket, error) {
	cfg.HomeRegion = cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), cfg.HomeRegion)
	cfg.Identity = cmp.Or(cfg.Identity, "the controller's role")
	shared, keys, err := c.connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Role.ARN != "" && !cfg.Anonymous {
		keys = c.assume(shared, cfg, keys)
		cfg.Identity = "the role " + cfg.Role.ARN
	}
	// The reconcilers have the long back-off.
	b := New(cfg, shared.client, keys, retry.NewStandard(func(o *retry.StandardOptions) { o.MaxBackoff = time.Second }))
	b.patient = shared.patient
	return b, nil
}

// New is Open for a caller that has its own connections and credentials.
func New(cfg Config, client aws.HTTPClient, keys aws.CredentialsProvider, retryer aws.Retryer) *Bucket {
	options := awss3.Options{
		AppID: names.Binary, Region: cfg.firstRegion(), BaseEndpoint: optional(cfg.Endpoint),
		UsePathStyle: cfg.PathStyle, UseARNRegion: true, UseAccelerate: cfg.Accelerate,
		Credentials: keys, HTTPSignerV4: Signer{}, HTTPClient: client, Retryer: retryer,
		// Many stores reject the checksums that the SDK adds by default.
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
	}
	options.APIOptions = append(options.APIOptions, keepNamedRegion)
	if cfg.DualStack {
		options.EndpointOptions.UseDualStackEndpoint = aws.DualStackEndpointStateEnabled
	}
	if cfg.RequesterPays {
		options.APIOptions = append(options.APIOptions, smithyhttp.SetHeaderValue("X-Amz-Request-Payer", "requester"))
	}
	if cfg.ExpectedOwner != "" {
		options.APIOptions = append(options.APIOptions, smithyhttp.SetHeaderValue("X-Amz-Expected-Bucket-Owner", cfg.ExpectedOwner))
	}
	return &Bucket{cfg: cfg, api: awss3.New(options)}
}

// QuickRetryer rides out a hiccup, but does not wait twice for a server that is absent.
func QuickRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.Backoff = retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return 200 * time.Millisecond, nil })
		o.Retryables = append([]retry.IsErrorRetryable{retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
			if timedOut(err) {
				return aws.FalseTernary
			}
			return aws.UnknownTernary
		})}, o.Retryables...)
	})
}

func (c *Connector) connect(ctx context.Context, cfg Config) (*session, aws.CredentialsProvider, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	shared := c.sessions[cfg.Trust]
	if shared == nil {
		client, err := newHTTPClient(cfg.Trust.CA)
		if err != nil {
			return nil, nil, err
		}
		if c.sessions == nil || len(c.sessions) >= maxSessions {
			c.sessions = map[Trust]*session{}
		}
		shared = &session{client: client, patient: withPatience(client)}
		c.sessions[cfg.Trust] = shared
	}
	if cfg.Anonymous {
		return shared, aws.AnonymousCredentials{}, nil
	}
	if cfg.Keys != nil {
		return shared, credentials.StaticCredentialsProvider{Value: *cfg.Keys}, nil
	}
	if shared.identity == nil {
		identity, err := podIdentity(ctx, shared.client, cfg.firstRegion(), cfg.Trust.STSEndpoint)
		if err != nil {
			return nil, nil, err
		}
		shared.identity = identity
	}
	return shared, shared.identity, nil
}

func newHTTPClient(ca string) (*http.Client, error) {
	tlsConfig := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM([]byte(ca)) {
			return nil, errors.New("the CA bundle holds no PEM certificate; correct the ConfigMap that spec.s3.caBundle names, or ca.crt in the provisioner's Secret")
		}
		tlsConfig.RootCAs = roots
	}
	return &http.Client{
		Timeout: 2 * time.Minute,
		// A signed request goes to the endpoint that an admin named, and nowhere else.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			TLSClientConfig:     tlsConfig,
			TLSHandshakeTimeout: 10 * time.Second,
			// Long enough for a slow store to delete a page of objects.
			ResponseHeaderTimeout: 30 * time.Second,
			MaxIdleConns:          64,
			MaxIdleConnsPerHost:   32,
			IdleConnTimeout:       30 * time.Second,
		},
	}, nil
}

// withPatience returns a client that gives a busy store the time to copy an object or a part.
func withPatience(client *http.Client) *http.Client {
	transport := client.Transport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout, transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, 256, 256
	return &http.Client{Timeout: 5 * time.Minute, CheckRedirect: client.CheckRedirect, Transport: transport}
}

func podIdentity(ctx context.Context, client *http.Client, region, stsEndpoint string) (aws.CredentialsProvider, error) {
	exchange := sts.Options{Region: region, HTTPClient: client, BaseEndpoint: optional(stsEndpoint)}
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(region),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) { o.Client = sts.New(exchange) }))
	if err != nil {
		return nil, noIdentity(err)
	}
	return aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		keys, err := cfg.Credentials.Retrieve(ctx)
		if err != nil {
			return keys, noIdentity(err)
		}
		return keys, nil
	}), nil
}

// identityError does not unwrap, so that the token service's answer is never taken for the store's.
type identityError string

func (e identityError) Error() string { return string(e) }

func noIdentity(cause error) error {
	return identityError(fmt.Sprintf("the controller has no credentials (%s); set spec.s3.credentialsSecret, name a provisioner Secret in the StorageClass, or give the service account %s an IAM role",
		rootCause(cause), names.Controller))
}
