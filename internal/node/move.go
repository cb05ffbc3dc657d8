package node

import (
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// settleTimeout is how long a live move waits for a moment at which the write cache is empty.
const settleTimeout = 10 * time.Second

// moveState follows the wish to move a live connection's workloads to another mount pod.
type moveState struct {
	// wanted is since when that pod has been ready to take over.
	wanted time.Time
	// delayed is true once workloads have been told that the move waits for uploads.
	delayed bool
}

// needsMove reports whether the assigned pod should now take over from the live engine.
func (m *mount) needsMove() bool {
	pod := m.assignedPod()
	used := m.staying() || len(m.publishes) > 0 || m.expected()
	if pod == nil || pod.UID == m.Current.Pod || m.session(pod.UID) == nil || !used || m.plugin.api.tearingDown() || !m.due(m.starts.notBefore) {
		m.move = moveState{}
		return false
	}
	if m.move.wanted.IsZero() {
		m.move.wanted = m.now
	}
	return !m.cachesWrites() || m.session(m.Current.Pod) == nil || m.settled(m.Current)
}

// settled reports whether c's write cache allows a move. The next engine does not see the files in
// it, so a workload that opened one again would start from an older version, and one of the two
// uploads would be lost. A busy cache is never empty, but then each file must leave it promptly.
func (m *mount) settled(c *connection) bool {
	if m.emptySince(c, m.move.wanted) {
		return true
	}
	if !m.due(m.move.wanted.Add(settleTimeout)) {
		return false
	}
	uploads := c.drain.uploads
	if uploads.Lingering > 0 && !m.move.delayed {
		m.move.delayed = true
		m.warn(names.ReasonMoveDelayed, "stays on mount pod %s until rclone has stored its files, which upload slowly or keep changing%s", c.PodName, m.fileList(uploads.Names))
	}
	return uploads.Lingering == 0
}
