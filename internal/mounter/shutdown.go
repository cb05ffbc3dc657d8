package mounter

import (
	"errors"
	"time"
)

// stallAtShutdown is how long uploads that stand still may hold up a shutdown.
const stallAtShutdown = time.Minute

// errShutdown makes the container fail. So the kubelet starts it again after the reboot, with the
// pod's disk and whatever is unsent there.
var errShutdown = errors.New("the node is shutting down")

// lastUploads follows an engine's uploads while the node shuts down.
type lastUploads struct {
	progress uint64
	moved    time.Time
}

// mayShutDown reports whether the node shuts down, and has nothing more to gain by waiting for this mounter.
func (m *mounter) mayShutDown() bool {
	select {
	case <-m.config.NodeEnds:
	default:
		return false
	}
	// The plugin stays for as long as a container has a volume.
	if m.reporter.attached() {
		return false
	}
	if !m.current.running() {
		return true
	}
	uploads, err := m.current.readUploads(m.current.engine.Load())
	if m.last.moved.IsZero() || err == nil && uploads.Progress != m.last.progress {
		m.last = lastUploads{progress: uploads.Progress, moved: time.Now()}
		return false
	}
	if err == nil && uploads.Pending == 0 {
		return true
	}
	if time.Since(m.last.moved) < stallAtShutdown {
		return false
	}
	m.config.Log.Info("Uploads stand still; what is on the pod's disk waits for the node's return", "files", uploads.Names)
	return true
}
