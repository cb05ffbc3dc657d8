package rclone

import (
	"context"
	"path"
	"time"
)

const (
	// resumePatience is how long a new rclone is kept from the workloads while it sends what an earlier one left.
	resumePatience = 2 * time.Second
	resumePoll     = 10 * time.Millisecond
)

// serveAfterResuming marks the engine as ready once it has sent the files that it found on disk,
// or has had a moment to.
//
// rclone does not tell its own directory when it has stored such a file. Until that is listed
// again, an append starts from the older content, or from none, and a delete leaves the object.
func (r *rclone) serveAfterResuming(left map[string]bool) {
	defer r.MarkReady()
	if len(left) == 0 {
		return
	}
	ctx := r.Lifetime()
	// No workload has the mount yet, so the queue holds only those files. Its ids outlast a rename.
	queue, err := r.control.queue(ctx)
	if err != nil {
		r.KillFor("did not say which files it is sending: " + err.Error())
		return
	}
	defer time.AfterFunc(resumePatience, r.MarkReady).Stop()
	waiting := map[int64]string{}
	for _, upload := range queue {
		waiting[upload.ID] = upload.Name
		delete(left, upload.Name)
		// This fails if the upload has started.
		_ = r.control.retryIn(ctx, upload, 0)
	}
	r.relist(ctx, left)
	for len(waiting) > 0 && ctx.Err() == nil {
		began := time.Now()
		queue, err := r.control.queue(ctx)
		cost := time.Since(began)
		if err == nil {
			r.relist(ctx, takeSent(waiting, queue))
		}
		if len(waiting) > 0 {
			time.Sleep(max(resumePoll, min(4*cost, time.Second)))
		}
	}
}

// takeSent removes from waiting the uploads that have left the queue, and returns their files.
func takeSent(waiting map[int64]string, queue []queuedUpload) map[string]bool {
	queued, sent := map[int64]string{}, map[string]bool{}
	for _, upload := range queue {
		queued[upload.ID] = upload.Name
	}
	for id, name := range waiting {
		if current, ok := queued[id]; ok {
			waiting[id] = current
		} else {
			sent[name] = true
			delete(waiting, id)
		}
	}
	return sent
}

// relist reads the files' directories from the store. It is not enough to mark them stale, as the
// kernel opens a file that it knows without a look-up.
func (r *rclone) relist(ctx context.Context, files map[string]bool) {
	done := map[string]bool{}
	for name := range files {
		if dir := path.Dir(name); !done[dir] {
			done[dir] = true
			// A listing that cannot be read is left stale, so the next look-up reads it.
			_ = r.control.refresh(ctx, dir)
		}
	}
}
