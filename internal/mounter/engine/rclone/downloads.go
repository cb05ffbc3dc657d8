package rclone

import (
	"slices"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// downloadFailed looks after a changed file whose other parts are still in the store.
//
// rclone fetches those after the close. If it cannot, it never queues the file, and deletes it at
// the next open. A new rclone fetches them again, so this one is ended before it gives up.
func (r *rclone) downloadFailed(file, message string) {
	if dirty, err := dirtyFiles(r.Config); err != nil || !dirty[file] {
		return
	}
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(message, word) })
	}
	resuming := true
	select {
	case <-r.Ready():
		resuming = false
	default:
	}
	// The keys have just listed the bucket at a start, so a refusal then is about this object.
	if says("NoSuchKey", "object not found", "GLACIER") || resuming && says("StatusCode: 403") {
		r.Tell(protocol.UploadFailed, file,
			"a change to a file cannot be stored, as its earlier content is deleted, archived or not readable; write the whole file again")
		return
	}
	r.KillFor("could not download the earlier content of a changed file, and was ended so that the change is kept")
}
