package testenv

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const (
	distantLatency = 30 * time.Millisecond
	// distantRate is in bytes per second, for each request.
	distantRate = 90e6
)

// Distant makes a Proxy as slow as Amazon S3 is: it waits 30 ms before each answer, and sends 90 MB/s for each request.
type Distant struct {
	store *S3
	sent  atomic.Int64

	lock    sync.Mutex
	objects map[string]distantObject
}

type distantObject struct {
	content []byte
	etag    string
}

// Distant replaces the current fault. store is what the proxy stands in front of.
func (p *Proxy) Distant(store *S3) *Distant {
	d := &Distant{store: store, objects: map[string]distantObject{}}
	p.Intercept(d.Serve)
	return d
}

// Put stores an object of random bytes, and returns them. It is sent from memory, since a real store takes
// none of the node's CPU. All else is left to the S3 server.
func (d *Distant) Put(bucket, key string, size int) []byte {
	GinkgoHelper()
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(rand.Int()), byte(rand.Int()), byte(rand.Int())}).Read(content)
	out, err := d.store.Client.PutObject(context.Background(), &s3.PutObjectInput{Bucket: &bucket, Key: &key, Body: bytes.NewReader(content)})
	Expect(err).NotTo(HaveOccurred())
	d.lock.Lock()
	defer d.lock.Unlock()
	d.objects["/"+bucket+"/"+key] = distantObject{content, *out.ETag}
	return content
}

// Fetched returns how many bytes of the objects from Put have been sent since the last call.
func (d *Distant) Fetched() int64 { return d.sent.Swap(0) }

// Serve is the Interceptor.
func (d *Distant) Serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	time.Sleep(distantLatency)
	d.lock.Lock()
	object, ours := d.objects[r.URL.Path]
	d.lock.Unlock()
	if !ours || r.Method != http.MethodGet {
		next.ServeHTTP(w, r)
		return
	}
	w.Header().Set("ETag", object.etag)
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(&pacedWriter{ResponseWriter: w, due: time.Now(), sent: &d.sent}, r, "", time.Time{}, bytes.NewReader(object.content))
}

type pacedWriter struct {
	http.ResponseWriter
	due  time.Time
	sent *atomic.Int64
}

func (w *pacedWriter) Write(data []byte) (int, error) {
	w.sent.Add(int64(len(data))) // First, so that a reader that has its bytes finds them counted.
	n, err := w.ResponseWriter.Write(data)
	// Shorter sleeps would cost more than the copy.
	if w.due = w.due.Add(time.Duration(float64(n) / distantRate * float64(time.Second))); time.Until(w.due) > 4*time.Millisecond {
		time.Sleep(time.Until(w.due))
	}
	return n, err
}
