package gather

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"path"
	"sync"
	"time"
)

// archive is a tar.gz whose every file has passed redactText. It is safe for concurrent use.
type archive struct {
	root string
	time time.Time

	mu    sync.Mutex
	gzip  *gzip.Writer
	tar   *tar.Writer
	files int
	err   error
}

func newArchive(out io.Writer, root string, now time.Time) *archive {
	compressed := gzip.NewWriter(out)
	return &archive{root: root, time: now, gzip: compressed, tar: tar.NewWriter(compressed)}
}

// add writes a file. A failure is reported by close.
func (a *archive) add(name string, content []byte) {
	content = redactText(content)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		return
	}
	a.files++
	a.err = a.tar.WriteHeader(&tar.Header{Name: path.Join(a.root, name), Mode: 0o600, Size: int64(len(content)), ModTime: a.time})
	if a.err == nil {
		_, a.err = a.tar.Write(content)
	}
}

func (a *archive) close() error {
	if a.err != nil {
		return a.err
	}
	return errors.Join(a.tar.Close(), a.gzip.Close())
}
