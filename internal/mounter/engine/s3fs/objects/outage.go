package objects

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/guard"
)

const (
	// outageAfter is how long reads may go on failing before that is told, although s3fs still tries them.
	outageAfter = 30 * time.Second
	// blameFor is how long a failed read counts as the cause of what follows.
	blameFor = time.Minute
)

// ErrStoreFails is an answer with which the store reports a failure of its own.
var ErrStoreFails = errors.New("the store fails")

// outage remembers the last read that failed. Most pass at the next try, so one alone is no news.
type outage struct {
	mu    sync.Mutex
	file  string
	cause error
	// last is when that read failed. since is when reads began to fail, and zero once one has succeeded.
	last, since time.Time
}

// CallFailed is to be called when a program gets EIO. It tells of the failed read behind that, if there is one.
func (o *Objects) CallFailed() {
	o.outage.mu.Lock()
	file, cause, last := o.outage.file, o.outage.cause, o.outage.last
	o.outage.mu.Unlock()
	if time.Since(last) < blameFor {
		o.config.Unanswered(file, cause)
	}
}

// noteRead takes the result of a read.
func (o *Objects) noteRead(key string, begun time.Time, err error) {
	out := &o.outage
	out.mu.Lock()
	switch {
	case err == nil || errors.Is(err, errAbsent) || errors.Is(err, errRefused):
		out.since = time.Time{}
	case errors.Is(err, guard.ErrOutside) || errors.Is(err, guard.ErrNoKeys):
	default:
		if out.since.IsZero() || begun.Sub(out.last) > blameFor {
			out.since = begun
		}
		out.file, out.cause, out.last = strings.TrimPrefix(key, o.config.Volume.Prefix), err, time.Now()
	}
	lasts := !out.since.IsZero() && out.last.Sub(out.since) >= outageAfter
	out.mu.Unlock()
	if lasts {
		o.CallFailed()
	}
}

// get passes on a request for a file's content or for a listing.
func (o *Objects) get(r *http.Request, key string) (*http.Response, error) {
	begun := time.Now()
	response, err := o.send(r, key)
	switch {
	case err != nil:
		o.noteRead(key, begun, err)
	case storeFails(response.StatusCode):
		o.noteRead(key, begun, ErrStoreFails)
	default:
		response.Body = watchedBody{response.Body, func(err error) { o.noteRead(key, begun, err) }}
	}
	return response, err
}

func storeFails(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
}

// watchedBody says how an answer has ended, since a store can also fall silent in the middle of one.
type watchedBody struct {
	io.ReadCloser
	ended func(error)
}

func (b watchedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if errors.Is(err, io.EOF) {
		b.ended(nil)
	} else if err != nil {
		b.ended(err)
	}
	return n, err
}
