// Package s3fs drives s3fs, which runs ordinary programs and stores a file when it is closed.
//
// The program touches neither the kernel nor the store itself:
//
//	kernel ── relay ── s3fs ── objects ── guard.Signer ── store
package s3fs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine/s3fs/fusermount"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine/s3fs/objects"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine/s3fs/relay"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/guard"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	mib             = 1 << 20
	defaultPartSize = 10 * mib
	maxParts        = 10_000
	// parallel is how many parts of a file are sent or fetched at once.
	parallel        = 5
	defaultAttempts = 10
)

// Driver runs s3fs.
var Driver = engine.Driver{
	New:      func(e *engine.Engine) engine.Dialect { return &s3fs{Engine: e} },
	Versions: []string{"1.95"},
}

type s3fs struct {
	*engine.Engine
	space space
	meter engine.Meter
	store *objects.Objects
}

func (s *s3fs) Command() (args, env []string, err error) {
	v, part := s.Volume, partSize(s.Volume)
	if s.space, err = newSpace(s.Config, part); err != nil {
		return nil, nil, err
	}
	if room, least := s.space.room(), parallel*part; room < least {
		return nil, nil, fmt.Errorf("its temporary directory has room for %d MiB, and needs %d MiB; %s", room/mib, least/mib, s.space.fix)
	}
	// libfuse wants an empty directory to mount on, though it never does.
	target := filepath.Join(s.RunDir, "unused")
	if err := cmp.Or(os.Mkdir(target, 0o700), fusermount.Install(s.RunDir)); err != nil {
		return nil, nil, err
	}
	// No program sets an access time that is centuries away.
	spoiled := 1<<33 + rand.Uint64N(1<<29)
	s.store = objects.New(objects.Config{
		Volume: v, Store: s.Signer, Attempts: attempts(v), TTL: metadataTTL(v), Spoiled: spoiled, Refused: s.refused, Unanswered: s.unanswered,
	})
	endpoint, err := guard.Listen(s.store, s.Unreachable)
	if err != nil {
		return nil, nil, err
	}
	s.AtExit(func() { _ = endpoint.Close() })
	between, socket, err := relay.Start(relay.Config{
		GID: v.Access.GID, MaxSize: maxParts * part, Prefetch: parallel * part, Room: s.space.room, Spoiled: spoiled,
		LookingUp: s.store.LookingUp, Creating: s.store.Creating, Ready: s.MarkReady, Tell: s.explain, Limit: s.Limit,
	}, s.Fuse)
	if err != nil {
		return nil, nil, err
	}
	s.AtExit(between.Close)
	s.Fuse = socket
	env = []string{"PATH=" + s.RunDir, "AWS_ACCESS_KEY_ID=" + endpoint.Key, "AWS_SECRET_ACCESS_KEY=unused"}
	return []string{guard.BucketAlias + ":/" + v.Prefix, target, "-f", "-o", strings.Join(options(v, endpoint.URL, s.space), ",")}, env, nil
}

// options hold no text of the user's, in which a comma would start another.
func options(v *volume.Volume, url string, space space) []string {
	options := []string{
		"auto_unmount", "url=" + url, "use_path_request_style", "sigv4", "listobjectsv2", "no_time_stamp_msg",
		"tmpdir=" + space.dir, fmt.Sprint("ensure_diskfree=", space.floor/mib),
		fmt.Sprint("multipart_size=", partSize(v)/mib), fmt.Sprint("parallel_count=", parallel),
		fmt.Sprint("retries=", attempts(v)), fmt.Sprint("stat_cache_expire=", int(metadataTTL(v).Seconds())),
		// Otherwise a look-up that has failed is remembered as a missing file.
		"disable_noobj_cache",
		// Otherwise each 5 GiB of a file replace the object before the file is closed.
		"max_dirty_data=-1",
	}
	if v.Options.Has("debug") {
		options = append(options, "dbglevel=info")
	}
	return options
}

// partSize is a whole number of MiB.
func partSize(v *volume.Volume) uint64 {
	write, _ := v.Options.Get("write-part-size")
	both, _ := v.Options.Get("part-size")
	size, _ := strconv.ParseUint(cmp.Or(write, both), 10, 64)
	return (cmp.Or(size, defaultPartSize) + mib - 1) / mib * mib
}

func attempts(v *volume.Volume) int { return cmp.Or(v.MaxAttempts, defaultAttempts) }

func metadataTTL(v *volume.Volume) time.Duration {
	ttl, _ := v.Options.Get("metadata-ttl")
	seconds, _ := strconv.Atoi(ttl)
	if ttl == "indefinite" {
		seconds = math.MaxInt32
	}
	return time.Duration(max(1, min(seconds, math.MaxInt32))) * time.Second
}

// Read passes the log on. Nothing depends on it.
func (s *s3fs) Read(line []byte) string { return string(line) }

// Uploads has no Pending: until s3fs has stored a file, the kernel waits for its answer.
func (s *s3fs) Uploads(context.Context) (protocol.Uploads, error) {
	return s.meter.Guarded(s.Signer.Traffic(), s.Volume), nil
}

var versionPattern = regexp.MustCompile(`V(\d+\.\d+)`)

func (s *s3fs) Version(ctx context.Context) (string, error) {
	output, err := exec.CommandContext(ctx, s.Program, "--version").Output()
	if match := versionPattern.FindSubmatch(output); match != nil {
		return string(match[1]) + ".0", nil
	}
	return strings.TrimSpace(string(output)), err
}

func (s *s3fs) refused(method, file, reason string) {
	meaning := engine.StoreRefusal(reason)
	switch {
	case method == http.MethodPut || method == http.MethodPost:
		// A failure of the store's own is tried again, and may pass.
		if meaning != "" || strings.HasSuffix(reason, http.StatusText(http.StatusBadRequest)) {
			s.Tell(protocol.Refused, file, "a write failed, and the file was not stored: "+engine.UploadFailure(reason))
		}
	case meaning == "":
	case method == http.MethodDelete:
		s.Tell(protocol.Refused, file, "a delete failed: "+meaning)
	default:
		s.Tell(protocol.Refused, file, engine.ReadFailure(reason))
	}
}

func (s *s3fs) unanswered(file string, cause error) {
	if errors.Is(cause, objects.ErrStoreFails) {
		s.Tell(protocol.Refused, file, "a read failed: the store answers with errors of its own; check its log and its load")
	} else {
		s.Tell(protocol.Refused, file, engine.ReadUnanswered)
	}
}

func (s *s3fs) explain(trouble relay.Trouble) {
	switch trouble {
	case relay.IOError:
		s.store.CallFailed()
	case relay.NoSpace:
		s.Tell(protocol.Refused, "", "a call failed with ENOSPC, and the object is as it was before: s3fs keeps each open file in a temporary directory, which is full; "+s.space.fix)
	case relay.TooLarge:
		s.Tell(protocol.Refused, "", "a write was refused: the file has reached 10,000 parts; raise the mount option write-part-size")
	case relay.ChangedElsewhere:
		s.Tell(protocol.Refused, "", "a call failed with ESTALE: another client has changed a file that is open on this node; close it in all pods of the node, and open it again")
	case relay.HardLink:
		s.Tell(protocol.Refused, "", "a call to link was refused: no engine has hard links; copy the file or use a symbolic link, unless the program does so by itself, as git does")
	case relay.LateFailure:
		s.Tell(protocol.UploadFailed, "", "a mapped file was not stored although its close had succeeded: "+engine.UploadFailure("")+", and call msync before munmap")
	}
}
