package mountpoint

import (
	"cmp"
	"context"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/procfs"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// meter turns readings of counters into one count that moves whenever any of them does.
type meter struct {
	mu       sync.Mutex
	progress uint64
	traffic  uint64
	queues   sendQueues
}

// Uploads has no Pending: until mount-s3 has stored a file, the kernel waits for its answer.
//
// Behind the guard, progress is what the store has taken. Otherwise it is any answer from the store,
// even a refusal. That errs towards waiting, and only until mount-s3 has used up its attempts.
func (m *mountpoint) Uploads(context.Context) (protocol.Uploads, error) {
	if m.Guarded == nil {
		return protocol.Uploads{Progress: m.meter.observe(bytesReceived(m.Pid()), readSendQueues(m.Pid()))}, nil
	}
	traffic := m.Guarded()
	var queues sendQueues
	if traffic.Sending {
		queues = readSendQueues(os.Getpid())
	}
	var names []string
	for _, path := range traffic.Unfinished {
		key := strings.TrimPrefix(path, "/"+m.Volume.Bucket+"/")
		names = append(names, strings.TrimPrefix(strings.TrimPrefix(key, "/"), m.Volume.Prefix))
	}
	return protocol.Uploads{Names: engine.FirstNames(names), Progress: m.meter.observe(traffic.Progress, queues)}, nil
}

// observe takes the send queues too, since on a slow link they are all that moves for minutes.
func (m *meter) observe(traffic uint64, queues sendQueues) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if traffic != m.traffic || queues.movedSince(m.queues) {
		m.progress++
	}
	m.traffic, m.queues = traffic, queues
	return m.progress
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

// sendQueues holds, by inode, how many bytes each TCP socket's peer has yet to acknowledge.
// Unlike the kernel's byte counters, it can be read without any privilege.
type sendQueues map[uint64]uint64

// readSendQueues is for a process in this network namespace. It leaves out what it cannot read.
func readSendQueues(pid int) sendQueues {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	owned := map[string]bool{}
	if process, err := proc.Proc(pid); err == nil {
		targets, _ := process.FileDescriptorTargets()
		for _, target := range targets {
			owned[strings.Trim(target, "socket:[]")] = true
		}
	}
	v4, _ := proc.NetTCP()  //nolint:staticcheck // its replacement needs netlink
	v6, _ := proc.NetTCP6() //nolint:staticcheck // as above
	queues := sendQueues{}
	for _, socket := range append(v4, v6...) {
		if socket.St == established && owned[strconv.FormatUint(socket.Inode, 10)] {
			queues[socket.Inode] = socket.TxQueue
		}
	}
	return queues
}

const established = 1

// movedSince reports whether a peer has taken data from a socket that both readings have.
func (q sendQueues) movedSince(earlier sendQueues) bool {
	for inode, now := range q {
		if before := earlier[inode]; before > 0 && before != now {
			return true
		}
	}
	return false
}
