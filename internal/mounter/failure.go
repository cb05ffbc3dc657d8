package mounter

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

var errNotS3 = errors.New("the answer is not a bucket listing")

// quickRetryer rides out a hiccup, but does not wait twice for a server that is absent.
func quickRetryer() aws.Retryer {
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

func timedOut(err error) bool {
	network, ok := errors.AsType[*net.OpError](err)
	return ok && network.Timeout() || errors.Is(err, context.DeadlineExceeded)
}

// failure is a failed request in a user's words. fix is empty where it depends on what was asked.
type failure struct {
	cause, fix string
	// code and status are the server's, if it answered.
	code        string
	status      int
	unknownHost bool
}

const reachFix = "check the address, that the server is up, and that no network policy or proxy setting keeps mount pods from it"

func describeFailure(err error, peer string) failure {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return failure{
			cause: "the TLS certificate of " + peer + " is not trusted (signed by an unknown authority)",
			fix:   "put its CA in spec.s3.caBundle, or under the key ca.crt of the volume's Secret",
		}
	}
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failure{
			cause: fmt.Sprintf("the TLS certificate of %s is not trusted (%v)", peer, invalid.Err),
			fix:   "renew it, or use a name that it covers, which for most stores needs force-path-style",
		}
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		return failure{cause: peer + " does not speak TLS", fix: "use http:// or the server's TLS port"}
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return failure{cause: fmt.Sprintf("%s is unreachable (cannot resolve %s: %s)", peer, lookup.Name, lookup.Err), fix: reachFix, unknownHost: true}
	}
	if timedOut(err) {
		return failure{cause: peer + " is unreachable (timed out)", fix: reachFix}
	}
	if _, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return failure{cause: fmt.Sprintf("%s is unreachable (%s)", peer, rootCause(err)), fix: reachFix}
	}
	return describeAnswer(err, peer)
}

func describeAnswer(err error, peer string) failure {
	var result failure
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		result.status = answer.HTTPStatusCode()
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		result.code = api.ErrorCode()
		result.cause = fmt.Sprintf("%s answered %s", peer, strings.Trim(fmt.Sprintf("%s: %.200s", api.ErrorCode(), api.ErrorMessage()), ": .\n"))
		return result
	}
	result.cause = fmt.Sprintf("the request to %s failed (%s)", peer, rootCause(err))
	return result
}

func rootCause(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Sprintf("%.200s", err.Error())
}

func quote(text string) string { return fmt.Sprintf("%.200q", text) }
