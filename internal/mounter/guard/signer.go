package guard

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

// BucketAlias is the bucket's name in requests to a Signer, which alone knows the real one.
const BucketAlias = "bucket"

// CopySource is the header that makes a PUT a copy.
const CopySource = "X-Amz-Copy-Source"

const (
	payloadHash     = "X-Amz-Content-Sha256"
	unsignedPayload = "UNSIGNED-PAYLOAD"
)

// ErrOutside is a Signer's answer to a request that is not about the volume's files.
var ErrOutside = errors.New("the store guard signs only requests for the files of the volume")

// ErrNoKeys wraps the reason for which a Signer could not sign a request.
var ErrNoKeys = errors.New("the volume has no keys")

var (
	listParameters   = []string{"list-type", "prefix", "delimiter", "max-keys", "continuation-token", "marker"}
	objectParameters = []string{"uploads", "uploadId", "partNumber"}
	passedHeaders    = []string{"Content-Type", "Content-Md5", "Range", payloadHash, CopySource + "-Range", "X-Amz-Metadata-Directive"}
)

// SignerConfig describes the one volume that a Signer serves.
type SignerConfig struct {
	// Address is the bucket's URL, to which a key is added.
	Address                *url.URL
	Bucket, Prefix, Region string
	ReadOnly               bool
	// Keys is nil for a volume that does not sign.
	Keys   aws.CredentialsProvider
	Client aws.HTTPClient
	// Headers go with each request, and ObjectHeaders with those that begin an object.
	Headers, ObjectHeaders http.Header
}

// Signer is the guard for an engine that cannot renew its keys. It takes unsigned, path-style requests
// for BucketAlias, and sends those that stay inside the volume with the volume's current credentials.
type Signer struct {
	config SignerConfig
	signer store.Signer
	meter  meter
}

// NewSigner sends nothing yet.
func NewSigner(config SignerConfig) *Signer {
	return &Signer{config: config, meter: meter{open: map[string]*upload{}}}
}

// KeyOf returns the key in the path of a request to a Signer. It is false for another bucket.
func KeyOf(path string) (string, bool) { return strings.CutPrefix(path, "/"+BucketAlias+"/") }

// Traffic reads the counters.
func (s *Signer) Traffic() Traffic { return s.meter.read() }

// RoundTrip implements http.RoundTripper.
func (s *Signer) RoundTrip(r *http.Request) (*http.Response, error) {
	out, err := s.address(r)
	if err != nil {
		return nil, err
	}
	if s.config.Keys != nil {
		keys, err := s.config.Keys.Retrieve(r.Context())
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNoKeys, err)
		}
		out.Header.Set(payloadHash, cmp.Or(out.Header.Get(payloadHash), unsignedPayload))
		if err := s.signer.SignHTTP(r.Context(), keys, out, out.Header.Get(payloadHash), "s3", s.config.Region, time.Now()); err != nil {
			return nil, err
		}
	}
	upload := s.meter.follow(out)
	if out.ContentLength == 0 {
		out.Body = nil
	}
	response, err := s.config.Client.Do(out)
	if err == nil {
		upload.answered([]byte("HTTP/1.1 " + response.Status))
	}
	return response, err
}

// address makes the request for the store. It takes over nothing that it does not know.
func (s *Signer) address(r *http.Request) (*http.Request, error) {
	key, ours := KeyOf(r.URL.Path)
	query := r.URL.Query()
	if !ours || !s.allows(r.Method, key, query) {
		return nil, ErrOutside
	}
	target := *s.config.Address
	target.Path = strings.TrimSuffix(target.Path, "/") + "/" + key
	target.RawPath = httpbinding.EscapePath(target.Path, false)
	target.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	out := &http.Request{Method: r.Method, URL: &target, Host: target.Host, Header: s.config.Headers.Clone(), Body: r.Body, ContentLength: r.ContentLength}
	for name, values := range r.Header {
		if slices.Contains(passedHeaders, name) || strings.HasPrefix(name, "X-Amz-Meta-") {
			out.Header[name] = values
		}
	}
	if r.Method == http.MethodPut && len(query) == 0 || query.Has("uploads") {
		for name, values := range s.config.ObjectHeaders {
			out.Header[name] = values
		}
	}
	if escaped := r.Header.Get(CopySource); escaped != "" {
		path, _ := url.PathUnescape(escaped)
		source, ours := KeyOf(path)
		if !ours || !s.inside(source) {
			return nil, ErrOutside
		}
		out.Header.Set(CopySource, httpbinding.EscapePath("/"+s.config.Bucket+"/"+source, false))
	}
	return out.WithContext(r.Context()), nil
}

func (s *Signer) allows(method, key string, query url.Values) bool {
	reads, parameters := method == http.MethodGet || method == http.MethodHead, objectParameters
	if key == "" {
		if method != http.MethodGet {
			return false
		}
		key, parameters = query.Get("prefix"), listParameters
	}
	for name, values := range query {
		if len(values) > 1 || !slices.Contains(parameters, name) {
			return false
		}
	}
	return s.inside(key) && (reads || !s.config.ReadOnly)
}

// inside refuses dots as well, since some stores resolve them.
func (s *Signer) inside(key string) bool {
	return strings.HasPrefix(key, s.config.Prefix) &&
		!slices.ContainsFunc(strings.Split(slashed(key), "/"), func(part string) bool { return part == "." || part == ".." })
}
