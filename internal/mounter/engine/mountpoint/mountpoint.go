// Package mountpoint drives mount-s3, Mountpoint for Amazon S3.
package mountpoint

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	workerPollInterval = 100 * time.Millisecond
	usualThreads       = 16
)

// Driver runs mount-s3.
var Driver = engine.Driver{
	New:      func(e *engine.Engine) engine.Dialect { return &mountpoint{Engine: e, files: newOpenFiles()} },
	Versions: []string{"1.23"},
}

type mountpoint struct {
	*engine.Engine
	watchOnce sync.Once
	meter     engine.Meter
	files     openFiles
}

func (m *mountpoint) Command() (args, env []string, err error) {
	env = []string{"NO_COLOR=1"}
	if attempts := m.Volume.MaxAttempts; attempts > 0 {
		env = append(env, "AWS_MAX_ATTEMPTS="+strconv.Itoa(attempts))
	}
	if size := m.Volume.Reading.RequestSize(); size > 0 {
		// mount-s3 puts a large answer together in several new buffers. By default glibc gives those back to
		// the kernel each time, and faulting them in again costs a read in order a fifth of its speed.
		env = append(env, fmt.Sprintf("GLIBC_TUNABLES=glibc.malloc.mmap_threshold=%d:glibc.malloc.trim_threshold=%d", 2*size, 4*size))
	}
	if filter := m.logFilter(); filter != "" {
		env = append(env, "MOUNTPOINT_LOG="+filter)
	}
	return arguments(m.Config, os.Getegid()), env, nil
}

func (m *mountpoint) Version(ctx context.Context) (string, error) {
	output, err := exec.CommandContext(ctx, m.Program, "--version").Output()
	return strings.TrimPrefix(strings.TrimSpace(string(output)), m.Program+" "), err
}

// arguments never has --read-only, which mount-s3 refuses with a descriptor: the kernel enforces it.
func arguments(config engine.Config, ownGID int) []string {
	v := config.Volume
	options := volume.Options{{Name: "foreground"}}
	add := func(name, value string) {
		if value != "" {
			options = append(options, volume.Option{Name: name, Value: value})
		}
	}
	if !v.Options.Has("log-metrics") {
		options = append(options, volume.Option{Name: "log-metrics"})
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
	if v.Reading.ReadAhead > 0 && !v.Options.Has("max-threads") {
		// Each request of a read-ahead takes a thread while it waits for those before it. The usual number must be left for all else.
		add("max-threads", strconv.Itoa(volume.ReadQueue+usualThreads))
	}
	var args []string
	for _, option := range slices.Concat(options, accessOptions(v.Access, ownGID), v.Options) {
		args = append(args, option.Argument())
	}
	return append(args, "--", v.Bucket, engine.FusePath)
}

func accessOptions(access volume.Access, ownGID int) volume.Options {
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
		if idle++; hasWorkers(m.Pid()) {
			idle = 0
		}
	}
	m.KillFor("stopped serving and hung in its exit")
}

func hasWorkers(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/comm", pid))
	return slices.ContainsFunc(threads, func(file string) bool {
		name, _ := os.ReadFile(file)
		return strings.HasPrefix(string(name), "fuse-worker-")
	})
}
