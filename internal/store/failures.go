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
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	reachFix = "check the address, that the server is up, and that no network policy or proxy setting keeps the driver's pods from it"
	// opList is each caller's first request, so it is the one that meets a wrong endpoint.
	opList = "ListObjectsV2"
	// minKeyID keeps an id such as "key" or "admin" from being taken out of a message in which it is just a word.
	minKeyID = 8
)

// Describe words a failed request to any AWS service at peer. It leaves Fix empty if the server has answered.
func Describe(err error, peer string) *Error {
	e, keyID := &Error{}, ""
	if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
		e.Operation = operation.OperationName
	}
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && response.Response != nil && response.Response.Response != nil {
		e.Status, e.region = response.HTTPStatusCode(), response.Response.Header.Get("X-Amz-Bucket-Region")
		e.expected = response.Response.Header.Get(namedRegion)
		if request := response.Response.Request; request != nil {
			keyID = submatch(signingKey, request.Header.Get("Authorization"))
		}
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		message := refusal.ErrorMessage()
		if len(keyID) >= minKeyID {
			// Garage quotes it.
			message = strings.ReplaceAll(message, keyID, "[redacted]")
		}
		e.Code, e.message = refusal.ErrorCode(), fmt.Sprintf("%.200s", strings.Trim(message, ". \n"))
		e.Refusal = ReadRefusal(e.Code + " " + e.message)
		e.Cause = strings.TrimSuffix(fmt.Sprintf("%s answered %.64s: %s", peer, e.Code, e.message), ": ")
		return e
	}
	e.Cause, e.Fix = describeSilence(err, peer)
	return e
}

// describeSilence is for a request that got no answer, or none that can be read.
func describeSilence(err error, peer string) (cause, fix string) {
	switch {
	case is[x509.UnknownAuthorityError](err):
		return "the TLS certificate of " + peer + " is not trusted (signed by an unknown authority)",
			"put its CA in spec.s3.caBundle, or under the key ca.crt of the volume's or the provisioner's Secret"
	case is[*tls.CertificateVerificationError](err):
		return fmt.Sprintf("the TLS certificate of %s is not trusted (%s)", peer, rootCause(err)),
			"renew it, or use a name that it covers, which for most stores needs force-path-style"
	case is[tls.RecordHeaderError](err), errors.Is(err, http.ErrSchemeMismatch):
		return peer + " does not speak TLS", "use http:// or the server's TLS port"
	case is[*smithyhttp.RequestSendError](err), timedOut(err):
		return fmt.Sprintf("%s is unreachable (%s)", peer, rootCause(err)), reachFix
	}
	return fmt.Sprintf("the request to %s failed (%s)", peer, rootCause(err)), ""
}

// explain turns an error of the SDK into an *Error with a fix. It returns nil for nil.
func (b *Bucket) explain(err error) error {
	if err == nil {
		return nil
	}
	if identity, ok := errors.AsType[identityError](err); ok {
		return identity
	}
	return b.describe(err, "")
}

// describe is the table of S3's errors. The operation is for an error that does not name its own.
func (b *Bucket) describe(err error, operation string) *Error {
	peer := cmp.Or(b.cfg.Endpoint, "Amazon S3")
	e := Describe(err, peer)
	e.Operation, e.bucket = cmp.Or(e.Operation, operation), b.cfg.Bucket
	switch e.Code {
	case "NoSuchBucket":
		e.Cause, e.Fix = fmt.Sprintf("the bucket does not exist at %s (NoSuchBucket)", peer), "create it, or correct the attribute bucketName"
		if !b.onAmazon() {
			e.Fix = "if other keys see it, as happens on Garage, give it that name for the keys of " + b.cfg.Identity + "; else " + e.Fix
		}
	case "InvalidToken":
		e.Fix = "correct the keys of " + b.cfg.Identity
	case "BucketAlreadyExists", "BucketAlreadyOwnedByYou":
		e.Fix = "the name is taken, so put ${pv.name} in the class's bucketTemplate"
	case "InvalidObjectState":
		e.Fix = "the object is archived, so restore it in the store first, as with aws s3api restore-object"
	case "InvalidStorageClass":
		e.Fix = "set the mount option storage-class to one that the store has"
	case "KeyTooLongError":
		e.Fix = "a key has at most 1,024 bytes with its prefix, so shorten the file's path"
	case "TooManyBuckets":
		e.Fix = `raise the store's quota, or give claims a prefix each with the class parameter "bucket"`
	case "PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidLocationConstraint":
		e.Fix = "set spec.s3.region or the mount option region to the bucket's region"
		fallthrough
	default:
		if region := cmp.Or(e.region, e.expected); region != "" && region != b.Region() {
			e.Cause = fmt.Sprintf("the bucket is in region %s, not %s", region, b.Region())
			e.message, e.Fix = e.Cause, "set spec.s3.region or the mount option region="+region
		}
	}
	if is[*net.DNSError](err) && b.cfg.Endpoint != "" && !b.cfg.PathStyle {
		e.Fix = "check the endpoint, and set spec.s3.forcePathStyle or the mount option force-path-style unless the store has a DNS name for each bucket"
	}
	e.Fix = cmp.Or(b.fixFor(e.Refusal), e.Fix, b.generalFix(e))
	return e
}

// fixFor is for the causes that stores name in different ways. It is "" for the others.
func (b *Bucket) fixFor(refusal Refusal) string {
	keys := "correct the keys of " + b.cfg.Identity
	return map[Refusal]string{
		UnknownKey: keys, WrongSecret: keys, WrongKeys: keys, ExpiredToken: keys,
		WrongClock: "correct the node's clock",
		QuotaFull:  "the quota is used up, so raise it in the store, or delete objects",
		StoreFull:  "the store is full, so give it more room, or delete objects",
		Locked:     "the object is under object lock, so wait until its retention ends, or lift its legal hold",
		KMSRefused: "enable the KMS key, and allow the keys of " + b.cfg.Identity + " kms:GenerateDataKey and kms:Decrypt on it",
	}[refusal]
}

func (b *Bucket) generalFix(e *Error) string {
	denied := e.Status == http.StatusForbidden || e.Status == http.StatusUnauthorized || e.Code == "AccessDenied"
	switch {
	case denied && e.Operation == opList:
		return "check the keys of " + b.cfg.Identity + ", and allow them s3:ListBucket on the bucket and prefix"
	case denied && (e.Operation == "CopyObject" || e.Operation == "UploadPartCopy"):
		return "allow the keys of " + b.cfg.Identity + " s3:GetObject on the source and s3:PutObject on the target, and the same for tags and KMS keys that the objects have"
	case denied:
		return "allow that request to the keys of " + b.cfg.Identity + ", and check for a bucket policy or object lock that denies it"
	case e.Operation == opList && e.Status < http.StatusInternalServerError && e.Status != http.StatusTooManyRequests:
		return "check that the endpoint is the store's S3 API, and its region and path style"
	}
	return "it is tried again; if this lasts, look at the store"
}

// rootCause drops the wrappers that differ from one attempt to the next.
func rootCause(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return "cannot resolve " + lookup.Name
	}
	if timedOut(err) {
		return "timed out"
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Sprintf("%.300s", err.Error())
}

func timedOut(err error) bool {
	network, ok := errors.AsType[*net.OpError](err)
	return ok && network.Timeout() || errors.Is(err, context.DeadlineExceeded)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
