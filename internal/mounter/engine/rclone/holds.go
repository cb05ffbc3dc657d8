package rclone

import (
	"context"
	"time"
)

const (
	// listingHold is the length of the hold on a directory that is being listed.
	listingHold = 2 * time.Second
	holdPoll    = 200 * time.Millisecond
)

// hold keeps some uploads from starting. It lapses unless it is extended.
type hold struct {
	control *control
	// An upload that is due within half the length is put off to the whole.
	length time.Duration
	covers func(queuedUpload) bool
	// due has the time at which each held upload would have started.
	due map[int64]time.Time
}

func newHold(control *control, length time.Duration, covers func(queuedUpload) bool) *hold {
	return &hold{control: control, length: length, covers: covers, due: map[int64]time.Time{}}
}

// extend returns the files whose uploads had started already.
func (h *hold) extend(ctx context.Context) (running []string, err error) {
	if _, err := h.postpone(ctx); err != nil {
		return nil, err
	}
	// An upload can start between the reading of the queue and its postponement.
	return h.postpone(ctx)
}

func (h *hold) postpone(ctx context.Context) (running []string, err error) {
	queue, err := h.control.queue(ctx)
	for _, upload := range queue {
		switch {
		case !h.covers(upload):
		case upload.Uploading:
			running = append(running, upload.Name)
		case upload.dueIn() < h.length/2:
			if _, held := h.due[upload.ID]; !held {
				h.due[upload.ID] = time.Now().Add(upload.dueIn())
			}
			// This fails if the upload has left the queue.
			_ = h.control.retryIn(ctx, upload.ID, h.length)
		}
	}
	return running, err
}

// during keeps extending the hold while work runs. Quick work needs no extension.
func (h *hold) during(ctx context.Context, work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for {
		select {
		case <-done:
			return
		case <-time.After(holdPoll):
			_, _ = h.postpone(ctx) // If rclone does not answer, it does not upload either.
		}
	}
}

func (h *hold) release(ctx context.Context) {
	for id, due := range h.due {
		_ = h.control.retryIn(ctx, id, time.Until(due))
	}
}
