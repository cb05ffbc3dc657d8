package node

import (
	"context"

	"github.com/go-logr/logr"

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
		dir := p.plugin.dirs.connection(source)
		outcome := preload.Run(ctx, dir, preload.Plan{Patterns: patterns, Capacity: capacity, Disk: p.plugin.dirs.pods}, report, p.log)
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
