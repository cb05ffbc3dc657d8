package node

import (
	"context"
	"sync"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// summary is what other goroutines may know of a mount.
type summary struct {
	phase v1alpha1.MountPhase
	inUse bool
	// family and dir name the current connection and where it is mounted, while it lives.
	family, dir string
	volumeID    string
	// readOnly has an entry for each target.
	readOnly map[string]bool
}

// registry owns the mounts' goroutines, and is the only way to reach them.
type registry struct {
	plugin  *Plugin
	running sync.WaitGroup

	lock   sync.Mutex
	ctx    context.Context //nolint:containedctx // Mounts start on demand, and outlive the call that starts them.
	mounts map[string]*entry
	change chan struct{}
}

type entry struct {
	inbox   []func(*mount)
	wake    chan struct{}
	summary summary
}

func newRegistry(plugin *Plugin) *registry {
	return &registry{plugin: plugin, mounts: map[string]*entry{}, change: make(chan struct{})}
}

// restore starts a goroutine for each mount that an earlier plugin left. All end with ctx.
func (r *registry) restore(ctx context.Context) error {
	records, err := loadRecords(r.plugin.dirs.state)
	if err != nil {
		return err
	}
	known := map[string]bool{}
	for _, record := range records {
		for _, c := range record.connections() {
			known[r.plugin.dirs.connection(c.Source)] = true
		}
	}
	if err := r.plugin.dirs.removeStrays(known); err != nil {
		return err
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	r.ctx = ctx
	for _, record := range records {
		r.start(record)
	}
	return nil
}

func (r *registry) start(record mountRecord) *entry {
	m := newMount(r.plugin, record)
	e := &entry{wake: make(chan struct{}, 1), summary: m.summary()}
	r.mounts[record.Name] = e
	r.running.Go(func() { m.run(r.ctx, e.wake) })
	return e
}

// post runs work on the named mount's goroutine, which it starts if need be.
func (r *registry) post(name string, work func(*mount)) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	e := r.mounts[name]
	if e == nil {
		e = r.start(newRecord(name))
	}
	e.inbox = append(e.inbox, work)
	e.rouse()
}

func (e *entry) rouse() {
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

// changed tells a mount, and all who wait for one, that its S3Mount has changed.
func (r *registry) changed(name string) {
	r.post(name, func(*mount) {})
	r.lock.Lock()
	defer r.lock.Unlock()
	r.announce()
}

func (r *registry) wakeAll() {
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, e := range r.mounts {
		e.rouse()
	}
	r.announce()
}

// anyChange returns a channel that is closed when an API object changes or a mount falls out of use.
func (r *registry) anyChange() <-chan struct{} {
	r.lock.Lock()
	defer r.lock.Unlock()
	return r.change
}

func (r *registry) announce() {
	close(r.change)
	r.change = make(chan struct{})
}

func (r *registry) takeInbox(name string) []func(*mount) {
	r.lock.Lock()
	defer r.lock.Unlock()
	e := r.mounts[name]
	inbox := e.inbox
	e.inbox = nil
	return inbox
}

// update stores a mount's summary.
func (r *registry) update(name string, s summary) {
	r.lock.Lock()
	defer r.lock.Unlock()
	e := r.mounts[name]
	if e.summary.inUse && !s.inUse {
		r.announce()
	}
	e.summary = s
}

// leave drops a mount that has nothing left to do, unless work has just come for it.
func (r *registry) leave(name string) bool {
	r.lock.Lock()
	defer r.lock.Unlock()
	if len(r.mounts[name].inbox) > 0 {
		return false
	}
	delete(r.mounts, name)
	return true
}

// find returns a mount whose summary matches.
func (r *registry) find(match func(summary) bool) (string, summary, bool) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for name, e := range r.mounts {
		if match(e.summary) {
			return name, e.summary, true
		}
	}
	return "", summary{}, false
}

func (r *registry) withTarget(path string) (string, summary, bool) {
	return r.find(func(s summary) bool { _, has := s.readOnly[path]; return has })
}

func (r *registry) dirOf(family string) (string, bool) {
	_, s, found := r.find(func(s summary) bool { return s.family == family })
	return s.dir, found
}

func (r *registry) inUse() bool {
	_, _, found := r.find(func(s summary) bool { return s.inUse })
	return found
}

func (r *registry) count(phase v1alpha1.MountPhase) int {
	r.lock.Lock()
	defer r.lock.Unlock()
	n := 0
	for _, e := range r.mounts {
		if e.summary.phase == phase {
			n++
		}
	}
	return n
}

// stop waits for the goroutines, whose context has ended, and reports whether any mount is in use.
func (r *registry) stop() bool {
	// Once this lock has been held, no post that saw a live context is still starting one.
	r.anyChange()
	r.running.Wait()
	return r.inUse()
}
