package rclone

import (
	"context"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	// settleDelay gathers a directory's closes, and is well below the write-back delay.
	settleDelay = 100 * time.Millisecond
	// An expired directory that has uploads is looked at again after busyPoll. If it still has some
	// after busyPatience, and busyPatiencePerFile for each of them, they are held while it is listed.
	busyPoll            = 250 * time.Millisecond
	busyPatience        = 2 * time.Second
	busyPatiencePerFile = 50 * time.Millisecond
	// runningPatience is how long those are held for the running ones to end.
	runningPatience = time.Second
	// restFactor times as long as a look at the queue or a listing took must pass before the next.
	restFactor = 10
)

// listings keeps rclone's directory listings fresh, and apart from its uploads.
//
// rclone's own expiry cannot be used. It also drops a directory's children, which come back as
// new inodes; the kernel then detaches whatever is mounted on them, and a process that works in
// one finds it deleted. So rclone keeps listings for ever, its debug log shows which directories
// are in use, and each of those is marked stale after the volume's metadata-ttl.
//
// If an upload ends while its directory is being listed, rclone believes the listing, drops its own
// copy, and starts the next change from the older object. So a directory with uploads is never
// stale, which would let any look-up list it. It is listed from here, while its uploads are held.
type listings struct {
	ttl     time.Duration
	control *control
	wake    chan struct{}
	// marking is held from a look at the queue until the directories without uploads are marked stale.
	marking sync.Mutex

	mu sync.Mutex
	// dirs are all that rclone has listed. expiring are those that are yet to be marked stale.
	dirs     map[string]*directory
	expiring map[string]time.Time
}

type directory struct {
	// holding admits one hold at a time.
	holding sync.Mutex
	// settling is true from a close until the directory is looked at.
	settling bool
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

func newListings(ttl time.Duration, control *control) *listings {
	return &listings{
		ttl: ttl, control: control, wake: make(chan struct{}, 1),
		dirs: map[string]*directory{".": {}}, expiring: map[string]time.Time{},
	}
}

// directory needs mu. The root is ".".
func (l *listings) directory(dir string) *directory {
	if l.dirs[dir] == nil {
		l.dirs[dir] = &directory{}
	}
	return l.dirs[dir]
}

func (l *listings) used(dir string) { l.expireIn(path.Clean(dir), l.ttl) }

// walked is used for a directory and all above it.
func (l *listings) walked(dir string) {
	for l.used(dir); dir != "." && dir != "/"; l.used(dir) {
		dir = path.Dir(dir)
	}
}

func (l *listings) expireIn(dir string, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.directory(dir)
	if _, known := l.expiring[dir]; known || l.ttl == 0 {
		return
	}
	l.expiring[dir] = time.Now().Add(wait)
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// queued has a file's directory listed before its upload starts, if it is stale.
func (l *listings) queued(ctx context.Context, file string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	dir := path.Dir(file)
	if state := l.directory(dir); l.ttl > 0 && !state.settling {
		state.settling = true
		time.AfterFunc(settleDelay, func() { l.settle(ctx, dir) })
	}
}

func (l *listings) settle(ctx context.Context, dir string) {
	l.withHold(ctx, dir, func(h *hold) {
		h.during(ctx, func() {
			l.marking.Lock()
			l.mu.Lock()
			l.dirs[dir].settling = false
			l.mu.Unlock()
			l.marking.Unlock()
			_ = l.control.listIfStale(ctx, dir) // The next expiry tries again.
		})
	})
	l.walked(dir)
}

func (l *listings) withHold(ctx context.Context, dir string, work func(*hold)) {
	l.mu.Lock()
	state := l.directory(dir)
	l.mu.Unlock()
	state.holding.Lock()
	defer state.holding.Unlock()
	h := newHold(l.control, listingHold, func(upload queuedUpload) bool { return path.Dir(upload.Name) == dir })
	defer h.release(ctx)
	work(h)
}

// renew lists a directory that may have uploads. It returns false if a running one was in the way.
func (l *listings) renew(ctx context.Context, dir string) (done bool) {
	began := time.Now()
	l.withHold(ctx, dir, func(h *hold) {
		for !done && time.Since(began) < runningPatience {
			running, err := h.extend(ctx)
			if err != nil {
				return
			}
			h.during(ctx, func() {
				// A listing cannot show an older object of a name that the store does not have.
				if done = !slices.ContainsFunc(running, func(file string) bool { return l.control.mayBeStored(ctx, file) }); done {
					_ = l.control.refresh(ctx, dir) // If this fails, the listing is left stale.
				} else {
					time.Sleep(busyPoll)
				}
			})
		}
	})
	l.expireIn(dir, max(l.ttl, min(restFactor*time.Since(began), time.Minute)))
	l.walked(dir)
	return done
}

func (l *listings) run(ctx context.Context) {
	for {
		began := time.Now()
		l.expireDue(ctx)
		// The pause gathers directories into one call.
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(50*time.Millisecond, min(restFactor*time.Since(began), time.Second))):
		}
		select {
		case <-ctx.Done():
		case <-l.wake:
		case <-l.next():
		}
	}
}

// next returns a channel that fires when a directory is due, or nil.
func (l *listings) next() <-chan time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.expiring) == 0 {
		return nil
	}
	wait := time.Until(slices.MinFunc(slices.Collect(maps.Values(l.expiring)), time.Time.Compare))
	if wait < -busyPoll {
		wait = busyPoll
	}
	return time.After(wait)
}

func (l *listings) due() (dirs []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for dir, expiry := range l.expiring {
		if time.Since(expiry) >= 0 {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (l *listings) expireDue(ctx context.Context) {
	due := l.due()
	if len(due) == 0 {
		return
	}
	l.marking.Lock()
	defer l.marking.Unlock()
	queue, err := l.control.queue(ctx)
	if err != nil {
		return
	}
	idle, overdue := l.take(due, queue)
	for _, dir := range overdue {
		go l.renew(ctx, dir)
	}
	if len(idle) > 0 && l.control.expire(ctx, idle) != nil {
		for _, dir := range idle {
			l.used(dir)
		}
	}
}

// take removes from expiring the due directories that have no uploads, and those that have had some for too long.
func (l *listings) take(due []string, queue []queuedUpload) (idle, overdue []string) {
	uploads := map[string]time.Duration{}
	for _, upload := range queue {
		uploads[path.Dir(upload.Name)] += busyPatiencePerFile
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, dir := range due {
		switch backlog, busy := uploads[dir]; {
		case !busy:
			idle = append(idle, dir)
		case time.Since(l.expiring[dir]) > busyPatience+backlog:
			overdue = append(overdue, dir)
		default:
			continue
		}
		delete(l.expiring, dir)
	}
	return idle, overdue
}

// all returns every directory that rclone has listed.
func (l *listings) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.dirs))
}
