package guard

import (
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// countedTries is how often a request's body counts as progress, so that endless retries do not.
	countedTries = 3
	// forgetAfter is far longer than an engine waits between two tries.
	forgetAfter = 5 * time.Minute
)

// Traffic is what the guard has seen of uploads.
type Traffic struct {
	// Progress grows while the store takes data, and stands still otherwise.
	Progress uint64
	// Sending is true while some request has not succeeded, and has tries left that count.
	Sending bool
	// Unfinished holds the URL paths of the requests that are under way, or that the engine may try again.
	Unfinished []string
}

// meter follows the requests of uploads from their first try until the store accepts or refuses them.
type meter struct {
	mu       sync.Mutex
	progress uint64
	// open is keyed by the request's target, which a retry keeps.
	open  map[string]*upload
	swept time.Time
}

// upload is one request, over all its tries.
type upload struct {
	meter        *meter
	target, path string
	// credit is how many more bytes count as progress.
	credit int64
	seen   time.Time
}

// Traffic reads the counters.
func (g *Guard) Traffic() Traffic { return g.meter.read() }

func (m *meter) read() Traffic {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.forget()
	traffic := Traffic{Progress: m.progress}
	paths := map[string]bool{}
	for _, u := range m.open {
		paths[u.path] = true
		traffic.Sending = traffic.Sending || u.credit > 0
	}
	traffic.Unfinished = slices.Collect(maps.Keys(paths))
	return traffic
}

// follow makes a request count its body. It returns nil for one that is no part of an upload.
func (m *meter) follow(r *http.Request) *upload {
	if r.Method != http.MethodPut && r.Method != http.MethodPost {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.swept) > forgetAfter {
		m.forget()
	}
	target := r.URL.RequestURI()
	u := m.open[target]
	if u == nil {
		u = &upload{meter: m, target: target, path: r.URL.Path, credit: countedTries * r.ContentLength}
		if r.ContentLength < 0 {
			u.credit = math.MaxInt64
		}
		m.open[target] = u
	}
	u.seen = time.Now()
	r.Body = countedBody{r.Body, u}
	return u
}

// forget drops the requests that the engine has given up.
func (m *meter) forget() {
	m.swept = time.Now()
	maps.DeleteFunc(m.open, func(_ string, u *upload) bool { return m.swept.Sub(u.seen) > forgetAfter })
}

type countedBody struct {
	io.ReadCloser
	upload *upload
}

func (b countedBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	u := b.upload
	u.meter.mu.Lock()
	defer u.meter.mu.Unlock()
	if n > 0 && u.credit > 0 {
		u.meter.progress++
	}
	u.credit, u.seen = u.credit-int64(n), time.Now()
	return n, err
}

// answered takes the first bytes of the store's answer. There may be no upload.
func (u *upload) answered(start []byte) {
	const statusAt = len("HTTP/1.1 ")
	if u == nil || len(start) <= statusAt {
		return
	}
	u.meter.mu.Lock()
	defer u.meter.mu.Unlock()
	switch start[statusAt] {
	case '2':
		u.meter.progress++
		delete(u.meter.open, u.target)
	case '4':
		delete(u.meter.open, u.target)
	}
}
