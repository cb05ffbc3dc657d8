package node

import (
	"context"
	"path/filepath"
	"time"

	"k8s.io/utils/clock"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/emptydirs"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/lifecycle"
)

// runMount gives one mount's loop the real world, and steps it until the mount is finished or ctx
// ends. The goroutine never blocks, so a hung engine delays nothing but itself.
func (p *Plugin) runMount(ctx context.Context, mount lifecycle.Mount, e *entry) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	name := mount.Name()
	log := p.log.WithValues("mount", name)
	post := func(event lifecycle.Event) { p.mounts.deliver(e, event) }
	k := &kernel{plugin: p, keep: func(engine v1alpha1.Engine) *emptydirs.Keeper {
		return p.emptyDirs.Keep(filepath.Join(p.dirs.state, name+".dirs"), engine, func() { post(lifecycle.SweepNow{}) }, log)
	}}
	if mount.Writable() {
		k.keepDirs(mount.Engine())
	}
	loop := lifecycle.NewLoop(lifecycle.World{
		Kernel:    k,
		Mounters:  newLinks(ctx, p, post, func() string { return volumeLabel(p.mounts.summary(name)) }),
		Cluster:   &cluster{plugin: p, ctx: ctx, name: name, status: newStatusWriter(ctx, p.api.client, log, e.rouse)},
		Keeper:    keeper{plugin: p, name: name, entry: e},
		Preloader: &preloader{ctx: ctx, plugin: p, post: post, log: log},
		Clock:     clock.RealClock{},
		Log:       log,
		Apart:     func(work func() lifecycle.Event) { go func() { post(work()) }() },
	}, mount)
	for ctx.Err() == nil {
		wake, finished := loop.Step(p.mounts.takeInbox(e))
		if finished && p.mounts.leave(name) {
			return
		}
		select {
		case <-e.wake:
		case <-time.After(time.Until(wake)):
		case <-ctx.Done():
		}
	}
	loop.Leave()
}
