package guard

import (
	"bufio"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"

	"github.com/mountpoint-operator/mountpoint-operator/internal/rawio"
)

// Endpoint is an S3 server on loopback, in front of a Signer.
type Endpoint struct {
	URL string
	// Key is the throw-away access key and secret. It serves as a password, since on the node's
	// network every process can reach the port.
	Key    string
	store  http.RoundTripper
	failed func(error)
	server *http.Server
}

// Listen serves store on a free port. It calls failed when a request has not reached the store.
func Listen(store http.RoundTripper, failed func(error)) (*Endpoint, error) {
	listener, err := rawio.ListenOnLoopback()
	if err != nil {
		return nil, err
	}
	e := &Endpoint{URL: "http://" + listener.Addr().String(), Key: rand.Text(), store: store, failed: failed}
	e.server = &http.Server{Handler: e, ReadHeaderTimeout: greetingTimeout}
	go func() { _ = e.server.Serve(listener) }()
	return e, nil
}

// Close drops all connections.
func (e *Endpoint) Close() error { return e.server.Close() }

// ServeHTTP implements http.Handler.
func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	if key, _, _ := strings.Cut(credential, "/"); subtle.ConstantTimeCompare([]byte(key), []byte(e.Key)) != 1 {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	request := *r
	request.Body = io.NopCloser(r.Body)
	response, err := e.store.RoundTrip(&request)
	// An answer in mid-body would reach the engine as a broken connection, which it retries.
	_, _ = io.Copy(io.Discard, r.Body)
	if err != nil {
		e.fail(w, r, err)
		return
	}
	defer func() { _ = response.Body.Close() }()
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	if response.ContentLength > int64(copySize) {
		_ = http.NewResponseController(w).Flush() // The next write fails too.
	}
	if err := copyInBlocks(w, response.Body); err != nil {
		panic(http.ErrAbortHandler) // The engine must not take a cut answer for a whole one.
	}
}

// copyInBlocks writes only full buffers until the end. The engine puts each piece into a file as it
// arrives, which takes less CPU when the pieces are whole pages, and apart from the header.
func copyInBlocks(to io.Writer, from io.Reader) error {
	blocks, _ := blockWriters.Get().(*bufio.Writer)
	defer blockWriters.Put(blocks)
	// The wrapper hides the writer's ReadFrom, which would use a small buffer.
	blocks.Reset(struct{ io.Writer }{to})
	if _, err := blocks.ReadFrom(from); err != nil {
		return err
	}
	return blocks.Flush()
}

var blockWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, copySize) }}

func (e *Endpoint) fail(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() == nil {
		e.failed(err)
	}
	if errors.Is(err, ErrOutside) {
		w.WriteHeader(http.StatusForbidden)
	} else {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}
