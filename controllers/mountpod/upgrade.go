package mountpod

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
)

const (
	// upgradesAtOnce holds for the whole cluster, so an image that cannot serve stops after this many mounts.
	upgradesAtOnce = 3
	upgradeRetry   = 2 * time.Second
	// reservationLife ends a reservation whose write never came.
	reservationLife = 10 * time.Second
)

// upgradeSlots covers the time between the choice of a mount and the cache's showing its new pod.
type upgradeSlots struct {
	mutex    sync.Mutex
	reserved map[string]reservation
}

type reservation struct {
	generation int64
	at         time.Time
}

// upgradeDue picks only healthy mounts on healthy nodes, as any other would hold its slot for long.
func (p *pass) upgradeDue(mount *v1alpha1.S3Mount, pod *corev1.Pod) bool {
	status := &mount.Status
	return p.cluster.Spec.MountPods.Upgrade == v1alpha1.UpgradeLive &&
		!p.builder.Current(pod) &&
		status.Phase == v1alpha1.MountMounted && status.ServingPod == pod.UID && status.LiveUpgradeBlocker == "" &&
		mountpod.Ready(pod) && mountpod.NodeReady(p.node)
}

func (p *pass) upgrade(ctx context.Context, mount *v1alpha1.S3Mount, pod *corev1.Pod) (verdict, error) {
	slots := &p.upgrades
	slots.mutex.Lock()
	defer slots.mutex.Unlock()
	busy, err := p.upgrading(ctx)
	if err != nil {
		return verdict{}, err
	}
	if busy.Delete(mount.Name).Len() >= upgradesAtOnce {
		p.comeBackIn(wait.Jitter(upgradeRetry, 1))
		return verdict{}, nil
	}
	slots.reserved[mount.Name] = reservation{mount.Generation, p.now}
	if pod.Annotations[mountpod.AnnotationImage] == p.builder.Image() {
		return verdict{replace: true, cause: about(pod.Name, "was replaced, as spec.mountPods has changed")}, nil
	}
	return verdict{replace: true, cause: about(pod.Name, "was upgraded to image "+p.builder.Image())}, nil
}

// upgrading names the mounts that hold a slot. The caller holds the slots' mutex.
func (p *pass) upgrading(ctx context.Context) (sets.Set[string], error) {
	busy := sets.New[string]()
	for name, reserved := range p.upgrades.reserved {
		mount, err := lookUp[v1alpha1.S3Mount](ctx, p.client, "", name)
		if err != nil {
			return nil, err
		}
		if mount == nil || mount.Generation > reserved.generation || p.now.Sub(reserved.at) > reservationLife {
			delete(p.upgrades.reserved, name)
		} else {
			busy.Insert(name)
		}
	}
	var moving v1alpha1.S3MountList
	if err := p.client.List(ctx, &moving, client.MatchingFields{indexMoving: "true"}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing mounts that are changing pods: %w", err)
	}
	for i := range moving.Items {
		mount := &moving.Items[i]
		holds, err := p.holdsSlot(ctx, mount)
		if err != nil {
			return nil, err
		}
		if holds {
			busy.Insert(mount.Name)
		}
	}
	return busy, nil
}

// holdsSlot is false where the node is at fault and not the image: it is down, or has no room for the new pod.
func (p *pass) holdsSlot(ctx context.Context, mount *v1alpha1.S3Mount) (bool, error) {
	node, err := lookUp[corev1.Node](ctx, p.client, "", mount.Spec.NodeName)
	if node == nil || !mountpod.NodeReady(node) {
		return false, err
	}
	pod, err := lookUp[corev1.Pod](ctx, p.client, p.mountNamespace(), mount.Spec.MountPod.Name)
	return pod == nil || !waiting(pod).unplaced, err
}

// moving reports whether the mount's workloads are on another pod than the assigned one, and can leave it.
func moving(mount *v1alpha1.S3Mount) bool {
	ref, status := mount.Spec.MountPod, &mount.Status
	return ref != nil && status.ServingPod != "" && status.ServingPod != ref.UID && status.LiveUpgradeBlocker == "" && len(status.Published) > 0
}
