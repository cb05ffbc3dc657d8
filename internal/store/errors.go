package store

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Error is a request that failed. Its text leaves out request ids and ports, so it stays the
// same for as long as the cause does.
type Error struct {
	// Operation is S3's name for the request.
	Operation string
	// Status is the HTTP status, or 0 if there was no answer.
	Status int
	// Code is S3's name for the refusal.
	Code string

	text string
	// region is where the store says that the bucket is.
	region string
}

func (e *Error) Error() string { return e.text }

// Refused reports whether the store has said that it did not carry out the request.
// After any other error it may have.
func Refused(err error) bool {
	status := statusOf(err)
	return status >= 300 && status < 500 || status == http.StatusNotImplemented
}

// Taken reports whether a request to make something failed because it is there already.
func Taken(err error) bool {
	return statusOf(err) == http.StatusConflict || statusOf(err) == http.StatusPreconditionFailed
}

func unsupported(err error) bool {
	return statusOf(err) == http.StatusNotImplemented || statusOf(err) == http.StatusMethodNotAllowed || codeOf(err) == "NotImplemented"
}

func statusOf(err error) int {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Status
	}
	return 0
}

func codeOf(err error) string {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Code
	}
	return ""
}

// explain turns an error of the SDK into an *Error. It returns nil for nil.
func (b *Bucket) explain(err error) error {
	if err == nil {
		return nil
	}
	if identity, ok := errors.AsType[identityError](err); ok {
		return identity
	}
	failure := &Error{}
	if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
		failure.Operation = operation.OperationName
	}
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && response.Response != nil && response.Response.Response != nil {
		failure.Status, failure.region = response.HTTPStatusCode(), response.Response.Header.Get("X-Amz-Bucket-Region")
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		failure.Code = refusal.ErrorCode()
		return b.refusal(failure, refusal.ErrorMessage())
	}
	fix := "check the endpoint, forcePathStyle, and that the controller's pod can reach the store"
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		fix = "put the store's CA in the ConfigMap that spec.s3.caBundle names"
	}
	failure.text = fmt.Sprintf("%s on bucket %q at %s failed: %s; %s",
		failure.Operation, b.cfg.Bucket, cmp.Or(b.cfg.Endpoint, "AWS"), rootCause(err), fix)
	return failure
}

func (b *Bucket) refusal(failure *Error, message string) error {
	failure.text = fmt.Sprintf("S3 refused %s on bucket %q with %.64s (%.200s); %s",
		failure.Operation, b.cfg.Bucket, failure.Code, strings.TrimSuffix(message, "."), fixFor(failure))
	return failure
}

func fixFor(failure *Error) string {
	switch failure.Code {
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken":
		return "correct the keys in the provisioner's Secret"
	case "AccessDenied", "Forbidden":
		return "allow that request to the provisioner's identity, and check for a bucket policy or object lock that denies it"
	case "NoSuchBucket":
		return "create the bucket, or correct its name"
	case "BucketAlreadyExists", "BucketAlreadyOwnedByYou":
		return "the name is taken, so put ${pv.name} in the class's bucketTemplate"
	case "TooManyBuckets":
		return `raise the store's quota, or give claims a prefix each with the class parameter "bucket"`
	case "PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidLocationConstraint":
		return "set spec.s3.region or the mount option region to the bucket's region"
	}
	return "it is tried again; if this lasts, look at the store"
}

// rootCause drops the wrappers that differ from one attempt to the next.
func rootCause(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return "cannot look up " + lookup.Name
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Sprintf("%.300s", err.Error())
}
