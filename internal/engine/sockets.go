package engine

import (
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// sendQueues holds, by inode, how many bytes each TCP socket's peer has yet to acknowledge.
// Unlike the kernel's byte counters, it can be read without any privilege.
type sendQueues map[uint64]uint64

// readSendQueues is for processes in this network namespace. It leaves out what it cannot read.
func readSendQueues(pids ...int) sendQueues {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	owned := map[string]bool{}
	for _, pid := range pids {
		if process, err := proc.Proc(pid); err == nil {
			targets, _ := process.FileDescriptorTargets()
			for _, target := range targets {
				owned[strings.Trim(target, "socket:[]")] = true
			}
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
