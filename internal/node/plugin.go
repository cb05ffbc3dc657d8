// Package node is the CSI node plugin. It mounts FUSE connections, hands them to mounters, binds
// them to workloads' targets, and replaces them when they die.
//
// Package lifecycle holds the rules for a mount. This package gives those the real kernel, mounters
// and API server, on a goroutine for each S3Mount, so that a hung engine delays no other volume.
package node

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	"k8s.io/client-go/tools/record"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/emptydirs"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
)

// Config is the plugin's command line.
type Config struct {
	DriverName     string
	NodeName       string
	KubeletDir     string
	MountNamespace string
}

// Plugin serves one node.
type Plugin struct {
	Config
	log         logr.Logger
	api         *API
	events      record.EventRecorder
	host        *handover.Host
	emptyDirs   *emptydirs.Watcher
	credentials *credentials.Resolver
	dirs        dirs
	mounts      *registry
	metrics     *pluginMetrics
	// redials is shared by all links, so that many mounts that wait for their pods do not slow those pods' start.
	redials *rate.Limiter
	// preloads ends when the node shuts down.
	preloads    context.Context //nolint:containedctx // It is only a signal.
	endPreloads context.CancelFunc

	// registered is true from the kubelet's acceptance until the socket is made again.
	registered atomic.Bool
	// cleaned is true once the plugin has removed itself from the node.
	cleaned atomic.Bool
}

// New returns a plugin that has not touched the node yet.
func New(config Config, api *API, events record.EventRecorder, host *handover.Host, log logr.Logger) *Plugin {
	p := &Plugin{
		Config: config, log: log, api: api, events: events, host: host,
		credentials: credentials.NewResolver(),
		dirs:        newDirs(config.KubeletDir, config.DriverName),
		redials:     rate.NewLimiter(200, 20),
	}
	p.preloads, p.endPreloads = context.WithCancel(context.Background())
	p.mounts = newRegistry(p)
	p.metrics = newMetrics(p.mounts)
	return p
}

// EndPreloads stops every preload for good. A node's shutdown would take their reads for uploads, and wait for them.
func (p *Plugin) EndPreloads() { p.endPreloads() }

// Run serves until ctx ends. Mounts outlive it. If there are none, it leaves nothing on the node.
func (p *Plugin) Run(ctx context.Context) (err error) {
	if p.emptyDirs, err = emptydirs.NewWatcher(); err != nil {
		return err
	}
	if err := p.dirs.prepare(); err != nil {
		return fmt.Errorf("preparing the plugin's directory: %w; check spec.node.kubeletDir", err)
	}
	serving, stopServing := context.WithCancel(ctx)
	defer stopServing()
	// Repairs need no API server, so they resume before it has answered.
	if err := p.mounts.restore(serving); err != nil {
		return err
	}
	if err := p.api.watch(ctx, p.mounts.changed, p.mounts.wakeAll); err != nil {
		return err
	}
	var group sync.WaitGroup
	group.Go(func() {
		if p.awaitTeardown(serving) {
			stopServing()
		}
	})
	err = p.serve(serving)
	stopServing()
	group.Wait()
	if inUse := p.mounts.stop(); inUse || err != nil {
		return err
	}
	if err := p.dirs.clean(); err != nil {
		return fmt.Errorf("removing the plugin's directory: %w", err)
	}
	p.cleaned.Store(true)
	p.log.Info("No mount is left; removed the plugin's directory and sockets")
	<-ctx.Done()
	return nil
}

// awaitTeardown reports true once the driver is being removed and the last mount has gone.
func (p *Plugin) awaitTeardown(ctx context.Context) bool {
	for {
		changed := p.mounts.anyChange()
		if p.api.tearingDown() && !p.mounts.inUse() {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}
