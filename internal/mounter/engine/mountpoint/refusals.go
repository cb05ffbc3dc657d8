package mountpoint

import (
	"slices"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const orRclone = ", or use the attribute engine: rclone"

// RenameRefused and AppendRefused are also what the store guard's refusals mean.
const (
	RenameRefused = "a rename was refused, and both files are intact: Mountpoint renames only in S3 Express One Zone; write to the final name" + orRclone
	AppendRefused = "an append or a change in place was refused: Mountpoint replaces whole files, and appends only in S3 Express One Zone with incremental-upload; open the file with O_TRUNC" + orRclone

	overwriteRefused = "an overwrite or append was refused: the volume does not allow changing a file; add the mount option allow-overwrite to replace whole files" + orRclone + " to append"
)

// refusals maps what mount-s3 logs for a FUSE operation to a cause and a fix that name no file.
var refusals = []struct {
	operations []string
	sign       string
	message    string
}{
	{[]string{"unlink"}, "Deletes are disabled", "a delete was refused: the volume does not allow it; add the mount option allow-delete"},
	{[]string{"setattr"}, "file overwrite is disabled", overwriteRefused},
	{[]string{"open"}, "is not writable while being read", "an overwrite was refused: the file is open for reading; close it first" + orRclone},
	{[]string{"open"}, "is already being written", "a second writer was refused: Mountpoint allows one for each file; close the file first" + orRclone},
	{[]string{"open"}, "is not readable while being written", "a read was refused: the file is still being written; close it first" + orRclone},
	{[]string{"open"}, "O_SYNC and O_DSYNC", "an open with O_SYNC or O_DSYNC was refused: Mountpoint uploads on close; call fsync once at the end" + orRclone},
	{[]string{"read"}, "not open for reads", "a read was refused: under Mountpoint an open file is either read or written; open it again" + orRclone},
	{[]string{"write"}, "not open for writes", AppendRefused},
	{[]string{"write"}, "out-of-order write", "a random write was refused, and the file was not stored: Mountpoint writes files from start to end; write to a local disk and copy the file" + orRclone},
	{[]string{"write"}, "upload already completed", "a write after fsync or close was refused: under Mountpoint either ends the file; call fsync only once, at the end" + orRclone},
	{[]string{"write"}, "exceeded maximum upload size", "a write was refused: the file has reached 10,000 parts; raise the mount option write-part-size"},
	{[]string{"rename"}, "is a directory and cannot be renamed", "a rename was refused: Mountpoint cannot rename directories; copy and delete" + orRclone},
	{[]string{"rename"}, "cannot be renamed while being written", RenameRefused},
	{[]string{"rename"}, "not supported", RenameRefused},
	{[]string{"rename"}, "allow-delete", "a rename was refused: the volume does not allow deletes; add the mount option allow-delete" + orRclone},
	{[]string{"rename"}, "already exists", "a rename onto an existing file was refused; add the mount option allow-overwrite"},
	{[]string{"rmdir"}, "remote directory cannot be removed", "a directory could not be removed: it goes by itself with its last object; delete the files in it"},
	{[]string{"setattr"}, "attributes cannot be modified", "a change to a file's mode, owner, times or size was refused: Mountpoint cannot change a stored file; copy without preserving attributes, such as with cp -r or tar -m --no-same-owner"},
	{[]string{"symlink", "link"}, "not supported", "a link was refused: S3 has no symbolic or hard links; copy the file"},
}

// explainFailure returns an empty message for a line that is no news to the workload's owner.
func explainFailure(line logLine, options volume.Options) (protocol.NoticeKind, string) {
	if !strings.HasPrefix(line.message, line.span+" failed") {
		return "", ""
	}
	for _, refusal := range refusals {
		if slices.Contains(refusal.operations, line.span) && strings.Contains(line.message, refusal.sign) {
			return protocol.Refused, refusal.message
		}
	}
	switch {
	case line.span == "open" && strings.HasSuffix(line.message, "is not writable"):
		if options.Has("allow-overwrite") {
			return protocol.Refused, AppendRefused
		}
		return protocol.Refused, overwriteRefused
	case strings.Contains(line.message, "upload already aborted"):
	case line.span == "release":
		return protocol.UploadFailed, "a file was not stored although its close had succeeded: " + engine.UploadFailure(line.message)
	case strings.Contains(line.message, "put request failed"):
		return protocol.Refused, "a write failed, and the file was not stored: " + engine.UploadFailure(line.message)
	case line.span == "unlink" && engine.StoreRefusal(line.message) != "":
		return protocol.Refused, "a delete failed: " + engine.StoreRefusal(line.message)
	}
	return "", ""
}
