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
	"time"
)

const (
	// resumePatience is how long a new rclone is kept from the workloads while it takes over what an earlier one left.
	resumePatience = 2 * time.Second
	resumePoll     = 10 * time.Millisecond
)

// serveAfterResuming marks the engine as ready once it has taken over the files that it found on
// disk, or has had a moment to.
//
// rclone does not tell its own directory when it has stored such a file. An append would then start
// from the older content, or from none, and a delete would leave the object. It does tell of a file
// that it has opened since, so each is read once. If that is too late, the directory is listed again.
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
	}
	opened := r.openEach(ctx, queue)
	if queue, err = r.control.queue(ctx); err == nil {
		for _, upload := range queue {
			if opened[upload.ID] && !upload.Uploading {
				delete(waiting, upload.ID)
			}
			if _, ours := waiting[upload.ID]; ours || opened[upload.ID] {
				_ = r.control.retryIn(ctx, upload.ID, 0) // This fails if the upload has left the queue.
			}
		}
	}
	for r.relist(ctx, left); len(waiting)+len(left) > 0 && ctx.Err() == nil; r.relist(ctx, left) {
		began := time.Now()
		if queue, err := r.control.queue(ctx); err == nil {
			maps.Copy(left, takeSent(waiting, queue))
		}
		if len(left) == 0 {
			time.Sleep(max(resumePoll, min(4*time.Since(began), time.Second)))
		}
	}
}

// openEach reads a byte of each file that waits for its upload, and returns the uploads for which that worked.
func (r *rclone) openEach(ctx context.Context, queue []queuedUpload) map[int64]bool {
	socket := filepath.Join(r.RunDir, "files")
	// rclone answers only a while after the server is up.
	starting, answered := context.WithCancel(ctx)
	go func() {
		defer answered()
		_ = r.control.serveFiles(ctx, socket) // Without the server, no file is opened.
	}()
	defer context.AfterFunc(starting, func() { _ = r.control.stopServingFiles(ctx) })
	for _, err := os.Stat(socket); err != nil && starting.Err() == nil; _, err = os.Stat(socket) {
		time.Sleep(time.Millisecond)
	}
	client, opened := socketClient(socket), map[int64]bool{}
	defer client.CloseIdleConnections()
	for _, upload := range queue {
		opened[upload.ID] = !upload.Uploading && readByte(ctx, client, upload.Name)
		r.listings.walked(path.Dir(upload.Name))
	}
	return opened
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
