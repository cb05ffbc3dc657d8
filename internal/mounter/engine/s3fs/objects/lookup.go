package objects

import (
	"context"
	"encoding/xml"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

const (
	firstPause, longestPause = 100 * time.Millisecond, 4 * time.Second
	// patience ends the tries well before s3fs would give the request up.
	patience = 90 * time.Second
	// doubtFor is far longer than s3fs takes from one step of a look-up to the next.
	doubtFor = 10 * time.Minute
	// absentFor is how long s3fs has to ask for the listing that was just made for it.
	absentFor = time.Second

	emptyListing = `<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><IsTruncated>false</IsTruncated></ListBucketResult>`
)

var (
	errAbsent  = errors.New("no such object")
	errRefused = errors.New("the store refuses")
)

// lookUp answers a HEAD. s3fs asks for a name, then for that name as a directory, and believes the last answer.
//
// A failure becomes a 501, the only status that s3fs takes for one everywhere. After a 403 it would
// show an empty file, and after a 5xx it would leave the entry out of a listing.
func (o *Objects) lookUp(ctx context.Context, key string) *http.Response {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var header http.Header
	err := o.creates.lookUp(key, func() (err error) {
		begun := time.Now()
		switch {
		case o.isRoot(key):
			// Its answer comes from memory, and says nothing of the store.
			header, err = o.lookUpRoot(ctx)
			return err
		case strings.HasSuffix(key, "/"):
			header, err = o.lookUpDirectory(ctx, key)
		default:
			header, err = o.lookUpFile(ctx, key)
		}
		o.noteRead(key, begun, err)
		return err
	})
	switch {
	case errors.Is(err, errAbsent):
		if strings.HasSuffix(key, "/") {
			o.noteAbsent(key)
		}
		return answer(http.StatusNotFound, nil, "")
	case err != nil:
		o.lookUpFailed.Store(new(time.Now()))
		return answer(http.StatusNotImplemented, nil, "")
	}
	return answer(http.StatusOK, o.present(key, header), "")
}

func (o *Objects) lookUpFile(ctx context.Context, key string) (http.Header, error) {
	header, _, err := o.fetch(ctx, http.MethodHead, key, nil)
	if err != nil {
		return nil, err
	}
	// Some stores answer for a directory under its name without the slash, and some tools store an empty object there.
	if kind, _, _ := strings.Cut(header.Get("Content-Type"), ";"); kind == directoryType || kind == "httpd/unix-directory" {
		return nil, errAbsent
	}
	if header.Get(metaMode) != "" || header.Get("Content-Length") != "0" {
		return header, nil
	}
	filled, err := o.hasEntries(ctx, key+"/")
	if filled {
		return nil, errAbsent
	}
	return header, err
}

func (o *Objects) lookUpDirectory(ctx context.Context, key string) (http.Header, error) {
	filled := sync.OnceValues(func() (bool, error) { return o.hasEntries(ctx, key) })
	if _, marked := o.marked.Get(key); !marked && o.creates.justMissing(strings.TrimSuffix(key, "/")) {
		// This is most likely a new name, which needs the listing too. That need not wait for the first answer.
		go func() { _, _ = filled() }()
	}
	header, _, err := o.fetch(ctx, http.MethodHead, key, nil)
	if err == nil {
		o.marked.Add(key, nil)
	}
	if !errors.Is(err, errAbsent) {
		return header, err
	}
	if filled, err := filled(); filled || err != nil {
		return http.Header{}, err
	}
	if failed := o.lookUpFailed.Load(); failed != nil && time.Since(*failed) < doubtFor {
		// The step before may be the one that failed. A program would create the file anew, over the object.
		if _, err := o.lookUpFile(ctx, strings.TrimSuffix(key, "/")); !errors.Is(err, errAbsent) {
			return nil, errRefused
		}
	}
	return nil, errAbsent
}

func (o *Objects) noteAbsent(dir string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.absent, func(_ string, at time.Time) bool { return time.Since(at) > absentFor })
	o.absent[dir] = time.Now()
}

// knownAbsent spares the store the listing with which s3fs follows up on a missing directory.
func (o *Objects) knownAbsent(query url.Values) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	at, known := o.absent[query.Get("prefix")]
	delete(o.absent, query.Get("prefix"))
	return known && time.Since(at) <= absentFor && query.Get("max-keys") == "2"
}

func (o *Objects) hasEntries(ctx context.Context, dir string) (bool, error) {
	_, body, err := o.fetch(ctx, http.MethodGet, "", url.Values{"list-type": {"2"}, "prefix": {dir}, "delimiter": {"/"}, "max-keys": {"2"}})
	if err != nil {
		return false, err
	}
	var listing struct {
		XMLName                  xml.Name `xml:"ListBucketResult"`
		Contents, CommonPrefixes []struct{}
	}
	err = xml.Unmarshal(body, &listing)
	return len(listing.Contents)+len(listing.CommonPrefixes) > 0, err
}

// fetch does the retries that s3fs does not do after a 501.
func (o *Objects) fetch(ctx context.Context, method, key string, query url.Values) (http.Header, []byte, error) {
	for attempt, pause := 1, firstPause; ; attempt, pause = attempt+1, min(2*pause, longestPause) {
		header, body, err := o.fetchOnce(newRequest(method, key, query).WithContext(ctx), key)
		if err == nil || errors.Is(err, errAbsent) || errors.Is(err, errRefused) || attempt >= o.config.Attempts {
			return header, body, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, nil, err
		}
	}
}

func (o *Objects) fetchOnce(r *http.Request, key string) (http.Header, []byte, error) {
	response, err := o.config.Store.RoundTrip(r) //nolint:bodyclose // readAnswer closes it
	if err != nil {
		return nil, nil, err
	}
	body, err := readAnswer(response)
	switch status := response.StatusCode; {
	case status == http.StatusOK:
		return response.Header, body, err
	case status == http.StatusNotFound && r.Method == http.MethodHead:
		return nil, nil, errAbsent
	case storeFails(status):
		return nil, nil, ErrStoreFails
	}
	o.config.Refused(r.Method, strings.TrimPrefix(key, o.config.Volume.Prefix), http.StatusText(response.StatusCode)+" "+string(body))
	return nil, nil, errRefused
}
