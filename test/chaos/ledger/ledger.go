package ledger

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

// Writer is what is known of a workload after the run.
type Writer struct {
	Pod            string
	Bucket, Prefix string
	Created        time.Time
	Log            string
	// Losses are the mount pods of its volume and node that the run destroyed.
	Losses []Loss
}

// Loss is the life of a mount pod that was destroyed.
type Loss struct{ Created, Lost time.Time }

// Promised returns the files that must be in S3. Mountpoint promises each file whose fsync
// succeeded. rclone promises the files of a pod that ended cleanly on a mount pod that was not lost.
func (w Writer) Promised(engine v1alpha1.Engine) []data.Ack {
	acks := data.ParseAcks(w.Log)
	if !volume.Traits(engine).QueuesWrites {
		return slices.DeleteFunc(acks, func(ack data.Ack) bool { return !ack.Synced })
	}
	_, rest, _ := strings.Cut(w.Log, data.End)
	ended, err := time.Parse(time.RFC3339Nano, strings.TrimSpace(rest))
	if err != nil || slices.ContainsFunc(w.Losses, func(l Loss) bool { return l.Created.Before(ended) && l.Lost.After(w.Created) }) {
		return nil
	}
	return acks
}

// Verify reads every promised file with get. It returns their number, and a line for each that
// is missing or not whole.
func Verify(engine v1alpha1.Engine, writers []Writer, get func(bucket, key string) ([]byte, error)) (promised int, problems []string) {
	for _, w := range writers {
		for _, ack := range w.Promised(engine) {
			promised++
			content, err := get(w.Bucket, w.Prefix+ack.Name)
			if err == nil {
				err = data.Check(ack.Name, ack.Size, content)
			}
			if err != nil {
				problems = append(problems, fmt.Sprintf("pod %s wrote s3://%s/%s%s: %v", w.Pod, w.Bucket, w.Prefix, ack.Name, err))
			}
		}
	}
	return promised, problems
}
