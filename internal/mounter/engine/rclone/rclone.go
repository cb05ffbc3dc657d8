// Package rclone drives rclone, which keeps written files on the mount pod's disk and uploads them later.
package rclone

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	// remoteName is also a directory of the write cache, so changing it would orphan queued uploads.
	remoteName      = "store"
	defaultPartSize = "8388608"
)

// Driver runs rclone.
var Driver = engine.Driver{New: newRclone, Leftovers: leftovers, Versions: []string{"1.73"}}

type rclone struct {
	*engine.Engine
	control  *control
	listings *listings
	renames  renames
	meter    transferMeter
}

func newRclone(e *engine.Engine) engine.Dialect {
	r := &rclone{Engine: e, control: &control{client: socketClient(filepath.Join(e.RunDir, "control")), fs: remotePath(e.Volume)}}
	r.listings = newListings(listingTTL(e.Volume), r.control)
	return r
}

func (r *rclone) Command() (args, env []string, err error) {
	if err := r.mendRecords(); err != nil {
		return nil, nil, err
	}
	left, err := dirtyFiles(r.Config)
	if err != nil {
		return nil, nil, err
	}
	if err := os.WriteFile(filepath.Join(r.RunDir, "rclone.conf"), []byte(remote(r.Config)), 0o600); err != nil {
		return nil, nil, err
	}
	// rclone says that it has mounted in the way that it would tell systemd.
	address := &net.UnixAddr{Net: "unixgram", Name: filepath.Join(r.RunDir, "notify")}
	notify, err := net.ListenUnixgram(address.Net, address)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(r.Lifetime(), func() {
		_ = notify.Close()
		r.control.close()
	})
	go r.awaitReady(notify, left)
	go r.listings.run(r.Lifetime())
	return arguments(r.Config), []string{"NOTIFY_SOCKET=" + address.Name}, nil
}

func (r *rclone) Version(ctx context.Context) (string, error) { return r.control.version(ctx) }

func (r *rclone) ForgetKeys(ctx context.Context) error { return r.control.renewClient(ctx) }

func (r *rclone) awaitReady(notify *net.UnixConn, left map[string]bool) {
	for message := make([]byte, 512); ; {
		n, err := notify.Read(message)
		if err != nil {
			return
		}
		if bytes.Contains(message[:n], []byte("READY=1")) {
			r.serveAfterResuming(left)
			return
		}
	}
}

// remote writes the configuration file. No value in it can hold a line break or a space,
// and the bucket and the prefix are not in it.
func remote(config engine.Config) string {
	v := config.Volume
	option := func(name string) string {
		value, _ := v.Options.Get(name)
		return value
	}
	provider := "Other"
	// As AWS, rclone would ignore force_path_style. Directory buckets have no such addresses.
	if v.OnAWS() && (!v.PathStyle || v.DirectoryBucket()) {
		provider = "AWS"
	}
	partSize := cmp.Or(option("write-part-size"), option("part-size"), defaultPartSize) + "B"
	var file strings.Builder
	file.WriteString("[" + remoteName + "]\n")
	for _, setting := range [][2]string{
		{"type", "s3"},
		{"provider", provider},
		{"endpoint", v.Endpoint},
		{"region", config.Region},
		{"env_auth", strconv.FormatBool(!v.Anonymous)},
		{"force_path_style", strconv.FormatBool(v.PathStyle)},
		// Otherwise the first write creates a missing bucket.
		{"no_check_bucket", "true"},
		// Otherwise a renewed listing drops a directory that has no stored file, with the unsent ones in it.
		{"directory_markers", strconv.FormatBool(!v.ReadOnly)},
		// A bucket can encrypt by default, and its ETags are then no MD5s.
		{"use_multipart_etag", "false"},
		{"list_version", "2"},
		{"list_url_encode", strconv.FormatBool(v.OnAWS())},
		{"chunk_size", partSize},
		{"upload_cutoff", partSize},
		{"directory_bucket", strconv.FormatBool(v.DirectoryBucket())},
		{"requester_pays", strconv.FormatBool(v.Options.Has("requester-pays"))},
		{"use_dual_stack", strconv.FormatBool(v.Options.Has("dual-stack"))},
		{"use_accelerate_endpoint", strconv.FormatBool(v.Options.Has("transfer-acceleration"))},
		{"storage_class", option("storage-class")},
		{"server_side_encryption", option("sse")},
		{"sse_kms_key_id", option("sse-kms-key-id")},
	} {
		if setting[1] != "" {
			file.WriteString(setting[0] + " = " + setting[1] + "\n")
		}
	}
	return file.String()
}

func remotePath(v *volume.Volume) string { return remoteName + ":" + v.Bucket + "/" + v.Prefix }

func needsTrace(v *volume.Volume) bool { return listingTTL(v) > 0 || v.Options.Has("debug") }

func arguments(config engine.Config) []string {
	v := config.Volume
	args := []string{
		"mount2", "--config=" + filepath.Join(config.RunDir, "rclone.conf"),
		"--rc", "--rc-no-auth", "--rc-addr=unix://" + filepath.Join(config.RunDir, "control"),
		"--allow-non-empty", "--allow-other", "--user-agent=" + config.UserAgent,
		// With 0, a failed upload would not be tried again. The wait also lets a program rename its
		// temporary file first: an upload that a rename interrupts can leave the old name behind.
		"--vfs-write-back=1s",
		// rclone would delete an object whose ETag or size is not what it has just sent, as happens under
		// encryption, or when another writer comes next. The store still checks each upload's Content-MD5.
		"--ignore-checksum", "--ignore-size",
		// It would also fail the close of a file that was read, if the ETag is not its MD5.
		"--no-checksum",
		// The file's own time would cost a request for each entry of a listing.
		"--use-server-modtime", "--no-unicode-normalization",
		// See listings.
		"--dir-cache-time=100000h", "--poll-interval=0", "--use-json-log",
	}
	if needsTrace(v) || config.TakesOver {
		args = append(args, "--log-level=DEBUG")
	}
	if v.ReadOnly {
		args = append(args, "--read-only")
	}
	if config.CABundle != "" {
		args = append(args, "--ca-cert="+config.CABundle)
	}
	if v.MaxAttempts > 0 {
		args = append(args, "--low-level-retries="+strconv.Itoa(v.MaxAttempts))
	}
	for _, name := range []string{"part-size", "read-part-size"} {
		if size, ok := v.Options.Get(name); ok {
			args = append(args, "--vfs-read-chunk-size="+size+"B")
		}
	}
	args = append(append(args, accessArguments(v.Access)...), cacheArguments(config)...)
	return append(args, "--", remotePath(v), engine.FusePath)
}

func accessArguments(access volume.Access) []string {
	if !access.AllowOther {
		// rclone admits every uid, so the kernel has to keep them out by the directories' mode.
		access.DirMode &= 0o700
	}
	args := []string{"--umask=0", fmt.Sprintf("--dir-perms=%03o", uint32(access.DirMode)), fmt.Sprintf("--file-perms=%03o", uint32(access.FileMode))}
	if access.UID != nil {
		args = append(args, "--uid="+strconv.FormatInt(*access.UID, 10))
	}
	if access.GID != nil {
		args = append(args, "--gid="+strconv.FormatInt(*access.GID, 10))
	}
	return args
}

func cacheArguments(config engine.Config) []string {
	args := []string{"--vfs-cache-poll-interval=10s"}
	cache := config.Volume.Cache
	if cache == nil {
		// An uploaded file leaves the node's disk soon. One that is open or not yet stored always stays.
		return append(args, "--cache-dir="+writeCacheDir(config), "--vfs-cache-mode=writes", "--vfs-cache-max-age=1m")
	}
	args = append(args, "--cache-dir="+config.CacheDir, "--vfs-cache-mode=full", "--vfs-cache-max-age=100000h", "--vfs-cache-min-free-space=256Mi")
	if cache.MaxMiB != nil {
		args = append(args, fmt.Sprintf("--vfs-cache-max-size=%dMi", max(*cache.MaxMiB, 1)))
	}
	return args
}
