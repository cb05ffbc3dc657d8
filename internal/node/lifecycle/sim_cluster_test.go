package lifecycle

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// simWorkload is a pod that uses the volume.
type simWorkload struct {
	sim       *sim
	uid       types.UID
	namespace string
	readOnly  bool
	running   bool
	deadline  *metav1.Time
	// conn is what is mounted in it, and open the connection on which it holds a file open.
	conn, open *simConn
	// reply is the kubelet's open call, and retryAt the time of its next.
	reply        chan error
	unpublishing bool
	retryAt      time.Time
}

func (w *simWorkload) path() string { return "/pods/" + string(w.uid) + "/mount" }

func (s *sim) addWorkload(readOnly bool) *simWorkload {
	s.version++
	w := &simWorkload{sim: s, uid: types.UID(fmt.Sprint("app-", s.version)), namespace: "team", readOnly: readOnly}
	s.workloads = append(s.workloads, w)
	return w
}

func (w *simWorkload) delete() {
	if w.deadline == nil {
		w.deadline = new(metav1.NewTime(w.sim.now().Add(30 * time.Second)))
	}
	w.running, w.open = false, nil
}

// appendLine opens the file, adds a line and closes it. It does nothing if that would fail or block.
func (w *simWorkload) appendLine() {
	s := w.sim
	if !w.running || w.readOnly || w.conn.readOnly || !w.conn.answers() {
		return
	}
	p, line := w.conn.pod, len(s.closed)+1
	switch {
	case s.queues() && p.queued != nil:
		p.queued = append(slices.Clone(p.queued), line)
	case s.storeDown && !s.queues() && !w.conn.uploading:
		w.conn.uploading, w.conn.stuckSince = true, s.now()
		return
	case s.storeDown && (!s.queues() || len(s.stored) > 0):
		return
	case s.queues():
		p.queued, p.queuedAt = append(slices.Clone(s.stored), line), s.now()
	default:
		s.stored = append(s.stored, line)
	}
	s.note("%s appends line %d through %s", w.uid, line, p.name)
	s.closed = append(s.closed, line)
}

func (s *sim) runKubelet() {
	s.workloads = slices.DeleteFunc(s.workloads, func(w *simWorkload) bool {
		select {
		case err := <-w.reply:
			s.note("the kubelet's call for %s returns %v", w.uid, err)
			w.reply, w.running = nil, err == nil && w.deadline == nil
			if err != nil {
				w.retryAt = s.now().Add(2 * time.Second)
			}
			return err == nil && w.unpublishing
		default:
		}
		switch {
		case s.loop == nil || w.reply != nil || w.running || s.now().Before(w.retryAt):
		case w.deadline != nil:
			w.reply, w.unpublishing = make(chan error, 1), true
			s.post(Unpublish{w.path(), w.reply})
		case w.conn != nil:
			w.running = true
		case s.object != nil && s.object.Spec.Workload(w.uid) != nil:
			w.reply = make(chan error, 1)
			s.post(Publish{Path: w.path(), Pod: w.uid, ReadOnly: w.readOnly, Reply: w.reply})
		}
		return false
	})
}

// runController follows the rules of controllers/mountpod, and writes the plugin's last status.
func (s *sim) runController() {
	if s.apiDown {
		return
	}
	if s.written != nil && s.object != nil && s.written.ResourceVersion == s.object.ResourceVersion {
		s.note("status: %s %s, held %v", s.written.Status.Phase, s.written.Status.Reason, s.written.Status.HeldPods)
		s.store(s.written)
	}
	s.written = nil
	if s.object == nil && len(s.workloads) == 0 {
		return
	}
	object := &v1alpha1.S3Mount{Spec: v1alpha1.S3MountSpec{Source: s.source}}
	if s.object != nil {
		object = s.object.DeepCopy()
	}
	object.Spec.Workloads = nil
	for _, w := range s.workloads {
		object.Spec.Workloads = append(object.Spec.Workloads, v1alpha1.Workload{UID: w.uid, Namespace: w.namespace, Deadline: w.deadline})
	}
	s.keep(object)
	if object.Idle() {
		object = nil
	} else {
		s.assign(object)
	}
	if !equality.Semantic.DeepEqual(object, s.object) {
		s.store(object)
	}
	for _, p := range s.mountPods {
		if !p.terminating && (object == nil || surplus(object, p)) {
			s.note("the controller deletes %s", p.name)
			s.must(p.up || p.queued == nil || p.discarded, p.name+" is deleted with unsent files")
			p.delete()
		}
	}
}

func (s *sim) assign(object *v1alpha1.S3Mount) {
	ref, status := object.Spec.MountPod, &object.Status
	if !slices.ContainsFunc(object.Spec.Workloads, func(w v1alpha1.Workload) bool { return w.Deadline == nil || slices.Contains(status.Published, w.UID) }) {
		return
	}
	if ref != nil && ref.UID != status.ReleasedPod {
		p := s.mountPod(ref.UID)
		if p != nil && !p.terminating && (p.up || p.crashes < 2 || status.Holds(ref.UID)) {
			return
		}
	}
	s.assignNew(object)
}

func (s *sim) assignNew(object *v1alpha1.S3Mount) {
	s.version++
	p := &simPod{sim: s, name: fmt.Sprint("mp-", s.version), startAt: s.now().Add(time.Second)}
	s.note("the controller assigns %s", p.name)
	s.mountPods = append(s.mountPods, p)
	object.Spec.MountPod = &v1alpha1.MountPodReference{Name: p.name, UID: p.uid()}
}

func surplus(object *v1alpha1.S3Mount, p *simPod) bool {
	switch ref, status := object.Spec.MountPod, &object.Status; {
	case status.Holds(p.uid()):
		return false
	case ref != nil && ref.UID == p.uid():
		return p.uid() == status.ReleasedPod
	default:
		return p.uid() != status.ServingPod || !p.up && p.crashes >= 2
	}
}

func (s *sim) store(object *v1alpha1.S3Mount) {
	if s.version++; object != nil {
		object.ResourceVersion = strconv.Itoa(s.version)
		if len(object.Status.Losses) > 0 {
			s.losses = object.Status.Losses
		}
	}
	s.object, s.wake = object, s.now()
}

// edit changes the S3Mount, if there is one and the API server answers.
func (s *sim) edit(change func(*v1alpha1.S3Mount)) {
	if s.object != nil && !s.apiDown {
		object := s.object.DeepCopy()
		change(object)
		s.store(object)
	}
}

func (s *sim) discard(p *simPod) {
	s.edit(func(object *v1alpha1.S3Mount) {
		p.discarded = true
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, v1alpha1.AnnotationDiscardUploads, object.Annotations[v1alpha1.AnnotationDiscardUploads]+","+p.name)
	})
}

type simCluster struct{ *sim }

func (c simCluster) Observe() Observation {
	return Observation{Synced: true, Object: c.object, MountNamespace: "mounts", PodsDir: "/pods", CanMoveBeneath: true}
}

func (c simCluster) Report(object *v1alpha1.S3Mount, status v1alpha1.S3MountStatus) {
	if !c.apiDown && !equality.Semantic.DeepEqual(status, object.Status) {
		c.written = object.DeepCopy()
		c.written.Status = status
	}
}

func (c simCluster) Credentials(v1alpha1.MountSource, credentials.Request) (protocol.Credentials, error) {
	return c.identity, nil
}

func (c simCluster) Tell(news News) { c.news = append(c.news, news) }

func (c simCluster) Count(counter Counter) { c.counts[counter]++ }

func (simCluster) Fate(podName string, _ time.Time) protocol.Exit {
	return protocol.Exit{Cause: "mount pod " + podName + " ended", OutOfMemory: true}
}
