package mounter

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine/mountpoint"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine/rclone"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine/s3fs"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// drivers has a line for each of volume.Engines.
var drivers = map[v1alpha1.Engine]engine.Driver{
	v1alpha1.EngineMountpoint: mountpoint.Driver,
	v1alpha1.EngineS3FS:       s3fs.Driver,
	v1alpha1.EngineRclone:     rclone.Driver,
}

// leftovers describes the unsent files on the pod's disk. Without a volume, they can be any engine's.
func leftovers(config engine.Config) (protocol.Uploads, error) {
	for name, driver := range drivers {
		if driver.Leftovers == nil || config.Volume != nil && config.Volume.Engine != name {
			continue
		}
		if left, err := driver.Leftovers(config); err != nil || left.Pending > 0 {
			return left, err
		}
	}
	return protocol.Uploads{}, nil
}

// checkVersion tells of a release that the engine's driver is not tested with.
func (s *session) checkVersion(ctx context.Context, running *engine.Engine) {
	version, err := running.Dialect.Version(ctx)
	if err != nil {
		s.config.Log.Info("The engine did not tell its version", "reason", err.Error())
		return
	}
	known := drivers[s.volume.Engine].Versions
	if !slices.ContainsFunc(known, func(release string) bool { return strings.HasPrefix(version, release+".") }) {
		s.reporter.notify(protocol.Notice{Kind: protocol.UnknownVersion, Message: fmt.Sprintf(
			"the mount pod's image has %s %.40q, and the driver is tested with %s, so events can miss a refusal or a lost file; use the driver's own image, or a tested release in spec.mountPods.image",
			running.Program, version, strings.Join(known, " and "))})
	}
}
