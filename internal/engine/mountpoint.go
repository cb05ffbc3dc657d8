package engine

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const workerPollInterval = 100 * time.Millisecond

// mountpoint is the dialect of mount-s3.
type mountpoint struct {
	*Engine
	watchOnce sync.Once

	uploadMu sync.Mutex
	// inFlight maps the ids of unfinished uploads to their files.
	inFlight map[string]string
	progress uint64
	// retrying is true from a failed upload request until the next one that succeeds.
	retrying bool
	sockets  sendQueues
}

func newMountpoint(e *Engine) *mountpoint {
	return &mountpoint{Engine: e, inFlight: map[string]string{}}
}

func (m *mountpoint) command() (args, env []string, err error) {
	env = []string{"MOUNTPOINT_LOG=" + logFilter(m.config.Volume), "NO_COLOR=1"}
	if attempts := m.config.Volume.MaxAttempts; attempts > 0 {
		env = append(env, "AWS_MAX_ATTEMPTS="+strconv.Itoa(attempts))
	}
	return mountpointArguments(m.config, os.Getegid()), env, nil
}

// logFilter is the filter that mount-s3 would choose, and each request of an upload. A debug level
// anywhere in it slows every request a little, so a read-only volume gets none.
func logFilter(v *volume.Volume) string {
	filter, options := "warn,mountpoint_s3=info", v.Options
	if !v.ReadOnly {
		filter += ",mountpoint_s3_client[put_object]=debug,mountpoint_s3_client[put_object_single]=debug"
	}
	if options.Has("debug") {
		filter = "debug"
	} else if !options.Has("log-metrics") {
		filter += ",mountpoint_s3_fs::metrics=off"
	}
	if options.Has("debug-crt") {
		return filter + ",awscrt=debug"
	}
	return filter + ",awscrt=off"
}

// mountpointArguments never has --read-only, which mount-s3 refuses with a descriptor: the kernel enforces it.
func mountpointArguments(config Config, ownGID int) []string {
	v := config.Volume
	options := volume.Options{{Name: "foreground"}}
	add := func(name, value string) {
		if value != "" {
			options = append(options, volume.Option{Name: name, Value: value})
		}
	}
	add("prefix", v.Prefix)
	add("endpoint-url", v.Endpoint)
	add("region", config.Region)
	add("ca-bundle", config.CABundle)
	add("user-agent-prefix", config.UserAgent)
	if v.PathStyle {
		options = append(options, volume.Option{Name: "force-path-style"})
	}
	if v.Anonymous {
		options = append(options, volume.Option{Name: "no-sign-request"})
	}
	if v.Cache != nil {
		add("cache", config.CacheDir)
		if v.Cache.MaxMiB != nil {
			add("max-cache-size", strconv.FormatInt(*v.Cache.MaxMiB, 10))
		}
	}
	var args []string
	for _, option := range slices.Concat(options, mountpointAccess(v.Access, ownGID), v.Options) {
		args = append(args, option.Argument())
	}
	return append(args, "--", v.Bucket, fusePath)
}

func mountpointAccess(access volume.Access, ownGID int) volume.Options {
	// The node plugin is root, and mount-s3 is not.
	options := volume.Options{{Name: "allow-root"}}
	if access.AllowOther {
		options = volume.Options{{Name: "allow-other"}}
	}
	if access.UID != nil {
		options = append(options, volume.Option{Name: "uid", Value: strconv.FormatInt(*access.UID, 10)})
	}
	switch {
	case access.GID == nil:
	case *access.GID != 0:
		options = append(options, volume.Option{Name: "gid", Value: strconv.FormatInt(*access.GID, 10)})
	case ownGID != 0:
		// mount-s3 refuses --gid=0. Only pods with fsGroup 0 get this mount, so everyone who can
		// reach it is in that group, and can be given the group's rights.
		access.DirMode |= access.DirMode >> 3 & 0o7
		access.FileMode |= access.FileMode >> 3 & 0o7
	}
	return append(options,
		volume.Option{Name: "dir-mode", Value: fmt.Sprintf("%03o", uint32(access.DirMode))},
		volume.Option{Name: "file-mode", Value: fmt.Sprintf("%03o", uint32(access.FileMode))})
}

// watchWorkers is for a mount-s3 that has begun to exit. After a signal it goes on serving, and
// may hold uploads, until its connection ends. Once its workers are gone it can hang for ever.
func (m *mountpoint) watchWorkers() {
	ticker := time.NewTicker(workerPollInterval)
	defer ticker.Stop()
	for idle := 0; idle < 2; {
		select {
		case <-m.Done():
			return
		case <-ticker.C:
		}
		if idle++; hasWorkers(m.cmd.Process.Pid) {
			idle = 0
		}
	}
	m.kill("stopped serving and hung in its exit")
}

func hasWorkers(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/comm", pid))
	return slices.ContainsFunc(threads, func(file string) bool {
		name, _ := os.ReadFile(file)
		return strings.HasPrefix(string(name), "fuse-worker-")
	})
}

// uploads has no Pending: until mount-s3 has stored a file, the kernel waits for its answer.
func (m *mountpoint) uploads(context.Context) (protocol.Uploads, error) {
	// One part can take minutes on a slow link. The mounter's own sockets are the store guard's.
	sockets := readSendQueues(m.cmd.Process.Pid, os.Getpid())
	m.uploadMu.Lock()
	defer m.uploadMu.Unlock()
	if len(m.inFlight) > 0 && !m.retrying && sockets.movedSince(m.sockets) {
		m.progress++
	}
	m.sockets = sockets
	return protocol.Uploads{Names: firstNames(slices.Collect(maps.Values(m.inFlight))), Progress: m.progress}, nil
}

func firstNames(names []string) []string {
	slices.Sort(names)
	return names[:min(len(names), protocol.MaxLines)]
}
