package rclone

import (
	"context"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const (
	// rclone backs off for up to five minutes, and whoever asks about uploads waits for less.
	maxRetryWait = 5 * time.Second
	// countedTries is how many tries of one file count as progress from their first byte.
	countedTries = 3
)

func (r *rclone) Uploads(ctx context.Context) (protocol.Uploads, error) {
	// A file is dirty from before it is queued until it is stored.
	pending, err := dirtyFiles(r.Config)
	if err != nil {
		return protocol.Uploads{}, err
	}
	queue, err := r.control.queue(ctx)
	if err != nil {
		return protocol.Uploads{}, err
	}
	for _, upload := range queue {
		pending[upload.Name] = true
		if !upload.Uploading && upload.dueIn() > maxRetryWait {
			// This fails if the upload has left the queue.
			_ = r.control.retryIn(ctx, upload.ID, maxRetryWait)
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
		if !mark.queued.IsZero() && now.Sub(mark.queued) > protocol.LingerAfter {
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
