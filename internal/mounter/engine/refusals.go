package engine

import (
	"regexp"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

// OrS3FS ends the advice for a call that an engine refuses, and that s3fs carries out.
const OrS3FS = ", or use the attribute engine: s3fs"

// SymlinkRefused is for each engine that has no symbolic links.
const SymlinkRefused = "a symbolic link was refused: this engine stores none; copy the file" + OrS3FS

// Denied begins the meaning of a refusal for which the store has given no cause.
const Denied = "the store denies access"

var meanings = map[store.Refusal]string{
	store.UnknownKey:   "the store does not know the access key; correct the Secret",
	store.WrongSecret:  "the store rejects the secret key; correct the Secret",
	store.WrongKeys:    "the store rejects the secret key, or does not know the access key; correct the Secret",
	store.ExpiredToken: "the session token has expired; renew the Secret",
	store.WrongClock:   "the node's clock is too far from the store's; correct it",
	store.NoBucket:     "the bucket no longer exists, or not for these keys; if the keys have changed, give them the bucket, and else create it again",
	store.QuotaFull:    "the quota in the store is used up; delete objects or raise the quota",
	store.StoreFull:    "the store is full; delete objects or give it more room",
	store.Locked:       "the object is under object lock; wait until its retention ends, or lift its legal hold",
	store.KMSRefused:   "the KMS key cannot be used; enable it, and allow the volume's identity kms:GenerateDataKey and kms:Decrypt on it",
	store.Throttled:    "the store is throttling requests; write less at once",
	store.Denied:       Denied + "; let the volume's identity put and delete objects under its prefix",
}

// archived has the store's word for an object that must be restored first, and the engines' own.
var archived = regexp.MustCompile(`InvalidObjectState|flexible retrieval storage classes|GLACIER, restore first`)

// StoreRefusal names the store's answer in an engine's error without quoting the error, which names the file.
func StoreRefusal(text string) string {
	if archived.MatchString(text) {
		return "the object is archived; restore it in the store first, as with aws s3api restore-object"
	}
	return Meaning(store.ReadRefusal(text))
}

// Meaning gives a refusal's cause and its fix. It is empty for an unknown one.
func Meaning(refusal store.Refusal) string { return meanings[refusal] }

// UploadFailure says why an upload failed with the error text, and what to do.
func UploadFailure(text string) string {
	if meaning := StoreRefusal(text); meaning != "" {
		return meaning
	}
	return "the store did not take it; check the store, and the engine's log with `kubectl mountpoint logs`"
}
