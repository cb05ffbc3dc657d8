package store

import (
	"context"
	"encoding/xml"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

const pageSize = 1000

// entry is an object, a version, a delete marker or an unfinished upload.
type entry struct {
	key string
	// id is the version's or the upload's. An object has none.
	id   string
	size int64
	etag string
}

// counts is false for the empty object that marks a directory.
func (e entry) counts() bool { return e.size > 0 || !strings.HasSuffix(e.key, "/") }

// cursor is where a listing goes on.
type cursor struct{ key, id string }

type page struct {
	entries []entry
	// next is nil on the last page.
	next *cursor
}

// lister returns one page of one kind of entry. Every key in it starts with the prefix.
type lister func(ctx context.Context, prefix string, from cursor, limit int32) (page, error)

// walk passes each page's entries to visit until it returns false.
//
// The SDK's paginators will not do. They take a truncated page without a cursor for the last, so that a
// full prefix would pass for empty, or they ask for it for ever. And they send key markers back undecoded.
func (b *Bucket) walk(ctx context.Context, list lister, prefix string, limit int32, visit func([]entry) bool) error {
	for from := (cursor{}); ; {
		page, err := list(ctx, prefix, from, limit)
		if err != nil {
			return err
		}
		if !visit(page.entries) || page.next == nil {
			return nil
		}
		if *page.next == from {
			return b.endless(prefix)
		}
		from = *page.next
	}
}

func (b *Bucket) endless(prefix string) error {
	return fmt.Errorf("the store's listing of %q in bucket %q never ends; look at the store", prefix, b.cfg.Bucket)
}

// first returns the wanted entries of the first page that has any. Stores send empty pages in mid-listing.
func (b *Bucket) first(ctx context.Context, list lister, prefix string, limit int32, wanted func(key string) bool) (found []entry, err error) {
	err = b.walk(ctx, list, prefix, limit, func(entries []entry) bool {
		found = slices.DeleteFunc(entries, func(e entry) bool { return !wanted(e.key) })
		return len(found) == 0
	})
	return found, err
}

func everything(string) bool { return true }

// Any returns the key of some object, version, delete marker or unfinished upload under a prefix,
// or "" if there is none.
func (b *Bucket) Any(ctx context.Context, prefix string) (string, error) {
	return b.find(ctx, prefix, everything)
}

// AnyBesides is Any for the whole bucket, leaving out the proof of a volume that owns it.
func (b *Bucket) AnyBesides(ctx context.Context, proof Proof) (string, error) {
	return b.find(ctx, "", func(key string) bool { return key != proof.Key() && key != ProofDirectory })
}

func (b *Bucket) find(ctx context.Context, prefix string, wanted func(string) bool) (string, error) {
	for _, list := range []lister{b.listObjects, b.listVersions, b.listUploadsUnder} {
		found, err := b.first(ctx, list, prefix, pageSize, wanted)
		if err != nil {
			return "", err
		}
		if len(found) > 0 {
			return found[0].key, nil
		}
	}
	return "", nil
}

// Usage is what a prefix holds, without old versions, proofs and the empty objects that mark directories.
type Usage struct{ Bytes, Objects int64 }

// Count adds up the objects under a prefix. It calls pace after each request, and stops if that fails.
func (b *Bucket) Count(ctx context.Context, prefix string, pace func(context.Context) error) (Usage, error) {
	var usage Usage
	var stopped error
	err := b.walk(ctx, b.listObjects, prefix, pageSize, func(entries []entry) bool {
		for _, e := range entries {
			if prefix == "" && strings.HasPrefix(e.key, ProofDirectory) {
				continue
			}
			usage.Bytes += e.size
			if e.counts() {
				usage.Objects++
			}
		}
		stopped = pace(ctx)
		return stopped == nil
	})
	if err != nil {
		return Usage{}, err
	}
	return usage, stopped
}

func (b *Bucket) listObjects(ctx context.Context, prefix string, from cursor, limit int32) (page, error) {
	out, err := b.api.ListObjectsV2(ctx, &awss3.ListObjectsV2Input{
		Bucket: &b.cfg.Bucket, Prefix: &prefix, MaxKeys: &limit, EncodingType: types.EncodingTypeUrl,
		ContinuationToken: optional(from.id),
	})
	if err != nil {
		return page{}, b.explain(err)
	}
	var p page
	for _, object := range out.Contents {
		p.entries = append(p.entries, entry{key: decode(object.Key, out.EncodingType), size: aws.ToInt64(object.Size), etag: aws.ToString(object.ETag)})
	}
	if aws.ToBool(out.IsTruncated) {
		p.next = &cursor{id: aws.ToString(out.NextContinuationToken)}
	}
	return p, b.checkInside(p, prefix)
}

// listVersions finds nothing on a store without versioning.
func (b *Bucket) listVersions(ctx context.Context, prefix string, from cursor, limit int32) (page, error) {
	out, err := b.api.ListObjectVersions(ctx, &awss3.ListObjectVersionsInput{
		Bucket: &b.cfg.Bucket, Prefix: &prefix, MaxKeys: &limit, EncodingType: types.EncodingTypeUrl,
		KeyMarker: optional(from.key), VersionIdMarker: optional(from.id),
	})
	if err != nil {
		return page{}, unlessUnsupported(b.explain(err))
	}
	var p page
	for _, marker := range out.DeleteMarkers {
		p.entries = append(p.entries, entry{key: decode(marker.Key, out.EncodingType), id: aws.ToString(marker.VersionId)})
	}
	for _, version := range out.Versions {
		p.entries = append(p.entries, entry{key: decode(version.Key, out.EncodingType), id: aws.ToString(version.VersionId)})
	}
	if aws.ToBool(out.IsTruncated) {
		p.next = &cursor{decode(out.NextKeyMarker, out.EncodingType), aws.ToString(out.NextVersionIdMarker)}
	}
	return p, b.checkInside(p, prefix)
}

func (b *Bucket) listUploads(ctx context.Context, prefix string, from cursor, limit int32) (page, error) {
	input := &awss3.ListMultipartUploadsInput{
		Bucket: &b.cfg.Bucket, Prefix: &prefix, MaxUploads: &limit, KeyMarker: optional(from.key), UploadIdMarker: optional(from.id),
	}
	out, err := b.api.ListMultipartUploads(ctx, input)
	// Some stores say that they have encoded this listing when they have not, so that is the last resort.
	if is[*xml.SyntaxError](err) {
		input.EncodingType = types.EncodingTypeUrl
		out, err = b.api.ListMultipartUploads(ctx, input)
	}
	if err != nil {
		return page{}, unlessUnsupported(b.explain(err))
	}
	var p page
	for _, upload := range out.Uploads {
		// Stores are lax about the prefix of this listing.
		if key := decode(upload.Key, out.EncodingType); strings.HasPrefix(key, prefix) {
			p.entries = append(p.entries, entry{key: key, id: aws.ToString(upload.UploadId)})
		}
	}
	if aws.ToBool(out.IsTruncated) {
		p.next = &cursor{decode(out.NextKeyMarker, out.EncodingType), aws.ToString(out.NextUploadIdMarker)}
	}
	return p, nil
}

func (b *Bucket) checkInside(p page, prefix string) error {
	if slices.ContainsFunc(p.entries, func(e entry) bool { return !strings.HasPrefix(e.key, prefix) }) {
		return fmt.Errorf("asked for %q in bucket %q, the store listed other keys, so its listings cannot be trusted; look at the store and any proxy before it",
			prefix, b.cfg.Bucket)
	}
	return nil
}

func unlessUnsupported(err error) error {
	if unsupported(err) {
		return nil
	}
	return err
}

// decode undoes the encoding that lets a listing hold keys which XML cannot. Not every store applies it.
func decode(key *string, encoding types.EncodingType) string {
	if encoding == types.EncodingTypeUrl {
		if decoded, err := url.QueryUnescape(aws.ToString(key)); err == nil {
			return decoded
		}
	}
	return aws.ToString(key)
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
