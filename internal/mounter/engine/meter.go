package engine

import (
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/procfs"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/guard"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// Meter turns readings of counters into one count that moves whenever any of them does.
type Meter struct {
	mu       sync.Mutex
	progress uint64
	traffic  uint64
	queues   sendQueues
}

// Guarded describes the uploads of an engine behind the guard. Progress is what the store has taken.
func (m *Meter) Guarded(traffic guard.Traffic, v *volume.Volume) protocol.Uploads {
	var queues sendQueues
	if traffic.Sending {
		queues = readSendQueues(os.Getpid())
	}
	var names []string
	for _, path := range traffic.Unfinished {
		key := strings.TrimPrefix(path, "/"+v.Bucket+"/")
		names = append(names, strings.TrimPrefix(strings.TrimPrefix(key, "/"), v.Prefix))
	}
	return protocol.Uploads{Names: FirstNames(names), Progress: m.observe(traffic.Progress, queues)}
}

// Direct describes the uploads of a process that talks to the store itself, by a count of its own.
func (m *Meter) Direct(traffic uint64, pid int) protocol.Uploads {
	return protocol.Uploads{Progress: m.observe(traffic, readSendQueues(pid))}
}

// observe takes the send queues too, since on a slow link they are all that moves for minutes.
func (m *Meter) observe(traffic uint64, queues sendQueues) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if traffic != m.traffic || queues.movedSince(m.queues) {
		m.progress++
	}
	m.traffic, m.queues = traffic, queues
	return m.progress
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
