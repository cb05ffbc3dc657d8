package store

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Refusal is the cause of a store's refusal, whatever that store calls it.
type Refusal int

// The causes. WrongKeys is one of the two before it, and Denied is a refusal that names no other.
const (
	UnknownRefusal Refusal = iota
	UnknownKey
	WrongSecret
	WrongKeys
	ExpiredToken
	WrongClock
	NoBucket
	QuotaFull
	StoreFull
	Locked
	KMSRefused
	Throttled
	Denied
)

// signs has what stores say for each cause: S3's codes, and the messages of the stores that use AccessDenied for all of
// them. Mountpoint's log has only the message, unless there is none. The first match counts.
var signs = []struct {
	refusal Refusal
	texts   []string
}{
	{UnknownKey, []string{"InvalidAccessKeyId", "access key ID you provided", "Forbidden: No such key"}},
	{WrongSecret, []string{"SignatureDoesNotMatch", "request signature we calculated", "Forbidden: Invalid signature"}},
	{ExpiredToken, []string{"ExpiredToken", "token has expired"}},
	{WrongClock, []string{"RequestTimeTooSkewed", "difference between the request time", "Date is too old"}},
	{NoBucket, []string{"NoSuchBucket", "bucket does not exist"}},
	{QuotaFull, []string{"QuotaExceeded", "quota exceeded", "quota is reached"}},
	{StoreFull, []string{"XMinioStorageFull", "InsufficientCapacity"}},
	{Locked, []string{"WORM protected", "by object lock"}},
	{KMSRefused, []string{"kms:GenerateDataKey", "kms:Decrypt", "KMS.DisabledException", "KMS.NotFoundException"}},
	{Throttled, []string{"SlowDown", "throttled"}},
	{Denied, []string{"Forbidden", "AccessDenied"}},
}

// ReadRefusal finds the cause in a store's code and message, or in an engine's error that quotes them.
func ReadRefusal(text string) Refusal {
	text = strings.ToLower(text)
	for _, sign := range signs {
		for _, known := range sign.texts {
			if strings.Contains(text, strings.ToLower(known)) {
				return sign.refusal
			}
		}
	}
	return UnknownRefusal
}

// UnknownTrailer is the code with which Ceph 16 refuses a checksum that follows the data.
const UnknownTrailer = "XAmzContentSHA256Mismatch"

// RefusesForm reports whether the code of a 400 says that the store takes no request of that form. Other codes
// are about the keys, the connection or damaged data.
func RefusesForm(code string) bool {
	return slices.Contains([]string{"InvalidRequest", "InvalidArgument", "EntityTooSmall"}, code)
}

// OfKeys reports whether the store refuses the signature, whatever is asked for.
func (r Refusal) OfKeys() bool { return r >= UnknownKey && r <= WrongClock }

// tellKeysFromRights is for the bare AccessDenied with which Ceph answers wrong keys once its STS is on.
// Ceph lets every user list its own buckets, so a refusal of that too is one of the keys.
func (b *Bucket) tellKeysFromRights(ctx context.Context, err error) error {
	failure, ok := errors.AsType[*Error](err)
	if !ok || failure.Code != "AccessDenied" || failure.message != "" || b.onAmazon() || b.api.Options().Credentials == nil {
		return err
	}
	// A role's keys need not have that right.
	if keys, failed := b.api.Options().Credentials.Retrieve(ctx); failed != nil || keys.SessionToken != "" {
		return err
	}
	if _, refused := b.api.ListBuckets(ctx, &awss3.ListBucketsInput{}); codeOf(b.explain(refused)) == "AccessDenied" {
		failure.Refusal, failure.Fix = WrongKeys, b.fixFor(WrongKeys)
	}
	return err
}

// namedRegion is a header of our own. It has the region that the body of a refusal names, which the SDK drops.
const namedRegion = "X-Named-Region"

var (
	regionElement = regexp.MustCompile(`<Region>([\w.-]{1,64})</Region>`)
	signingKey    = regexp.MustCompile(`Credential=([^/]+)/`)
)

func keepNamedRegion(stack *middleware.Stack) error {
	return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc(namedRegion,
		func(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
			out, metadata, err := next.HandleDeserialize(ctx, in)
			if answer, ok := out.RawResponse.(*smithyhttp.Response); ok && err == nil && answer.StatusCode == http.StatusBadRequest {
				body := bufio.NewReader(answer.Body)
				start, _ := body.Peek(body.Size())
				answer.Header.Set(namedRegion, submatch(regionElement, string(start)))
				answer.Body = struct {
					io.Reader
					io.Closer
				}{body, answer.Body}
			}
			return out, metadata, err
		}), middleware.After)
}

// submatch returns what the pattern's group matches in text, or "".
func submatch(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}
