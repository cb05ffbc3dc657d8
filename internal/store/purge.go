package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Progress lets the caller of Purge watch and stop it.
type Progress struct {
	// Before is called before each page is deleted. Its error ends the purge.
	Before func() error
	// Deleted is told how many entries have gone.
	Deleted func(count int)
}

// Purge deletes every unfinished upload, version, delete marker and object under a prefix,
// one page at a time. It keeps no state, so calling it again resumes it.
func (b *Bucket) Purge(ctx context.Context, prefix string, progress Progress) error {
	if !strings.HasSuffix(prefix, "/") || strings.HasPrefix(prefix, "/") || hasDotSegment(prefix) {
		return fmt.Errorf("refusing to delete under %q, which is not a directory inside the bucket", prefix)
	}
	// Uploads go first, so that none can become an object behind the other passes.
	if err := b.drain(ctx, b.listUploadsUnder, b.abortUploads, prefix, everything, progress); err != nil {
		return err
	}
	return b.drainObjects(ctx, prefix, everything, progress)
}

func (b *Bucket) drainObjects(ctx context.Context, prefix string, wanted func(string) bool, progress Progress) error {
	err := b.drain(ctx, b.listVersions, b.deleteEntries, prefix, wanted, progress)
	_, stuck := errors.AsType[stuckError](err)
	if err != nil && !stuck {
		return err
	}
	// This finds nothing unless the store has no listing of versions, or one that garbles odd keys.
	if err := b.drain(ctx, b.listObjects, b.deleteEntries, prefix, wanted, progress); err != nil || !stuck {
		return err
	}
	return b.drain(ctx, b.listVersions, b.deleteEntries, prefix, wanted, progress)
}

// stuckError means that deleting a page has changed nothing.
type stuckError struct{ error }

// drain lists from the start each time: stores differ on a cursor whose entry has been deleted.
func (b *Bucket) drain(ctx context.Context, list lister, remove func(context.Context, []entry) error,
	prefix string, wanted func(string) bool, progress Progress,
) error {
	var previous []entry
	for {
		entries, err := b.first(ctx, list, prefix, pageSize, wanted)
		if err != nil || len(entries) == 0 {
			return err
		}
		// Oldest first: an interrupted purge never brings an old version back to life.
		slices.Reverse(entries)
		if slices.Equal(entries, previous) {
			return stuckError{fmt.Errorf("the store still lists %q in bucket %q after deleting it; it is tried again; if this lasts, delete it by hand",
				entries[0].key, b.cfg.Bucket)}
		}
		if progress.Before != nil {
			if err := progress.Before(); err != nil {
				return err
			}
		}
		for batch := range slices.Chunk(entries, pageSize) {
			if err := remove(ctx, batch); err != nil {
				return err
			}
			if progress.Deleted != nil {
				progress.Deleted(len(batch))
			}
		}
		previous = entries
	}
}

func hasDotSegment(key string) bool {
	return strings.Contains("/"+key+"/", "/../")
}
