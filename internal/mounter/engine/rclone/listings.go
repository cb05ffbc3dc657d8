package rclone

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// listings keeps rclone's directory listings fresh.
//
// rclone's own expiry cannot be used. It also drops a directory's children, which come back as
// new inodes; the kernel then detaches whatever is mounted on them, and a process that works in
// one finds it deleted. So rclone keeps listings for ever, its debug log shows which directories
// are in use, and each of those is marked stale after the volume's metadata-ttl.
type listings struct {
	ttl    time.Duration
	expire func(dirs []string) error
	wake   chan struct{}

	mu sync.Mutex
	// queue is in the order of expiry. queued has the same directories.
	queue  []listing
	queued map[string]bool
}

type listing struct {
	dir     string
	expires time.Time
}

// listingTTL follows Mountpoint's defaults. It is 0 for listings that never expire.
func listingTTL(v *volume.Volume) time.Duration {
	value, set := v.Options.Get("metadata-ttl")
	seconds, _ := strconv.ParseInt(value, 10, 64)
	switch {
	case value == "indefinite":
		return 0
	case !set && v.Cache != nil:
		return time.Minute
	}
	return time.Duration(max(seconds, 1)) * time.Second
}

// readsListing reports whether a line of the trace ends an operation that can have listed its directory.
func readsListing(message string) bool {
	operation, _, _ := strings.Cut(message, ":")
	switch operation {
	case ">Lookup", ">Readdir", ">Create", ">Unlink", ">Rmdir", ">Rename":
		return true
	}
	return false
}

func newListings(ttl time.Duration, expire func(dirs []string) error) *listings {
	return &listings{ttl: ttl, expire: expire, wake: make(chan struct{}, 1), queued: map[string]bool{}}
}

func (l *listings) used(dir string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ttl == 0 || l.queued[dir] {
		return
	}
	l.queued[dir] = true
	l.queue = append(l.queue, listing{dir: dir, expires: time.Now().Add(l.ttl)})
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *listings) run(ctx context.Context) {
	for {
		due, next := l.takeDue(time.Now())
		if len(due) > 0 && l.expire(due) != nil {
			for _, dir := range due {
				l.used(dir)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		case <-next:
		}
	}
}

// takeDue also returns a channel that fires when the next directory is due, or nil.
func (l *listings) takeDue(now time.Time) (due []string, next <-chan time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; len(l.queue) > 0; l.queue = l.queue[1:] {
		first := l.queue[0]
		if first.expires.After(now) {
			// The margin gathers directories into one call.
			return due, time.After(first.expires.Sub(now) + 50*time.Millisecond)
		}
		due = append(due, first.dir)
		delete(l.queued, first.dir)
	}
	return due, nil
}
