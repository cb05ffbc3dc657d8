package mountpod

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	resourcehelper "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const (
	// roomInterval is how often the unscheduled pods are listed while any mount is kept. The cache
	// has only pods with volumes, and not what they request.
	roomInterval = 3 * time.Second
	// pausePerPod lengthens that interval, so that a long queue of batch jobs is not listed all the time.
	pausePerPod = 20 * time.Millisecond
	// pausePerNode spaces out the measurements of a node's room for the same unscheduled pods, by the number of
	// nodes that are being measured. The pause ends at maxNodePause.
	pausePerNode = 300 * time.Millisecond
	maxNodePause = 30 * time.Second
)

// waitingRoom holds the pods that the scheduler cannot place, for all nodes' passes.
type waitingRoom struct {
	mutex    sync.Mutex
	nextList time.Time
	pods     []waitingPod
	// measured holds the measurements that found no kept mount in the way.
	measured *utilcache.LRUExpireCache
}

type waitingPod struct {
	uid         types.UID
	spare       bool
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	needs       room
}

type measurement struct {
	node          string
	kept, waiting int
	last          types.UID
}

// room is an amount of each resource, in thousandths.
type room map[corev1.ResourceName]int64

func roomOf(resources corev1.ResourceList) room {
	r := room{}
	for name, quantity := range resources {
		r[name] = quantity.MilliValue()
	}
	return r
}

func takenBy(pod *corev1.Pod) room {
	r := roomOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
	r[corev1.ResourcePods] = 1000
	return r
}

func (r room) add(other room, times int64) {
	for name, amount := range other {
		r[name] += times * amount
	}
}

func (r room) holds(needs room) bool {
	for name, amount := range needs {
		if amount > 0 && amount > r[name] {
			return false
		}
	}
	return true
}

// podsOn lists from the API server's own cache, which has an index by node.
func podsOn(ctx context.Context, live client.Reader, node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := live.List(ctx, &pods, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}, client.MatchingFields{"spec.nodeName": node})
	if err != nil {
		return nil, fmt.Errorf("listing the pods on node %q: %w", node, err)
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return mountpod.Finished(&pod) }), nil
}

// admittedBy returns the waiting pods that only a lack of room may keep off the node.
func (w *waitingRoom) admittedBy(ctx context.Context, live client.Reader, node *corev1.Node, now time.Time) ([]waitingPod, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if !now.Before(w.nextList) {
		pods, err := podsOn(ctx, live, "")
		w.nextList, w.pods = now.Add(max(roomInterval, time.Duration(len(pods))*pausePerPod)), nil
		if err != nil {
			return nil, err
		}
		for i := range pods {
			if pod := &pods[i]; mountpod.Condition(pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable {
				w.pods = append(w.pods, waitingPod{pod.UID, isSpare(pod), nodeaffinity.GetRequiredNodeAffinity(pod), pod.Spec.Tolerations, takenBy(pod)})
			}
		}
	}
	binding := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	return slices.DeleteFunc(slices.Clone(w.pods), func(pod waitingPod) bool {
		matches, _ := pod.affinity.Match(node)
		_, barred := scheduling.FindMatchingUntoleratedTaint(log.FromContext(ctx), node.Spec.Taints, pod.tolerations, binding, true)
		return !matches || barred
	}), nil
}

// keptInTheWay names the kept mounts whose room would let a waiting pod onto the node. Those that would end first go first.
func (p *pass) keptInTheWay(ctx context.Context) ([]string, error) {
	mounts := slices.DeleteFunc(slices.Clone(p.mounts), func(mount v1alpha1.S3Mount) bool { return !kept(&mount) || mount.Spec.MountPod == nil })
	if len(mounts) == 0 || leaving(p.node) {
		return nil, nil
	}
	waiting, err := p.waiting.admittedBy(ctx, p.live, p.node, p.now)
	if !slices.ContainsFunc(waiting, func(pod waitingPod) bool { return !pod.spare }) {
		return nil, err
	}
	key := measurement{p.nodeName, len(mounts), len(waiting), waiting[len(waiting)-1].uid}
	if _, done := p.waiting.measured.Get(key); done {
		return nil, nil
	}
	free, taken, err := p.measure(ctx)
	if err != nil {
		return nil, err
	}
	for _, pod := range waiting {
		if pod.spare {
			free.add(pod.needs, -1) // It ranks above workloads, so it gets the first room that comes free.
		}
	}
	// A pod that fits already waits for another reason.
	waiting = slices.DeleteFunc(waiting, func(pod waitingPod) bool { return pod.spare || free.holds(pod.needs) })
	slices.SortFunc(mounts, func(a, b v1alpha1.S3Mount) int { return a.Spec.Keep.Until.Compare(b.Spec.Keep.Until.Time) })
	var inTheWay []string
	for i := range mounts {
		inTheWay = append(inTheWay, mounts[i].Name)
		free.add(taken[mounts[i].Spec.MountPod.UID], 1)
		if slices.ContainsFunc(waiting, func(pod waitingPod) bool { return free.holds(pod.needs) }) {
			return inTheWay, nil
		}
	}
	p.waiting.measured.Add(key, true, min(time.Duration(1+len(p.waiting.measured.Keys()))*pausePerNode, maxNodePause))
	return nil, nil
}

// measure returns the node's free room, and what each of its pods takes. The room of a mount pod that is
// on its way out counts as free, or one kept mount after another would give way to the same pod.
func (p *pass) measure(ctx context.Context) (free room, taken map[types.UID]room, err error) {
	node, err := lookUp[corev1.Node](ctx, p.live, "", p.nodeName)
	if node == nil {
		return room{}, nil, err
	}
	pods, err := podsOn(ctx, p.live, p.nodeName)
	free, taken = roomOf(node.Status.Allocatable), map[types.UID]room{}
	for i := range pods {
		pod := &pods[i]
		if name := pod.Labels[names.LabelMount]; name == "" || pod.Namespace != p.mountNamespace() || p.staying(name) {
			taken[pod.UID] = takenBy(pod)
			free.add(taken[pod.UID], -1)
		}
	}
	return free, taken, err
}

// staying reports whether the named mount has a workload or is kept.
func (p *pass) staying(name string) bool {
	return slices.ContainsFunc(p.mounts, func(mount v1alpha1.S3Mount) bool {
		return mount.Name == name && (len(mount.Spec.Workloads) > 0 || mount.Spec.Keep != nil)
	})
}
