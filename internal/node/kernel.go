package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/emptydirs"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/lifecycle"
)

// kernel is the lifecycle.Kernel of one mount.
type kernel struct {
	plugin *Plugin
	// emptyDirs is nil unless there is a connection that takes writes. keep makes it.
	emptyDirs atomic.Pointer[emptydirs.Keeper]
	// staged waits for Commit.
	staged atomic.Pointer[handover.Staged]
	keep   func(v1alpha1.Engine) *emptydirs.Keeper
}

func (k *kernel) keepDirs(engine v1alpha1.Engine) {
	if k.emptyDirs.Load() == nil {
		k.emptyDirs.Store(k.keep(engine))
	}
}

// followDirs makes the earlier connection's empty directories on this one. It waits only if there is an earlier one.
func (k *kernel) followDirs(source handover.Source) {
	if keeper := k.emptyDirs.Load(); keeper != nil {
		keeper.Follow(source, k.dir(source))
	}
}

func (k *kernel) dir(source handover.Source) string { return k.plugin.dirs.connection(source) }

func (k *kernel) Mount(source handover.Source, engine v1alpha1.Engine, options fuse.Options) (*os.File, uint64, error) {
	if !options.ReadOnly {
		k.keepDirs(engine)
	}
	return fuse.Mount(source.String(), k.dir(source), options)
}

func (k *kernel) Abort(source handover.Source) error { return fuse.Abort(k.dir(source)) }

func (k *kernel) Forget() error {
	k.staged.Swap(nil).Discard()
	if keeper := k.emptyDirs.Swap(nil); keeper != nil {
		return keeper.Close()
	}
	return nil
}

func (k *kernel) Probe(source handover.Source) bool { return !fuse.IsDead(fuse.Probe(k.dir(source))) }

func (k *kernel) Waiting(device uint64) (int, error) { return fuse.Waiting(device) }

func (k *kernel) SetReadAhead(device uint64, size int64) error {
	// The node's /sys, since containerd can leave a pod's read-only even in a privileged container.
	return fuse.SetReadAhead(names.HostProc+"/1/root/sys", device, size)
}

func (k *kernel) SetQueue(device uint64, length int) error { return fuse.SetQueue(device, length) }

func (k *kernel) InUse(device uint64) (bool, error) { return k.plugin.host.InUse(device) }

func (k *kernel) Bind(source handover.Source, path string, readOnly bool) error {
	if source.Generation == 1 {
		k.followDirs(source) // A sweep does that for each later connection.
	}
	if err := fuse.Bind(k.dir(source), path, readOnly); err != nil {
		return errors.Join(err, fuse.Remove(path))
	}
	return nil
}

func (k *kernel) Bound(path string) (bool, error) {
	table, err := handover.OwnTable()
	return table.At(path) != nil, err
}

func (k *kernel) Unbind(path string) error { return fuse.Remove(path) }

func (k *kernel) FreeSubPaths(pod types.UID, volumeName string) error {
	table, err := handover.OwnTable()
	dir := filepath.Join(k.plugin.dirs.pods, string(pod), "volume-subpaths", volumeName)
	for _, mount := range table {
		if filepath.Dir(filepath.Dir(mount.Mountpoint)) == dir {
			err = errors.Join(err, fuse.Detach(mount.Mountpoint))
		}
	}
	return err
}

// prepare completes a plan, and reads the mount tables for it.
func (k *kernel) prepare(plan *handover.Plan, since time.Time) (*handover.Snapshot, error) {
	k.followDirs(plan.Current)
	plan.Dir, plan.DirOf = k.dir(plan.Current), k.plugin.mounts.dirOf
	snapshot, err := k.plugin.host.Scan(since)
	if err != nil {
		return nil, fmt.Errorf("reading the node's mount tables: %w", err)
	}
	return snapshot, nil
}

func (k *kernel) Stage(plan handover.Plan, since time.Time) error {
	snapshot, err := k.prepare(&plan, since)
	if err == nil {
		k.staged.Swap(k.plugin.host.Stage(snapshot, plan)).Discard()
	}
	return err
}

func (k *kernel) Commit(source handover.Source) {
	if staged := k.staged.Swap(nil); staged != nil && staged.Source == source {
		staged.Commit()
	} else {
		staged.Discard()
	}
}

func (k *kernel) Sweep(plan handover.Plan, since time.Time) (lifecycle.SweepResult, error) {
	snapshot, err := k.prepare(&plan, since)
	if err != nil {
		return lifecycle.SweepResult{}, err
	}
	outcomes := k.plugin.host.Sweep(snapshot, plan)
	if err := fuse.Probe(plan.Dir); err != nil {
		return lifecycle.SweepResult{}, fmt.Errorf("the engine ended meanwhile: %w", err)
	}
	return lifecycle.SweepResult{Outcomes: outcomes, Memory: plan.Memory.Observe(snapshot, plan.Current, plan.Declared)}, nil
}
