package rclone

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

const (
	// A new rclone is kept from the workloads while it takes over what an earlier one left: for at most
	// heldPatience if it has started none of those uploads, and for at most racePatience if it has.
	heldPatience = 2 * time.Second
	racePatience = 40 * time.Second
	// longestHold is how long uploads are held for a directory that cannot be listed.
	longestHold = 5 * time.Minute
	resumePoll  = 10 * time.Millisecond
)

// serveAfterResuming marks the engine as ready once it is safe to change the files that it found on disk.
//
// rclone does not tell its own directory when it has stored such a file. An append would then start
// from the older content, or from none, and a delete would leave the object. It does tell of a file
// that it has opened since, so each upload is held until its file has been read once. If that is too
// late, the directory is listed again after the upload.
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
	waiting := map[int64]string{}
	for _, upload := range queue {
		waiting[upload.ID] = upload.Name
		delete(left, upload.Name)
	}
	unopened, holdEnds := maps.Clone(waiting), time.Now().Add(longestHold)
	h := newHold(r.control, maxRetryWait, func(upload queuedUpload) bool {
		return unopened[upload.ID] != "" && time.Now().Before(holdEnds)
	})
	patience := racePatience
	if _, err := h.extend(ctx); err == nil && len(left) == 0 && r.allWait(ctx, waiting) {
		patience = heldPatience
	}
	defer time.AfterFunc(patience, r.MarkReady).Stop()

	var files *http.Client
	var stop func()
	h.during(ctx, func() { files, stop = r.serveFiles(ctx) })
	defer stop()
	for len(waiting)+len(left) > 0 && ctx.Err() == nil {
		began := time.Now()
		var tried map[int64]bool
		if _, err := h.extend(ctx); err == nil && len(unopened) > 0 {
			h.during(ctx, func() { tried = r.openEach(ctx, files, h.covers) })
		}
		for id, opened := range tried {
			if delete(unopened, id); opened {
				delete(waiting, id)
			}
			_ = r.control.retryIn(ctx, id, 0) // This fails if the upload has left the queue.
		}
		if queue, err := r.control.queue(ctx); err == nil {
			maps.Copy(left, takeSent(waiting, queue))
		}
		h.during(ctx, func() { r.relist(ctx, left) })
		if len(waiting)+len(left) > 0 {
			time.Sleep(max(resumePoll, min(4*time.Since(began), time.Second)))
		}
	}
}

// allWait reports whether none of the uploads is running or over.
func (r *rclone) allWait(ctx context.Context, uploads map[int64]string) bool {
	queue, _ := r.control.queue(ctx)
	return len(queue) == len(uploads) && !slices.ContainsFunc(queue, func(upload queuedUpload) bool { return upload.Uploading })
}

// openEach reads a byte of each held file whose directory can be listed. For each that it has tried, it
// returns whether that worked before the upload began.
func (r *rclone) openEach(ctx context.Context, files *http.Client, held func(queuedUpload) bool) map[int64]bool {
	tried, listed := map[int64]bool{}, map[string]bool{}
	queue, _ := r.control.queue(ctx)
	for _, upload := range queue {
		if !held(upload) || upload.Uploading {
			continue
		}
		dir := path.Dir(upload.Name)
		if _, asked := listed[dir]; !asked {
			listed[dir] = r.control.listIfStale(ctx, dir) == nil
			r.listings.walked(dir)
		}
		if listed[dir] {
			tried[upload.ID] = readByte(ctx, files, upload.Name)
		}
	}
	queue, _ = r.control.queue(ctx)
	waits := map[int64]bool{}
	for _, upload := range queue {
		waits[upload.ID] = !upload.Uploading
	}
	for id, opened := range tried {
		tried[id] = opened && waits[id]
	}
	return tried
}

// serveFiles has rclone serve its files on a socket, and returns a client for that.
func (r *rclone) serveFiles(ctx context.Context) (client *http.Client, stop func()) {
	socket := filepath.Join(r.RunDir, "files")
	// rclone answers only a while after the server is up.
	starting, answered := context.WithCancel(ctx)
	go func() {
		defer answered()
		_ = r.control.serveFiles(ctx, socket) // Without the server, no file is opened.
	}()
	for _, err := os.Stat(socket); err != nil && starting.Err() == nil; _, err = os.Stat(socket) {
		time.Sleep(time.Millisecond)
	}
	client = socketClient(socket)
	return client, func() {
		client.CloseIdleConnections()
		context.AfterFunc(starting, func() { _ = r.control.stopServingFiles(ctx) })
	}
}

func readByte(ctx context.Context, client *http.Client, file string) bool {
	address := url.URL{Scheme: "http", Host: "rclone", Path: "/" + file}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return false
	}
	request.Header.Set("Range", "bytes=0-0")
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	read, _ := io.Copy(io.Discard, response.Body)
	return response.StatusCode == http.StatusPartialContent && read == 1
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

// relist reads the files' directories from the store, and removes those files for which it could. It
// is not enough to mark the directories stale, as the kernel opens a file that it knows without a look-up.
func (r *rclone) relist(ctx context.Context, files map[string]bool) {
	done := map[string]bool{}
	for name := range files {
		dir := path.Dir(name)
		if _, tried := done[dir]; !tried {
			done[dir] = r.listings.renew(ctx, dir)
		}
		if done[dir] {
			delete(files, name)
		}
	}
}
