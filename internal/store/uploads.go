package store

import (
	"context"
	"net/http"
	"strings"
)

// listUploadsUnder finds the first unfinished uploads under a directory, or in the whole bucket. It has no cursor.
//
// MinIO takes this listing's prefix for a whole key, and without a prefix it lists the uploads of all its buckets.
// So if the prefix yields nothing, the listing without one supplies keys, and each is then asked for by itself.
func (b *Bucket) listUploadsUnder(ctx context.Context, prefix string, from cursor, limit int32) (page, error) {
	if b.onAmazon() {
		return b.listUploads(ctx, prefix, from, limit)
	}
	if prefix != "" {
		if found, err := b.first(ctx, b.listUploads, prefix, limit, everything); err != nil || len(found) > 0 {
			return page{entries: found}, err
		}
	}
	var found page
	var failed error
	err := b.walk(ctx, b.listUploads, "", limit, func(candidates []entry) bool {
		found.entries, failed = b.confirmUploads(ctx, prefix, candidates)
		return failed == nil && len(found.entries) == 0
	})
	switch {
	case prefix != "" && statusOf(err) == http.StatusForbidden:
		// These keys are limited to the prefix, for which the store has answered.
		return page{}, nil
	case err != nil:
		return page{}, err
	}
	return found, failed
}

// confirmUploads returns this bucket's uploads to the candidates' keys, as far as those are under the prefix.
func (b *Bucket) confirmUploads(ctx context.Context, prefix string, candidates []entry) (confirmed []entry, _ error) {
	asked := map[string]bool{}
	for _, candidate := range candidates {
		if asked[candidate.key] || !strings.HasPrefix(candidate.key, prefix) {
			continue
		}
		asked[candidate.key] = true
		found, err := b.first(ctx, b.listUploads, candidate.key, pageSize, func(key string) bool { return key == candidate.key })
		if err != nil {
			return nil, err
		}
		confirmed = append(confirmed, found...)
	}
	return confirmed, nil
}
