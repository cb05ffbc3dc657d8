package lifecycle

import (
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	simKeepTime    = time.Minute
	simPreloadTime = 10 * time.Second
)

var modelAttributes = map[string]string{"cache": "emptyDir", "preload": "**", "keepMounted": simKeepTime.String()}

func (k simKernel) SetReadAhead(device uint64, _ int64) error {
	c := k.device(device)
	k.must(c.pod != nil, "the read-ahead is set before the engine's first answer, which undoes that")
	if c.tuned = true; k.sysReadOnly {
		return syscall.EROFS
	}
	return nil
}

func (k simKernel) SetQueue(device uint64, length int) error {
	c := k.device(device)
	k.must(c.pod != nil, "the queue is set before the engine's first answer, which undoes that")
	c.queue = length
	return nil
}

// give mounts a connection in a workload.
func (s *sim) give(w *simWorkload, source handover.Source) {
	w.conn = s.conn(source)
	s.must((w.conn.tuned && w.conn.queue > 0) == (s.source.Attributes["cache"] != ""), "a workload gets a connection with the wrong read-ahead")
}

// simPreload keeps a request waiting and a file open on its connection.
type simPreload struct {
	conn  *simConn
	began time.Time
	event func(v1alpha1.PreloadStatus) Event
}

type simPreloader struct{ *sim }

func (p simPreloader) Start(source handover.Source, _ volume.Patterns, _ int64, event func(v1alpha1.PreloadStatus) Event) {
	p.must(p.preload == nil, "two preloads run at once")
	p.must(p.conn(source).pod != nil, "a preload starts on a connection that has never answered")
	p.preload = &simPreload{p.conn(source), p.now(), event}
}

func (p simPreloader) Stop() { p.preload = nil }

func (s *sim) runPreload() {
	switch p := s.preload; {
	case p == nil:
	case p.conn.dead:
		s.preload = nil
	case p.conn.answers() && !s.storeDown && s.now().Sub(p.began) >= simPreloadTime:
		p.conn.preloaded, s.preload = true, nil
		s.post(p.event(v1alpha1.PreloadStatus{Phase: v1alpha1.PreloadComplete, Files: 1, TotalFiles: 1}))
	}
}

// keep follows the controller's rules for keepMounted, but leaves the deadline to the plugin.
func (s *sim) keep(object *v1alpha1.S3Mount) {
	switch spec := &object.Spec; {
	case s.source.Attributes["keepMounted"] == "":
	case len(spec.Workloads) > 0:
		spec.Keep = &v1alpha1.KeepSpec{}
	case spec.Keep == nil:
	case spec.MountPod == nil || s.mountPod(spec.MountPod.UID) == nil || s.mountPod(spec.MountPod.UID).terminating:
		spec.Keep = nil
	case spec.Keep.Until == nil:
		spec.Keep.Until = new(metav1.NewTime(s.now().Add(simKeepTime)))
	}
}
