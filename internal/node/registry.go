package node

import (
	"context"
	"sync"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/lifecycle"
)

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
	inbox   []lifecycle.Event
	wake    chan struct{}
	summary lifecycle.Summary
}

func newRegistry(plugin *Plugin) *registry {
	return &registry{plugin: plugin, mounts: map[string]*entry{}, change: make(chan struct{})}
}

// restore starts a goroutine for each mount that an earlier plugin left. All end with ctx.
func (r *registry) restore(ctx context.Context) error {
	mounts, err := loadRecords(r.plugin.dirs.state)
	if err != nil {
		return err
	}
	known := map[string]bool{}
	for _, mount := range mounts {
		for _, source := range mount.Connections() {
			known[r.plugin.dirs.connection(source)] = true
		}
	}
	if err := r.plugin.dirs.removeStrays(known); err != nil {
		return err
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	r.ctx = ctx
	for _, mount := range mounts {
		r.start(mount)
	}
	return nil
}

func (r *registry) start(mount lifecycle.Mount) *entry {
	e := &entry{wake: make(chan struct{}, 1), summary: mount.Outline()}
	r.mounts[mount.Name()] = e
	r.running.Go(func() { r.plugin.runMount(r.ctx, mount, e) })
	return e
}

// post wakes the named mount with the given events. It starts its goroutine if need be.
func (r *registry) post(name string, events ...lifecycle.Event) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	e := r.mounts[name]
	if e == nil {
		e = r.start(lifecycle.New(name, handover.NewFamily()))
	}
	e.inbox = append(e.inbox, events...)
	e.rouse()
}

// deliver passes an event to one goroutine. If that has ended, a later one of the same name does not get it.
func (r *registry) deliver(e *entry, event lifecycle.Event) {
	r.lock.Lock()
	defer r.lock.Unlock()
	e.inbox = append(e.inbox, event)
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
	r.post(name)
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

func (r *registry) takeInbox(e *entry) []lifecycle.Event {
	r.lock.Lock()
	defer r.lock.Unlock()
	inbox := e.inbox
	e.inbox = nil
	return inbox
}

func (r *registry) update(e *entry, s lifecycle.Summary) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if e.summary.InUse && !s.InUse {
		r.announce()
	}
	e.summary = s
}

// leave drops a mount that has nothing left to do, unless it has just been woken.
func (r *registry) leave(name string) bool {
	r.lock.Lock()
	defer r.lock.Unlock()
	if len(r.mounts[name].wake) > 0 {
		return false
	}
	delete(r.mounts, name)
	return true
}

// find returns the mounts whose summaries match, by name.
func (r *registry) find(match func(lifecycle.Summary) bool) map[string]lifecycle.Summary {
	r.lock.Lock()
	defer r.lock.Unlock()
	found := map[string]lifecycle.Summary{}
	for name, e := range r.mounts {
		if match(e.summary) {
			found[name] = e.summary
		}
	}
	return found
}

func (r *registry) summary(name string) (s lifecycle.Summary) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if e := r.mounts[name]; e != nil {
		s = e.summary
	}
	return s
}

func (r *registry) withTarget(path string) (string, lifecycle.Summary, bool) {
	for name, s := range r.find(func(s lifecycle.Summary) bool { _, has := s.ReadOnly[path]; return has }) {
		return name, s, true
	}
	return "", lifecycle.Summary{}, false
}

// dirOf returns where the live connection of a family is mounted.
func (r *registry) dirOf(family string) (string, bool) {
	for _, s := range r.find(func(s lifecycle.Summary) bool { return s.Serving.Family == family }) {
		return r.plugin.dirs.connection(s.Serving), true
	}
	return "", false
}

func (r *registry) inUse() bool {
	return len(r.find(func(s lifecycle.Summary) bool { return s.InUse })) > 0
}

// stop waits for the goroutines, whose context has ended, and reports whether any mount is in use.
func (r *registry) stop() bool {
	// Take the lock once, to wait for any post that is still starting a mount's goroutine.
	r.anyChange()
	r.running.Wait()
	return r.inUse()
}
