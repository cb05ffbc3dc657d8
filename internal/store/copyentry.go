package store

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	// changesTolerated is how often in a row an object may change under its copy before that is reported.
	changesTolerated = 3
	// worthALook is the size from which asking for an earlier copy costs little beside making another.
	worthALook = 1 << 20
)

// copyEntry copies one whole version of a listed object, unless the object has gone.
func (r *treeRun) copyEntry(ctx context.Context, e entry) error {
	source, target := &Object{Key: e.key, Size: e.size, ETag: e.etag}, r.Target+strings.TrimPrefix(e.key, r.Source)
	if err := r.checkTarget(ctx, target); err != nil {
		return err
	}
	there, err := r.copiedBefore(ctx, *source, target)
	for changes := 0; err == nil && there == nil; changes++ {
		if err = r.copyVersion(ctx, *source, target); err == nil {
			r.moved.CompareAndSwap(false, e.counts()) // Each run writes a page's directories again.
			there = source
		} else if errors.Is(err, ErrChanged) {
			if changes == changesTolerated {
				return errors.New("it keeps changing; it is tried again, and succeeds once the object is left alone for as long as its copy takes")
			}
			if source, err = r.lookAgain(ctx, e.key); source == nil {
				return err
			}
		}
	}
	if err != nil {
		return err
	}
	r.bytes.Add(there.Size)
	if e.counts() {
		r.objects.Add(1)
	}
	return nil
}

// copiedBefore returns the copy that an earlier run has made, or nil. Small objects are copied in
// order, so the first that is missing ends the search for those.
func (r *treeRun) copiedBefore(ctx context.Context, source Object, target string) (*Object, error) {
	large := r.inParts(source) || r.resumed && source.Size >= worthALook
	if !large && (!r.looking.Load() || strings.HasSuffix(target, "/")) {
		return nil, nil
	}
	there, err := r.To.Stat(ctx, target)
	if there == nil && !large {
		r.looking.Store(false)
	}
	return there, err
}

// lookAgain returns an object as it is now, or nil if the store's listing agrees that it has gone.
func (r *treeRun) lookAgain(ctx context.Context, key string) (*Object, error) {
	if now, err := r.From.Stat(ctx, key); now != nil || err != nil {
		return now, err
	}
	page, err := r.From.listObjects(ctx, key, cursor{}, pageSize)
	if i := slices.IndexFunc(page.entries, func(e entry) bool { return e.key == key }); err == nil && i >= 0 {
		return nil, errors.New("the store lists it, but does not find it; it is tried again; if this lasts, rename or delete the object")
	}
	return nil, err
}

func (r *treeRun) copyVersion(ctx context.Context, source Object, target string) error {
	if r.ProveRead {
		if err := r.proveRead(ctx, source); err != nil {
			return err
		}
	}
	if r.inParts(source) {
		return r.copyLarge(ctx, source, target)
	}
	if r.requests.Acquire(r.gate, 1) != nil {
		return context.Cause(r.gate)
	}
	defer r.requests.Release(1)
	// Any version will do, so an object that is rewritten without pause is no obstacle. But the right to read
	// one version says nothing of the next, which may have other tags or another KMS key.
	var ifMatch *string
	if r.ProveRead {
		ifMatch = optional(source.ETag)
	}
	_, err := r.copyWhole(ctx, source, target, ifMatch)
	return err
}

// proveRead reads a byte, which unlike a HEAD also takes the right to decrypt.
func (r *treeRun) proveRead(ctx context.Context, source Object) error {
	input := &awss3.GetObjectInput{Bucket: &r.From.cfg.Bucket, Key: &source.Key}
	if source.Size > 0 {
		input.Range = new("bytes=0-0")
	}
	out, err := r.From.api.GetObject(ctx, input)
	if err == nil {
		return out.Body.Close()
	}
	if err = r.From.explain(err); gone(codeOf(err)) || statusOf(err) == http.StatusRequestedRangeNotSatisfiable {
		return ErrChanged
	}
	return err
}

// copyLarge goes on with an earlier run's upload if that is of the same version.
func (r *treeRun) copyLarge(ctx context.Context, source Object, target string) error {
	source, err := r.current(ctx, source)
	if err != nil {
		return err
	}
	var sent atomic.Int64
	defer func() { r.bytes.Add(-sent.Load()) }()
	u := &upload{Copier: r.Copier, source: source, target: target, requests: r.requests, gate: r.gate, copied: func(bytes int64, now bool) {
		sent.Add(bytes)
		r.bytes.Add(bytes)
		if now {
			r.moved.Store(true)
		}
	}}
	var earlier string
	r.change(func(p *Position) { earlier = p.Uploads[target] })
	if earlier == source.stamp() {
		err = u.resume(ctx)
	} else if err = r.To.abortUploadsOf(ctx, target); err == nil {
		err = r.save(func(p *Position) {
			if p.Uploads == nil {
				p.Uploads = map[string]string{}
			}
			p.Uploads[target] = source.stamp()
		})
	}
	if err == nil && u.id == "" {
		err = u.begin(ctx)
	}
	if err == nil {
		err = u.finish(ctx)
	}
	if err != nil && !errors.Is(err, ErrChanged) && codeOf(err) != "InvalidPart" {
		sent.Store(0) // These parts stay.
		return err
	}
	// Even a success can leave an upload, from a request to begin one that was sent twice.
	if err := r.To.abortUploadsOf(ctx, target); err != nil {
		return err
	}
	r.change(func(p *Position) { delete(p.Uploads, target) })
	return err
}

// AbortUploads ends the unfinished uploads of a Position.
func (b *Bucket) AbortUploads(ctx context.Context, uploads map[string]string) error {
	for key := range uploads {
		if err := b.abortUploadsOf(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bucket) abortUploadsOf(ctx context.Context, key string) error {
	return b.drain(ctx, b.listUploads, b.abortUploads, key, func(listed string) bool { return listed == key }, Progress{})
}
