package node

import (
	"slices"
	"time"

	"github.com/go-logr/logr"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
)

// outlastWorkloads returns once no container has a volume, and the engines have answered the last
// close. At a node's shutdown the mounters serve until the plugin has gone.
func outlastWorkloads(host *handover.Host, log logr.Logger) {
	log.Info("The node is shutting down; waiting for the containers that have a volume")
	for ; ; time.Sleep(250 * time.Millisecond) {
		snapshot, err := host.Scan(time.Now())
		if err == nil && !snapshot.InContainers() && !requestsWaiting() {
			return
		}
	}
}

func requestsWaiting() bool {
	table, err := handover.OwnTable()
	return err != nil || slices.ContainsFunc(table, func(m *handover.Mount) bool {
		if _, ours := m.Connection(); !ours {
			return false
		}
		// A connection that has ended has no count.
		waiting, _ := fuse.Waiting(m.Device())
		return waiting > 0
	})
}
