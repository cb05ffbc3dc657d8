package engine

import (
	"context"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const (
	// rclone backs off for up to five minutes, and whoever asks about uploads waits for less.
	maxRetrySeconds = 5
	// countedTries is how many tries of one file count as progress from their first byte.
	countedTries = 3
	// lingerAfter is well above the write-back delay.
	lingerAfter = 3 * time.Second
)

func (r *rclone) uploads(ctx context.Context) (protocol.Uploads, error) {
	// A file is dirty from before it is queued until it is stored.
	pending := dirtyFiles(r.config)
	queue, err := r.control.queue(ctx)
	if err != nil {
		return protocol.Uploads{}, err
	}
	for _, upload := range queue {
		pending[upload.Name] = true
		if !upload.Uploading && upload.Expiry > maxRetrySeconds {
			// This fails if the upload has just started.
			_ = r.control.retryIn(ctx, upload, maxRetrySeconds)
		}
	}
	stats, err := r.control.stats(ctx)
	if err != nil {
		return protocol.Uploads{}, err
	}
	uploads := describePending(pending)
	uploads.Progress = r.meter.observe(stats, pending)
	uploads.Lingering = r.meter.lingering(queue, time.Now())
	return uploads, nil
}

// Leftovers describes the files that an engine which is not running has left for the next to upload.
// It needs only the config's directories. Without its Volume, names start with the bucket.
func Leftovers(config Config) protocol.Uploads { return describePending(dirtyFiles(config)) }

func describePending(files map[string]bool) protocol.Uploads {
	return protocol.Uploads{Pending: len(files), Names: firstNames(slices.Collect(maps.Keys(files)))}
}

// dirtyFiles reads the records that rclone keeps beside its cache.
func dirtyFiles(config Config) map[string]bool {
	files := map[string]bool{}
	for _, cache := range []string{config.WriteCacheDir, config.CacheDir} {
		root := filepath.Join(cache, "vfsMeta", remoteName)
		if v := config.Volume; v != nil {
			root = filepath.Join(root, v.Bucket, v.Prefix)
		}
		addDirtyFiles(files, root)
	}
	return files
}

func addDirtyFiles(files map[string]bool, root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil
		}
		content, err := os.ReadFile(path)
		// A record that does not parse is being written.
		record := struct{ Dirty bool }{Dirty: err == nil}
		_ = json.Unmarshal(content, &record)
		if record.Dirty {
			name, _ := filepath.Rel(root, path)
			files[name] = true
		}
		return nil
	})
}

// transferMeter turns rclone's statistics into a count that endless retries do not move.
type transferMeter struct {
	mu       sync.Mutex
	progress uint64
	files    map[string]transferMark
}

type transferMark struct {
	sent, furthest int64
	tries          int
	// queued is when the file was first seen closed.
	queued time.Time
}

// lingering counts the pending files that were in the queue long ago. It follows observe.
func (m *transferMeter) lingering(queue []queuedUpload, now time.Time) (count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, upload := range queue {
		if mark, ok := m.files[upload.Name]; ok && mark.queued.IsZero() {
			mark.queued = now
			m.files[upload.Name] = mark
		}
	}
	for _, mark := range m.files {
		if !mark.queued.IsZero() && now.Sub(mark.queued) > lingerAfter {
			count++
		}
	}
	return count
}

func (m *transferMeter) observe(stats transferStats, pending map[string]bool) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	marks := make(map[string]transferMark, len(pending))
	for name := range pending {
		marks[name] = m.files[name]
	}
	for name := range m.files {
		if !pending[name] {
			m.progress++
		}
	}
	for _, transfer := range stats.Transferring {
		mark, ok := marks[transfer.Name]
		if !ok {
			continue
		}
		if transfer.Bytes < mark.sent {
			if mark.tries++; mark.tries < countedTries {
				mark.furthest = 0
			}
		}
		if mark.sent = transfer.Bytes; mark.sent > mark.furthest {
			mark.furthest = mark.sent
			m.progress++
		}
		marks[transfer.Name] = mark
	}
	m.files = marks
	return m.progress
}
