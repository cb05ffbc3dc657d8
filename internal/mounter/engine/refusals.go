package engine

import "strings"

// OrS3FS ends the advice for a call that an engine refuses, and that s3fs carries out.
const OrS3FS = ", or use the attribute engine: s3fs"

// SymlinkRefused is for each engine that has no symbolic links.
const SymlinkRefused = "a symbolic link was refused: this engine stores none; copy the file" + OrS3FS

// StoreRefusal names the store's answer in an engine's error without quoting the error, which names the file.
func StoreRefusal(text string) string {
	for _, refusal := range []struct{ sign, meaning string }{
		{"InvalidAccessKeyId", "the store does not know the access key; correct the Secret"},
		{"access key ID you provided", "the store does not know the access key; correct the Secret"},
		{"SignatureDoesNotMatch", "the store rejects the secret key; correct the Secret"},
		{"ExpiredToken", "the session token has expired; renew the Secret"},
		{"Forbidden", deniedMeaning},
		{"AccessDenied", deniedMeaning},
		{"NoSuchBucket", "the bucket no longer exists; create it again"},
		{"bucket does not exist", "the bucket no longer exists; create it again"},
		{"QuotaExceeded", "the bucket's quota is used up; delete objects or raise the quota"},
		{"SlowDown", "the store is throttling requests; write less at once"},
		{"hrottled", "the store is throttling requests; write less at once"},
	} {
		if strings.Contains(text, refusal.sign) {
			return refusal.meaning
		}
	}
	return ""
}

const deniedMeaning = "the store denies access; let the volume's identity put and delete objects under its prefix"

// UploadFailure says why an upload failed with the error text, and what to do.
func UploadFailure(text string) string {
	if meaning := StoreRefusal(text); meaning != "" {
		return meaning
	}
	return "the store did not take it; check the store, and the engine's log with `kubectl mountpoint logs`"
}
