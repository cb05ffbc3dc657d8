package guard

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// heartbeat is the time between the interim answers to a rename. The engine drops a connection that
// is silent for 30 s, and fails the call after its last attempt.
const heartbeat = 5 * time.Second

// processing is an interim answer.
const processing = "HTTP/1.1 102 Processing\r\n\r\n"

// entryLifetime outlasts the 100 ms for which the kernel trusts a name under metadata-ttl=minimal.
const entryLifetime = 120 * time.Millisecond

var errStalled = errors.New("the store has carried out no request for 5 minutes; look at the store")

// Renames makes a guard answer RenameObject itself, with a copy and a delete.
type Renames struct {
	Volume *volume.Volume
	// Open returns the volume's bucket, which calls moved whenever the store has carried out a request.
	Open func(ctx context.Context, moved func()) (*store.Bucket, error)
	// Failed is called for a rename that the engine is told has failed, unless a name is taken or missing.
	Failed func(file string, err error)
}

// renamer runs renames apart from the connections that ask for them, so that the engine's next try
// finds the outcome of its first. They end with the guard, and so with the engine.
type renamer struct {
	*Renames
	ctx     context.Context
	running sync.WaitGroup
	// etags holds a changedETag for each key.
	etags *lru.Cache

	mu    sync.Mutex
	known map[renameRequest]*renameOutcome
	swept time.Time
}

type renameRequest struct {
	// token is the same in each try of one call.
	token    string
	from, to string
	replace  bool
}

type renameOutcome struct {
	done chan struct{}
	// These hold once done is closed.
	err   error
	ended time.Time
}

func newRenamer(ctx context.Context, config *Renames) *renamer {
	if config == nil {
		return nil
	}
	return &renamer{Renames: config, ctx: ctx, etags: lru.New(maxChangedETags), known: map[renameRequest]*renameOutcome{}}
}

// wait returns once each rename has ended and cleaned up. Their context must have ended. There may be no renamer.
func (n *renamer) wait() {
	if n != nil {
		// A rename starts under the lock, and none does after this.
		n.mu.Lock()
		n.known = nil
		n.mu.Unlock()
		n.running.Wait()
	}
}

// rename gives the last answer of its connection.
func (c *engineConn) rename(r *http.Request) {
	// If the store hung up on the idle connection, so would the guard on the engine.
	c.store.close()
	outcome := c.renamer.join(renameRequest{
		token: r.Header.Get("X-Amz-Client-Token"), from: r.Header.Get("X-Amz-Rename-Source"), to: c.keyOf(r),
		replace: r.Header.Get("If-None-Match") == "" && c.renamer.Volume.Options.Has("allow-overwrite"),
	}, func() *upload { return c.meter.follow(r) })
	if outcome == nil {
		return
	}
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-outcome.done:
			c.answerRename(outcome.err)
			return
		case <-ticker.C:
			if _, err := io.WriteString(c.conn, processing); err != nil {
				return
			}
		}
	}
}

// answerRename never says 501, after which the engine would not ask again, nor another 5xx, since
// the requests to the store have had their retries.
func (c *engineConn) answerRename(err error) {
	switch {
	case err == nil:
		c.answer(http.StatusOK, http.Header{}, "")
	case errors.Is(err, store.ErrExists):
		c.answer(http.StatusPreconditionFailed, http.Header{}, "<Error><Code>PreconditionFailed</Code><Condition>If-None-Match</Condition></Error>")
	case errors.Is(err, store.ErrNoSource):
		c.refuse(http.StatusNotFound, "NoSuchKey", "the file to rename does not exist")
	case errors.Is(err, errKeyTooLong):
		c.refuse(http.StatusBadRequest, "KeyTooLong", "the new name is too long")
	default:
		c.refuse(http.StatusConflict, "RenameFailed", "the store guard could not rename the file")
	}
}

// keyOf returns the key that a request names in the volume's bucket, or "".
func (g *Guard) keyOf(r *http.Request) string { return g.keyIn(g.renamer.Volume.Bucket, r) }

func (g *Guard) keyIn(bucket string, r *http.Request) string {
	host, endpoint := strings.ToLower(g.urlOf(r.Host).Hostname()), g.config.Endpoint
	inHost := host == strings.ToLower(bucket+"."+endpoint.Hostname())
	if g.config.AllOfAmazon {
		// A name with a dot is always in the path, as Amazon's certificates do not cover it.
		label, _, _ := strings.Cut(host, ".")
		inHost = label == bucket
	}
	root := endpoint.Path + "/"
	if !inHost {
		root += bucket + "/"
	}
	if key, ok := strings.CutPrefix(r.URL.Path, root); ok {
		return key
	}
	return ""
}

// join starts a rename unless an earlier try has. It returns nil once the guard is closed.
func (n *renamer) join(request renameRequest, follow func() *upload) *renameOutcome {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.known == nil {
		return nil
	}
	if time.Since(n.swept) > forgetAfter {
		n.swept = time.Now()
		maps.DeleteFunc(n.known, func(_ renameRequest, o *renameOutcome) bool {
			return !o.ended.IsZero() && time.Since(o.ended) > forgetAfter
		})
	}
	if earlier := n.known[request]; earlier != nil && request.token != "" {
		return earlier
	}
	outcome, traffic := &renameOutcome{done: make(chan struct{})}, follow()
	n.known[request] = outcome
	n.running.Go(func() {
		defer close(outcome.done)
		defer traffic.end()
		err := n.run(request, traffic)
		if err != nil && n.ctx.Err() == nil && !errors.Is(err, store.ErrExists) && !errors.Is(err, store.ErrNoSource) {
			n.Failed(strings.TrimPrefix(request.from, n.Volume.Prefix), err)
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		outcome.err, outcome.ended = err, time.Now()
	})
	return outcome
}

func (n *renamer) run(request renameRequest, traffic *upload) (err error) {
	if err := checkKey(n.Volume.Prefix, request.to); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	stalled := time.AfterFunc(stallTimeout, cancel)
	defer func() {
		if stalled.Stop(); err != nil && ctx.Err() != nil {
			err = errStalled
		}
	}()
	bucket, err := n.Open(ctx, func() {
		stalled.Reset(stallTimeout)
		traffic.moved()
	})
	if err != nil {
		return err
	}
	from, err := findSource(ctx, bucket, n.Volume.Prefix, request.from)
	if err != nil {
		return err
	}
	if from != request.to && sameOnSomeStores(from, request.to) {
		return errSameObject
	}
	if n.changedETag(from).current != "" {
		// The engine has just found the new ETag, and taken the file for another. The kernel must have
		// forgotten the earlier one by the time it moves that to the new name, or the next open fails.
		defer func(forgotten time.Time) { time.Sleep(time.Until(forgotten)) }(time.Now().Add(entryLifetime))
	}
	renamed, err := bucket.Rename(ctx, n.describe(from, request))
	if err == nil {
		n.noteETags(from, request.to, renamed)
	}
	return err
}

func (n *renamer) describe(from string, request renameRequest) store.Rename {
	option := func(name string) string {
		value, _ := n.Volume.Options.Get(name)
		return value
	}
	partSize, _ := strconv.ParseInt(cmp.Or(option("write-part-size"), option("part-size")), 10, 64)
	return store.Rename{From: from, To: request.to, MustNotReplace: !request.replace, StorageClass: option("storage-class"), PartSize: partSize}
}

// moved counts as progress what the store has done for a request whose body says nothing of it.
func (u *upload) moved() {
	u.meter.mu.Lock()
	defer u.meter.mu.Unlock()
	u.meter.progress++
	u.seen = time.Now()
}

func (u *upload) end() {
	u.meter.mu.Lock()
	defer u.meter.mu.Unlock()
	delete(u.meter.open, u.target)
}
