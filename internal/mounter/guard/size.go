package guard

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/sizelimit"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// Size makes a guard refuse new files while the volume is full.
//
// Mountpoint begins an upload when a file is opened, and its first write waits for that. So a refusal
// there reaches the program, and loses nothing. No part is ever refused, as its file may be closed already.
type Size struct {
	Volume *volume.Volume
	Limit  *sizelimit.Limit

	mu sync.Mutex
	// sent has the bytes of each unfinished upload.
	sent map[string]int64
	// unsettled has the refused keys that may yet get an empty object.
	unsettled map[string]refusal
}

type refusal struct {
	at      time.Time
	settled chan struct{}
}

// settleTimeout is for a refused file that is still open, and so has no outcome yet.
const settleTimeout = 2 * time.Second

const refusedAsFull = "the volume is full, so the store guard does not begin "

var refusedKey = regexp.MustCompile(refusedAsFull + `\[([^\]]*)\]`)

// RefusedAsFull reports whether an engine's error quotes the refusal of a new file, and gives that
// file's key. The key is empty unless it is inside the prefix.
func RefusedAsFull(text, prefix string) (key string, refused bool) {
	match := refusedKey.FindStringSubmatch(text)
	if match == nil {
		return "", false
	}
	if key, _ = url.QueryUnescape(match[1]); checkKey(prefix, key) != nil {
		return "", true
	}
	return key, true
}

// storeCarriesOut is true where the guard is in the path only for a proxy or, on Amazon S3, for the size.
func (g *Guard) storeCarriesOut(operation Operation) bool {
	return g.config.PassesAll || operation == Rename && g.config.Size != nil && g.config.Size.Volume.OnAWS()
}

// admit reports whether a request may go on, and otherwise gives the connection's last answer.
func (c *engineConn) admit(ctx context.Context, r *http.Request) bool {
	size := c.config.Size
	if size == nil {
		return true
	}
	c.completed()
	query, key := r.URL.Query(), c.keyIn(size.Volume.Bucket, r)
	size.awaitSettled(ctx, key)
	switch id := query.Get("uploadId"); {
	case r.Method == http.MethodPost && query.Has("uploads") && !size.Limit.Admit(ctx):
		_, _ = io.Copy(io.Discard, r.Body)
		size.noteRefusal(key)
		c.refuse(http.StatusForbidden, "QuotaExceeded", refusedAsFull+"["+url.QueryEscape(key)+"]")
		return false
	case id == "" && r.Method == http.MethodDelete, dangerous(r) == Rename:
		// A rename can replace a file, and a count during its copy finds the file twice.
		size.Limit.Deleted()
	case id == "":
	case r.Method == http.MethodPut:
		size.add(id, max(r.ContentLength, 0))
	case r.Method == http.MethodPost:
		c.completing.Store(size.take(id))
	case r.Method == http.MethodDelete:
		size.take(id)
	}
	return true
}

func (s *Size) noteRefusal(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unsettled == nil {
		s.unsettled = map[string]refusal{}
	}
	maps.DeleteFunc(s.unsettled, func(_ string, r refusal) bool { return time.Since(r.at) > forgetAfter })
	if _, known := s.unsettled[key]; !known && key != "" {
		s.unsettled[key] = refusal{time.Now(), make(chan struct{})}
	}
}

// Settle says that a refused file has been stored as an empty one, or will not be.
func (s *Size) Settle(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r, known := s.unsettled[key]; known {
		close(r.settled)
		delete(s.unsettled, key)
	}
}

// awaitSettled keeps a request from overtaking an empty file. A lock file would otherwise appear after its removal.
func (s *Size) awaitSettled(ctx context.Context, key string) {
	s.mu.Lock()
	r, known := s.unsettled[key]
	s.mu.Unlock()
	if !known {
		return
	}
	select {
	case <-r.settled:
	case <-ctx.Done():
	case <-time.After(settleTimeout):
		s.Settle(key)
	}
}

func (s *Size) add(id string, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sent == nil {
		s.sent = map[string]int64{}
	}
	s.sent[id] += bytes
}

func (s *Size) take(id string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.sent, id)
	return s.sent[id]
}

// completed counts the upload that the connection's last request has completed, if it has.
func (c *engineConn) completed() {
	if stored := c.completing.Swap(0); stored > 0 {
		c.config.Size.Limit.Stored(stored)
	}
}

// answers returns where the store's answers go.
func (c *engineConn) answers() io.Writer {
	if c.config.Size == nil {
		return c.conn
	}
	return completionWatcher{c}
}

// completionWatcher counts a file before the engine hears that it is stored, and so before the program's next.
// The status line is too early for that: Amazon S3 sends it before it has joined the parts.
type completionWatcher struct{ *engineConn }

func (w completionWatcher) Write(data []byte) (int, error) {
	if w.completing.Load() > 0 && bytes.Contains(data, []byte("</CompleteMultipartUploadResult>")) {
		w.completed()
	}
	return w.conn.Write(data)
}
