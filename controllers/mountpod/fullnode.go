package mountpod

import (
	"context"
	"fmt"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

const (
	// rescheduleAfter gives a node that is full for a moment the time to make room.
	rescheduleAfter = 5 * time.Second
	// rescheduleCooldown is how long a controller's new pods are left alone on a node that its pods were evicted from.
	rescheduleCooldown = 10 * time.Minute
	// maxRounds is how many generations of a controller's pods are evicted, from whichever nodes.
	maxRounds = 3
	// spareCooldown outlasts the scheduler's longest back-off, during which a new spare can win the slot again.
	spareCooldown = 15 * time.Second
)

// relieve acts on a mount whose pod does not fit on the node.
func (p *pass) relieve(ctx context.Context, mount *v1alpha1.S3Mount, noSlot bool) error {
	pod := p.assignedPod(mount)
	if pod == nil || !p.mayMake() {
		return nil
	}
	if noSlot {
		if gave, err := p.giveUpSpare(ctx, pod); gave || err != nil {
			return err
		}
	}
	if p.cluster.Spec.MountPods.WhenNodeFull != v1alpha1.NodeFullReschedule {
		return nil
	}
	if left := rescheduleAfter - p.now.Sub(pod.CreationTimestamp.Time); left > 0 {
		p.comeBackIn(left)
		return nil
	}
	for _, workload := range mount.Spec.Workloads {
		if workload.Deadline == nil && !published(mount, workload.UID) {
			if err := p.reschedule(ctx, mount, p.pods[workload.UID]); err != nil {
				return err
			}
		}
	}
	return nil
}

// giveUpSpare deletes the spare, to free its slot for a mount pod that cannot use a spare. That pod's higher
// priority wins it the slot.
func (p *pass) giveUpSpare(ctx context.Context, waiting *corev1.Pod) (bool, error) {
	spare := p.takeSpare()
	if spare == nil {
		return false, nil
	}
	if left := spareCooldown - p.now.Sub(spare.CreationTimestamp.Time); left > 0 && waiting.CreationTimestamp.Before(&spare.CreationTimestamp) {
		p.spares <- spare
		p.comeBackIn(left)
		return false, nil
	}
	log.FromContext(ctx).Info("Deleting a spare to make room for a mount pod", "spare", spare.Name, "pod", waiting.Name)
	// The resource version shows that no mount has claimed it since.
	return true, p.client.Delete(ctx, spare.DeepCopy(), unchanged(spare))
}

type ownerOnNode struct {
	owner types.UID
	node  string
}

// evictionRounds counts, for each controller, the generations of its pods that were evicted. It forgets
// a controller once none of its pods has lacked room for rescheduleCooldown.
type evictionRounds struct {
	mutex  sync.Mutex
	owners *utilcache.LRUExpireCache
}

type rounds struct {
	count int
	// began is the start of the last round, in whole seconds as a pod's creation time is.
	began time.Time
}

func (r rounds) replacedBy(pod *corev1.Pod) bool { return !pod.CreationTimestamp.Time.Before(r.began) }

func (e *evictionRounds) update(pod *corev1.Pod, change func(*rounds)) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	owner := metav1.GetControllerOfNoCopy(pod).UID
	stored, _ := e.owners.Get(owner)
	current, _ := stored.(rounds)
	change(&current)
	e.owners.Add(owner, current, rescheduleCooldown)
}

// spent reports whether evicting the pod would start a round too many.
func (e *evictionRounds) spent(pod *corev1.Pod) (spent bool) {
	e.update(pod, func(r *rounds) { spent = r.count >= maxRounds && r.replacedBy(pod) })
	return spent
}

func (e *evictionRounds) evicted(pod *corev1.Pod, now time.Time) {
	e.update(pod, func(r *rounds) {
		if now = now.Truncate(time.Second); r.replacedBy(pod) && now.After(r.began) {
			r.count, r.began = r.count+1, now
		}
	})
}

// reschedule evicts a pod that has not started, if its controller will make another.
func (p *pass) reschedule(ctx context.Context, mount *v1alpha1.S3Mount, pod *corev1.Pod) error {
	if pod == nil || pod.Status.Phase != corev1.PodPending || started(pod) {
		return nil
	}
	volumeName := mount.Spec.Source.VolumeName
	obstacle, err := p.obstacle(ctx, pod)
	if err != nil {
		return err
	}
	if obstacle != "" {
		p.tell(pod, volumeName, problem.New(names.ReasonNotRescheduled, "its mount pod does not fit on the node, and this pod is not evicted because %s", obstacle).
			WithFix(problem.Admin, "make room on the node, or delete the pod"))
		return nil
	}
	precondition := metav1.Preconditions(unchanged(pod))
	err = p.client.SubResource("eviction").Create(ctx, pod.DeepCopy(), &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{Preconditions: &precondition}})
	if apierrors.IsTooManyRequests(err) || apierrors.IsForbidden(err) {
		p.tell(pod, volumeName, problem.New(names.ReasonNotRescheduled, "its mount pod does not fit on the node, and the eviction of this pod was refused: %v", err))
		p.comeBackIn(p.refusals.next(string(pod.UID), p.now))
		return nil
	}
	if err != nil {
		return fmt.Errorf("evicting pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	p.rounds.evicted(pod, p.now)
	key := ownerOnNode{metav1.GetControllerOfNoCopy(pod).UID, p.nodeName}
	if _, known := p.rescheduled.Get(key); !known {
		p.rescheduled.Add(key, p.now.Truncate(time.Second), rescheduleCooldown)
	}
	p.tell(pod, volumeName, problem.New(names.ReasonRescheduled, "its mount pod does not fit on node %s, so this pod was evicted for its controller to make another", p.nodeName))
	return nil
}

// obstacle says why evicting the pod would lose it or would loop, if so.
func (p *pass) obstacle(ctx context.Context, pod *corev1.Pod) (string, error) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return "no controller would recreate it", nil
	}
	// While the pod waits, its controller's rounds must not be forgotten.
	p.comeBackIn(rescheduleCooldown / 2)
	if p.rounds.spent(pod) {
		return fmt.Sprintf("the pods of %s %s were evicted %d times over, and their mount pods found no room on other nodes either", owner.Kind, owner.Name, maxRounds), nil
	}
	if last, known := p.rescheduled.Get(ownerOnNode{owner.UID, p.nodeName}); known && !pod.CreationTimestamp.Time.Before(last.(time.Time)) {
		return fmt.Sprintf("a pod of %s %s was evicted from this node just before, and the scheduler chose the node again", owner.Kind, owner.Name), nil
	}
	switch owner.APIVersion + " " + owner.Kind {
	case "apps/v1 ReplicaSet", "apps/v1 StatefulSet", "v1 ReplicationController":
		return "", nil
	case "batch/v1 Job":
		job, err := lookUp[batchv1.Job](ctx, p.live, pod.Namespace, owner.Name)
		if job == nil || !survivesEviction(job) {
			return "an eviction counts as a failure, and could end its Job", err
		}
		return "", nil
	}
	return fmt.Sprintf("its %s may not recreate it on another node", owner.Kind), nil
}

// survivesEviction allows for all of the Job's active pods being evicted at once.
func survivesEviction(job *batchv1.Job) bool {
	return job.Spec.PodFailurePolicy == nil && job.Spec.BackoffLimitPerIndex == nil &&
		job.Status.Failed+max(job.Status.Active, 1) <= ptr.Deref(job.Spec.BackoffLimit, 0)
}
