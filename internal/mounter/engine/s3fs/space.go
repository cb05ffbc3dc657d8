package s3fs

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// leastPercent is the least room worth having above the kubelet's threshold.
const leastPercent = 2

// space is the temporary directory, in which s3fs keeps a copy of what is read or written of each open file.
type space struct {
	dir string
	// floor is how many bytes of its file system must stay free.
	floor uint64
	// fix says how to get more.
	fix string
}

func newSpace(config engine.Config, partSize uint64) (space, error) {
	s := space{dir: filepath.Join(config.ScratchDir, "s3fs"), floor: partSize}
	cache := config.Volume.Cache
	if cache != nil {
		s.dir = config.CacheDir
	}
	var stats unix.Statfs_t
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return s, err
	}
	if err := unix.Statfs(s.dir, &stats); err != nil {
		return s, fmt.Errorf("reading the size of %s: %w", s.dir, err)
	}
	var own bool
	if s.fix, own = cache.HowToEnlarge(); !own {
		s.floor = max(s.floor, nodeFloor(stats.Blocks*uint64(stats.Frsize), stats.Bavail*uint64(stats.Frsize)))
	}
	return s, nil
}

// nodeFloor keeps the node clear of evictions. One that is that full already has other thresholds.
func nodeFloor(size, free uint64) uint64 {
	if percent := size / 100; free >= (volume.EvictionPercent+leastPercent)*percent {
		return volume.EvictionPercent * percent
	}
	return free / 2
}

func (s space) room() uint64 {
	var stats unix.Statfs_t
	if unix.Statfs(s.dir, &stats) != nil {
		return 0
	}
	return max(stats.Bavail*uint64(stats.Frsize), s.floor) - s.floor
}
