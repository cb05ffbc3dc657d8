package preload

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// freePercent is how much of the node's disk a preload leaves free. The margin is for what the engine fetches ahead.
const freePercent = volume.EvictionPercent + 2

var errDiskFull = fmt.Errorf("less than %d%% of the node's disk is free", freePercent)

// nearlyFull is asked before each read. Room cannot be planned ahead, since other preloads and pods fill the
// same disk, and since a restarted plugin finds some of the files in the cache.
func nearlyFull(dir string) bool {
	var disk unix.Statfs_t
	return unix.Statfs(dir, &disk) != nil || disk.Bavail*100 < disk.Blocks*freePercent
}
