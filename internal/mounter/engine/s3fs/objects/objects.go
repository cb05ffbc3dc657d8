// Package objects sits between s3fs and the guard that signs for it, and corrects what s3fs would
// make of the store's answers: it gives owners and modes to objects that have none, and keeps
// s3fs from taking a failure for a missing file or for a success.
package objects

import (
	"bytes"
	"encoding/xml"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/lru"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/guard"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	// maxAnswer bounds the answers that are read here: errors, results and listings of two keys.
	maxAnswer         = 64 << 10
	markedDirectories = 10_000
)

// Config describes the volume as s3fs should see it.
type Config struct {
	Volume *volume.Volume
	Store  http.RoundTripper
	// Attempts is how often a look-up is tried, and TTL how long its result is trusted.
	Attempts int
	TTL      time.Duration
	// Spoiled is the access time that marks a file which must not be stored.
	Spoiled uint64
	// Refused is called with the store's reason when it refuses a request.
	Refused func(method, file, reason string)
	// Unanswered is called when reads fail for want of an answer, or with ErrStoreFails.
	Unanswered func(file string, cause error)
}

// Objects is an http.RoundTripper for the requests of s3fs.
type Objects struct {
	config  Config
	spoiled string
	started time.Time
	// lookUpFailed is when one last did.
	lookUpFailed atomic.Pointer[time.Time]
	creates      creates
	outage       outage
	// marked has directories that had an object of their own. It only saves listings, and decides nothing.
	marked *lru.Cache

	mu   sync.Mutex
	root rootDirectory
	// absent has the directories that were just found not to exist.
	absent map[string]time.Time
}

// New sends nothing yet.
func New(config Config) *Objects {
	return &Objects{
		config: config, spoiled: strconv.FormatUint(config.Spoiled, 10), started: time.Now(), absent: map[string]time.Time{},
		creates: creates{underWay: map[string]int{}, missing: map[string]*time.Time{}}, marked: lru.New(markedDirectories),
	}
}

// RoundTrip implements http.RoundTripper.
func (o *Objects) RoundTrip(r *http.Request) (*http.Response, error) {
	key, _ := guard.KeyOf(r.URL.Path)
	switch {
	case r.Method == http.MethodHead:
		return o.lookUp(r.Context(), key), nil
	case r.Method == http.MethodGet && r.URL.RawQuery == "list-type=2":
		// s3fs checks the bucket at its start, as the mounter has just done.
		return answer(http.StatusOK, nil, emptyListing), nil
	case r.Method == http.MethodGet && key == "" && o.knownAbsent(r.URL.Query()):
		return answer(http.StatusOK, nil, emptyListing), nil
	case r.Header.Get(metaAccessTime) == o.spoiled:
		return answer(http.StatusConflict, nil, ""), nil
	case r.Method == http.MethodPut && strings.HasSuffix(key, "/") && r.URL.RawQuery == "":
		return o.putDirectory(r, key)
	case r.Method == http.MethodGet:
		return o.get(r, key)
	}
	return o.send(r, key)
}

// send passes a request on, and tells of a refusal.
func (o *Objects) send(r *http.Request, key string) (*http.Response, error) {
	if r.Method != http.MethodGet {
		defer o.creates.written(key)
	}
	response, err := o.config.Store.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	// A store can answer these with 200 before it has done the work, and put a failure in the body.
	answersLate := r.Method == http.MethodPost || r.Header.Get(guard.CopySource) != ""
	if response.StatusCode < http.StatusMultipleChoices && !answersLate {
		return response, nil
	}
	body, err := readAnswer(response)
	if err != nil {
		return nil, err
	}
	var result struct {
		XMLName xml.Name
		Code    string
		Message string
	}
	unreadable := xml.Unmarshal(body, &result) != nil
	status := response.StatusCode
	if status < http.StatusMultipleChoices && (unreadable || result.XMLName.Local == "Error") {
		status = http.StatusInternalServerError
	}
	if status >= http.StatusMultipleChoices && result.Code != "NoSuchKey" {
		o.config.Refused(r.Method, strings.TrimPrefix(key, o.config.Volume.Prefix), result.Code+" "+result.Message+" "+http.StatusText(status))
	}
	return answer(status, http.Header{"Etag": response.Header["Etag"]}, string(body)), nil
}

func readAnswer(response *http.Response) ([]byte, error) {
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return bytes.TrimSpace(body), err
}

func answer(status int, header http.Header, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(body))}
}

func newRequest(method, key string, query url.Values) *http.Request {
	return &http.Request{
		Method: method, URL: &url.URL{Path: "/" + guard.BucketAlias + "/" + key, RawQuery: query.Encode()},
		Header: http.Header{}, Body: http.NoBody,
	}
}
