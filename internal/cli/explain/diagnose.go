package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// finding is what a check makes of one link. The zero value means that there is nothing to look at.
type finding struct {
	state   State
	detail  string
	problem problem.Problem
}

func fine(format string, args ...any) finding {
	return finding{state: OK, detail: fmt.Sprintf(format, args...)}
}

func waiting(format string, args ...any) finding {
	return finding{state: Waiting, detail: fmt.Sprintf(format, args...)}
}

func broken(reason, cause, fix string) finding {
	return brokenBy(problem.Problem{Reason: reason, Cause: cause}, fix)
}

// brokenBy passes on a problem that another component found. If that gave no fix, it gets the
// usual one for its reason, or else this one.
func brokenBy(p problem.Problem, fix string) finding {
	p.Fix = cmp.Or(p.Fix, usualFixes[p.Reason], fix)
	return finding{state: Broken, detail: p.Reason, problem: p}
}

func unseen(err error) finding {
	if apierrors.IsForbidden(err) {
		return finding{state: Hidden, detail: "you may not read it"}
	}
	return finding{state: Unread, detail: err.Error()}
}

// inquiry follows one volume of one pod.
type inquiry struct {
	*Use
	evidence *Evidence
	now      time.Time
	chain    Chain
	// pod is nil for a claim that no pod uses.
	pod *corev1.Pod
	// told is what the pod's events say about the volume, most telling first.
	told []testimony
}

// Diagnose judges the evidence.
func Diagnose(e *Evidence, now time.Time) *Diagnosis {
	r := &Diagnosis{Object: e.Object, Namespace: e.Namespace, Verdict: Unknown, Volumes: []Chain{}}
	for _, use := range e.S3Uses() {
		r.Volumes = append(r.Volumes, follow(e, use, now))
	}
	order := []Verdict{Problem, Unknown, Healthy}
	slices.SortStableFunc(r.Volumes, func(a, b Chain) int { return slices.Index(order, a.Verdict) - slices.Index(order, b.Verdict) })
	subject := e.Object + " in namespace " + e.Namespace
	if e.Snapshot != nil {
		e.Snapshot.diagnose(r, subject, now)
		return r
	}
	if len(r.Volumes) == 0 {
		r.Summary = subject + " uses no volume of this driver."
		return r
	}
	switch worst := r.Volumes[0]; worst.Verdict {
	case Problem:
		r.Verdict, r.Summary = Problem, fmt.Sprintf("%s has a problem: %s.", subject, worst.Reason)
	case Unknown:
		r.Summary = subject + " shows no problem, but its storage is not known to work yet."
		if !slices.ContainsFunc(r.Volumes, func(c Chain) bool { return !c.waitsOnlyForContainers() }) {
			r.Summary = subject + " has not started, though its S3 volumes show no problem."
		}
		if e.Claim == nil && leaving(e.Workloads[0].Pod) {
			r.Summary = subject + " waits for its volumes to be unmounted, which waits for their uploads."
		}
	case Healthy:
		r.Verdict, r.Summary = Healthy, subject+" is healthy."
		if worst.has(Hidden) {
			r.Summary = subject + " is healthy, as far as your rights show."
		}
	}
	return r
}

func follow(e *Evidence, use *Use, now time.Time) Chain {
	q := &inquiry{Use: use, evidence: e, now: now, chain: Chain{Volume: use.Volume.Name, Verdict: Healthy}}
	if use.Workload != nil {
		q.pod, q.chain.Pod = use.Workload.Pod, use.Workload.Pod.Name
		q.told = q.testimonies()
	}
	for _, link := range []struct {
		name  string
		check func() finding
	}{
		{LinkPod, q.checkPod}, {LinkDriver, q.checkDriver}, {LinkClaim, q.checkClaim}, {LinkVolume, q.checkVolume},
		{LinkPlugin, q.checkPlugin}, {LinkMount, q.checkMount}, {LinkMountPod, q.checkMountPod}, {LinkEngine, q.checkEngine},
		{LinkUploads, q.checkUploads}, {LinkContainers, q.checkContainers},
	} {
		found := link.check()
		if found.state == Hidden {
			found = q.toldOr(link.name, found)
		}
		if found.state != "" {
			q.chain.Links = append(q.chain.Links, Link{Name: link.name, State: found.state, Detail: found.detail})
		}
		if found.state == Broken {
			q.chain.Verdict, q.chain.Problem = Problem, found.problem
			break
		}
	}
	if q.chain.Verdict == Healthy && (q.chain.has(Waiting) || q.chain.has(Unread) || q.Claim.Err != nil) {
		q.chain.Verdict = Unknown
	}
	if mount := q.Mount.Value; mount != nil && mount.Status.Identity != "" {
		q.chain.Identity = mount.Status.Identity
	}
	q.noteUploads()
	q.addHistory()
	return q.chain
}

func (c *Chain) has(state State) bool {
	return slices.ContainsFunc(c.Links, func(link Link) bool { return link.State == state })
}

func (c *Chain) waitsOnlyForContainers() bool {
	return len(c.Links) > 0 && c.Links[len(c.Links)-1].Name == LinkContainers && !c.has(Unread)
}

func (q *inquiry) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(q.chain.Notes, text) {
		q.chain.Notes = append(q.chain.Notes, text)
	}
}

func (q *inquiry) ago(t time.Time) string {
	return duration.HumanDuration(max(q.now.Sub(t), 0)) + " ago"
}

// onNode reports whether the volume should now be mounted on a node.
func (q *inquiry) onNode() bool {
	if q.pod == nil || q.Workload.Host == nil || mountpod.Finished(q.pod) {
		return false
	}
	// The kubelet leaves out a volume that no container mounts.
	return mounts(q.pod, q.Volume.Name) && (q.Volume.CSI != nil || q.bound() || q.Claim.Err != nil)
}

func mounts(pod *corev1.Pod, volumeName string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volumeName })
	})
}
