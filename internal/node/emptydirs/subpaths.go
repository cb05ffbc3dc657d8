package emptydirs

import (
	"maps"
	"slices"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
)

// Each look at a subPath asks the store. Looks come often after a deletion and then ever more
// rarely, since a store or an engine's cache may show an emptied directory for a while.
const (
	minLookInterval = 250 * time.Millisecond
	maxLookInterval = 30 * time.Second
)

// subPathState follows the directories that the kubelet has bound for pods.
type subPathState struct {
	// nodes holds each one's node id, or 0 if it has not been seen to be a directory.
	nodes           map[string]uint64
	deleted, looked time.Time
}

// keepSubPaths makes each subPath again that has vanished, and has it bound again.
func (t *tracker) keepSubPaths() {
	s := &t.subPaths
	wait := min(max(time.Since(s.deleted)/8, minLookInterval), maxLookInterval) - time.Since(s.looked)
	due := wait <= 0 && len(s.nodes) > 0
	if wait > 0 && wait < minLookInterval && len(s.nodes) > 0 && s.deleted.After(s.looked) {
		time.AfterFunc(wait, t.nudge)
	}
	names, err := t.watcher.subPaths(t.source, due)
	if err != nil {
		t.log.Error(err, "Cannot find the subPaths")
		return
	}
	if s.nodes == nil {
		s.nodes = map[string]uint64{}
	}
	maps.DeleteFunc(s.nodes, func(name string, _ uint64) bool { return !slices.Contains(names, name) })
	for _, name := range names {
		before, known := s.nodes[name]
		if known && !due {
			continue
		}
		open := handover.OpenPath
		if before != 0 {
			open = handover.MakeDir
		}
		node, err := t.adopt(open(t.root, name))
		if t.failed(err) {
			return
		}
		s.nodes[name], s.looked = node, time.Now()
		if known && node != before || !known && err != nil {
			t.sweepNow()
		}
	}
}
