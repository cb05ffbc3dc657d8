package mountpoint

import (
	"cmp"
	"context"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// Uploads has no Pending: until mount-s3 has stored a file, the kernel waits for its answer.
//
// Behind the guard, progress is what the store has taken. Otherwise it is any answer from the store,
// even a refusal. That errs towards waiting, and only until mount-s3 has used up its attempts.
func (m *mountpoint) Uploads(context.Context) (protocol.Uploads, error) {
	if m.Guarded == nil {
		return m.meter.Direct(bytesReceived(m.Pid()), m.Pid()), nil
	}
	return m.meter.Guarded(m.Guarded(), m.Volume), nil
}

// bytesReceived is the kernel's count of what the network threads of mount-s3 have read. Its other
// threads read even while no upload moves, so they count only in a release that names its threads otherwise.
func bytesReceived(pid int) uint64 {
	var network, all uint64
	threads, _ := procfs.AllThreads(pid)
	for _, thread := range threads {
		counters, _ := thread.IO()
		all += counters.RChar
		if name, _ := thread.Comm(); strings.HasPrefix(name, "AwsEventLoop") {
			network += counters.RChar
		}
	}
	return cmp.Or(network, all)
}
