package rclone

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const renamedInCache = "vfs cache: renamed in cache to "

type logLine struct {
	Time    string `json:"time"`
	Level   string `json:"level"`
	Message string `json:"msg"`
	Object  string `json:"object"`
}

// follow acts on what rclone says that it does.
func (r *rclone) follow(line logLine, ofNode bool) {
	if r.renames.crossed(line, ofNode) {
		r.Tell(protocol.UploadFailed, line.Object, "a file was renamed just as its upload ended, so its new name may be missing "+
			"from the store or have its earlier content; check the object and write the file again, and use engine: s3fs for programs that rename")
	}
	switch newName, renamed := strings.CutPrefix(line.Message, renamedInCache); {
	case ofNode && readsListing(line.Message):
		r.listings.used(line.Object)
	case strings.HasPrefix(line.Message, "vfs cache: queuing for upload"):
		r.listings.queued(r.Lifetime(), line.Object)
	case renamed:
		if name, err := strconv.Unquote(strings.TrimSpace(newName)); err == nil {
			r.listings.queued(r.Lifetime(), name)
		}
	case strings.HasPrefix(line.Message, "vfs cache: failed to download:"):
		r.downloadFailed(line.Object, line.Message)
	}
}

func (r *rclone) Read(raw []byte) string {
	verbose := r.Volume.Options.Has("debug")
	// Most lines trace a read or a write, and are not worth decoding.
	ofNode := bytes.Contains(raw, []byte(`"objectType":"*mount2.Node"`))
	if !verbose && !ofNode && bytes.Contains(raw, []byte(`"level":"debug"`)) {
		return ""
	}
	var line logLine
	if json.Unmarshal(raw, &line) != nil {
		return string(raw)
	}
	r.follow(line, ofNode)
	if !verbose && (line.Level == "debug" || line.Level == "info") {
		return ""
	}
	switch {
	case strings.HasPrefix(line.Message, "vfs cache: failed to upload"):
		// The file is not lost yet, so this is not UploadFailed.
		r.Tell(protocol.Refused, line.Object,
			"a closed file is not stored yet, and rclone tries again while the mount lasts: "+engine.UploadFailure(line.Message))
	case strings.HasPrefix(line.Message, "vfs cache: failed to open item") && strings.Contains(line.Message, "didn't Close file"):
		r.Tell(protocol.UploadFailed, line.Object, "rclone has dropped a change to a file that it could not complete; check the object, and write the file again")
	case strings.HasPrefix(line.Message, "symlinks not supported"):
		r.Tell(protocol.Refused, line.Object, engine.SymlinkRefused)
	case line.Level == "error" && readError.MatchString(line.Message) && engine.ReadFailure(line.Message) != "":
		r.Tell(protocol.Refused, line.Object, engine.ReadFailure(line.Message))
	case strings.HasPrefix(line.Message, "File.Remove file error") && engine.StoreRefusal(line.Message) != "":
		r.Tell(protocol.Refused, line.Object, "a delete failed: "+engine.StoreRefusal(line.Message))
	}
	if line.Object != "" {
		line.Message = line.Object + ": " + line.Message
	}
	return line.Time + " " + strings.ToUpper(line.Level) + " " + strings.Join(strings.Fields(line.Message), " ")
}

// readError matches the error that a program gets for a look-up, a listing or a read.
var readError = regexp.MustCompile(`^(IO error|Dir\.Stat error|vfs cache: failed to download).*(S3: (GetObject|HeadObject|ListObjects)|GLACIER)`)
