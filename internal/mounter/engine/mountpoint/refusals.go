package mountpoint

import (
	"slices"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// AppendRefused is also what the store guard's refusal means.
const (
	AppendRefused = "an append or a change in place was refused, as is touch on a stored file: Mountpoint only replaces whole files; open the file with O_TRUNC" + engine.OrS3FS

	overwriteRefused = "an overwrite or append was refused: the volume does not allow changing a file; add the mount option allow-overwrite to replace whole files" + engine.OrS3FS + " to append"
	// The log does not say which attribute it was.
	setattrRefused = "a chown, chmod, truncate or change of times was refused: Mountpoint keeps no owners, modes or times, and cannot change what is stored; " +
		"in place of chown, set the pod's fsGroup or the mount options uid and gid; copy without attributes, as with cp -r or tar -m" + engine.OrS3FS
)

// refusals maps what mount-s3 logs for a FUSE operation to a cause and a fix that name no file.
var refusals = []struct {
	operations []string
	sign       string
	message    string
}{
	{[]string{"unlink"}, "Deletes are disabled", "a delete was refused: the volume does not allow it; add the mount option allow-delete"},
	{[]string{"unlink"}, "cannot be unlinked while being written", "a delete was refused: the file is still being written; close it first" + engine.OrS3FS},
	{[]string{"setattr"}, "file overwrite is disabled", overwriteRefused},
	{[]string{"open"}, "is not writable while being read", "an overwrite was refused: the file is open for reading; close it first" + engine.OrS3FS},
	{[]string{"open"}, "is already being written", "a second writer was refused: Mountpoint allows one for each file; close the file first" + engine.OrS3FS},
	{[]string{"open"}, "is not readable while being written", "a read was refused: the file is still being written; close it first" + engine.OrS3FS},
	{[]string{"open"}, "O_SYNC and O_DSYNC", "an open with O_SYNC or O_DSYNC was refused: Mountpoint uploads on close; call fsync once at the end" + engine.OrS3FS},
	{[]string{"open"}, "failed with errno 12:", "an open failed with ENOMEM: Mountpoint limits the files that are open for writing by its memory; write fewer at once, or raise the mount pod's memory limit"},
	{[]string{"read"}, "not open for reads", "a read was refused: under Mountpoint an open file is either read or written; open it again" + engine.OrS3FS},
	{[]string{"write"}, "not open for writes", AppendRefused},
	{[]string{"write"}, "out-of-order write", "a random write was refused, and the file was not stored: Mountpoint writes files from start to end; write to a local disk and copy the file" + engine.OrS3FS},
	{[]string{"write"}, "upload already completed", "a write after fsync or close was refused: under Mountpoint either ends the file; call fsync only once, at the end" + engine.OrS3FS},
	{[]string{"write"}, "exceeded maximum upload size", "a write was refused: the file has reached 10,000 parts; raise the mount option write-part-size"},
	{[]string{"rename"}, "is a directory and cannot be renamed", "a rename was refused: Mountpoint cannot rename directories; move the files one by one" + engine.OrS3FS},
	{[]string{"rename"}, "cannot be renamed while being written", `a rename was refused: the file, or the one that it would replace, is still being written, as in safetensors.save_file; use the attribute engine: s3fs, or close the file first and set renameByCopy: "true"`},
	{[]string{"rename"}, "is not supported on this bucket", `a rename was refused, and both files are intact: this bucket cannot rename; set the attribute renameByCopy: "true"` + engine.OrS3FS},
	{[]string{"rename"}, "HTTP_INVALID_HEADER_VALUE", "a rename was refused: Mountpoint cannot send a name with a control character in it; copy the file and delete it" + engine.OrS3FS},
	{[]string{"rename"}, "flag RENAME_", "a rename that exchanges two files was refused: S3 cannot do that; rename them one after the other"},
	{[]string{"rmdir"}, "remote directory cannot be removed", "a directory could not be removed: under Mountpoint it goes by itself with its last object; delete only the files in it" + engine.OrS3FS},
	{[]string{"setattr"}, "attributes cannot be modified", setattrRefused},
	{[]string{"symlink"}, "not supported", engine.SymlinkRefused},
	{[]string{"link"}, "not supported", "a hard link was refused: an object has one name; copy the file"},
}

// uploadFailure knows the causes that are particular to mount-s3.
func uploadFailure(text string, options volume.Options) string {
	const useGuard = `; remove the attribute storeGuard: "false", so that the store guard makes up for that` + engine.OrS3FS
	switch {
	case options.WithoutChecksums() && strings.Contains(text, "Request canceled"):
		return "Mountpoint cannot store an empty file without checksums; remove the mount option upload-checksums=off" + engine.OrS3FS
	case strings.Contains(text, store.UnknownTrailer):
		return "the store does not take Mountpoint's checksums" + useGuard
	case strings.Contains(text, "Empty body"):
		return "the store does not take the empty part of an empty file" + useGuard
	}
	return engine.UploadFailure(text)
}

// explainFailure returns an empty message for a line that is no news to the workload's owner.
func explainFailure(line logLine, options volume.Options) (protocol.NoticeKind, string) {
	if !line.endsCall() {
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
	case line.span == "rename" && strings.Contains(line.message, "already exists") && !options.Has("allow-overwrite"):
		// With that option it is the program that has asked to replace nothing.
		return protocol.Refused, "a rename onto an existing file was refused: the volume does not allow changing a file; add the mount option allow-overwrite"
	case strings.Contains(line.message, "upload already aborted"):
	case line.span == "release":
		return protocol.UploadFailed, "a file was not stored although its close had succeeded: " + uploadFailure(line.message, options)
	case strings.Contains(line.message, "put request failed"):
		return protocol.Refused, "a write failed, and the file was not stored: " + uploadFailure(line.message, options)
	case slices.Contains([]string{"lookup", "getattr", "open", "read", "readdir", "readdirplus"}, line.span):
		return protocol.Refused, engine.ReadFailure(line.message)
	case line.span == "unlink" && engine.StoreRefusal(line.message) != "":
		return protocol.Refused, "a delete failed: " + engine.StoreRefusal(line.message)
	}
	return "", ""
}
