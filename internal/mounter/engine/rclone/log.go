package rclone

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

type logLine struct {
	Time    string `json:"time"`
	Level   string `json:"level"`
	Message string `json:"msg"`
	Object  string `json:"object"`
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
	if ofNode && readsListing(line.Message) {
		r.listings.used(line.Object)
	}
	if !verbose && (line.Level == "debug" || line.Level == "info") {
		return ""
	}
	switch {
	case strings.HasPrefix(line.Message, "vfs cache: failed to upload"):
		// The file is not lost yet, so this is not UploadFailed.
		r.Tell(protocol.Refused, line.Object,
			"a closed file is not stored yet, and rclone tries again while the mount lasts: "+engine.UploadFailure(line.Message))
	case strings.HasPrefix(line.Message, "symlinks not supported"):
		r.Tell(protocol.Refused, line.Object, "a link was refused: S3 has no symbolic or hard links; copy the file")
	case strings.HasPrefix(line.Message, "File.Remove file error") && engine.StoreRefusal(line.Message) != "":
		r.Tell(protocol.Refused, line.Object, "a delete failed: "+engine.StoreRefusal(line.Message))
	}
	if line.Object != "" {
		line.Message = line.Object + ": " + line.Message
	}
	return line.Time + " " + strings.ToUpper(line.Level) + " " + strings.Join(strings.Fields(line.Message), " ")
}
