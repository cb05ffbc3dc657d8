package node

import (
	"context"

	"github.com/go-logr/logr"
	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/lifecycle"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/preload"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// preloader is the lifecycle.Preloader of one mount.
type preloader struct {
	ctx    context.Context //nolint:containedctx // It is the mount's lifetime.
	plugin *Plugin
	post   func(lifecycle.Event)
	log    logr.Logger
	stop   context.CancelFunc
}

func (p *preloader) Start(source handover.Source, patterns volume.Patterns, capacity int64, event func(v1alpha1.PreloadStatus) lifecycle.Event) {
	p.Stop()
	ctx, stop := context.WithCancel(p.ctx)
	p.stop = stop
	report := func(status v1alpha1.PreloadStatus) { p.post(event(status)) }
	go func() {
		defer context.AfterFunc(p.plugin.preloads, stop)()
		if capacity == 0 {
			capacity = roomOn(p.plugin.dirs.pods)
		}
		dir := p.plugin.dirs.connection(source)
		outcome := preload.Run(ctx, dir, preload.Plan{Patterns: patterns, Capacity: capacity}, report, p.log)
		// The death of an engine is told as a repair, after which the preload starts again.
		if ctx.Err() == nil && (outcome.Phase == v1alpha1.PreloadComplete || !fuse.IsDead(fuse.Probe(dir))) {
			report(outcome)
		}
	}()
}

func (p *preloader) Stop() {
	if p.stop != nil {
		p.stop()
	}
}

// roomOn returns how much a cache of no size may take of a disk. By default the kubelet evicts pods
// when less than 15% of it is free.
func roomOn(dir string) int64 {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return 0
	}
	return max(0, int64(disk.Bavail)-int64(disk.Blocks)*15/100) * disk.Bsize
}
