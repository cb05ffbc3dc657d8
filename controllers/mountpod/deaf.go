package mountpod

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// startUp is how long after its container's start a mounter may not yet catch signals.
	startUp = 10 * time.Second
	// deafGraceSeconds replaces the grace period of a pod that has missed its signal.
	deafGraceSeconds = 1
)

// endIfDeaf cuts short the grace period of a pod that was deleted as it started, and still runs.
// The runtime sends SIGTERM once, and a container's first process loses a signal that it does not
// catch yet, so that pod would hold up a drain or a rollout for a day. It must serve no mount.
func (p *pass) endIfDeaf(ctx context.Context, pod *corev1.Pod) error {
	grace := ptr.Deref(pod.DeletionGracePeriodSeconds, 0)
	if pod.DeletionTimestamp == nil || grace <= deafGraceSeconds || len(pod.Status.ContainerStatuses) == 0 {
		return nil
	}
	running := pod.Status.ContainerStatuses[0].State.Running
	deleted := pod.DeletionTimestamp.Add(-time.Duration(grace) * time.Second)
	if running == nil || deleted.After(running.StartedAt.Add(startUp)) {
		return nil
	}
	if wait := running.StartedAt.Add(2 * startUp).Sub(p.now); wait > 0 {
		p.comeBackIn(wait)
		return nil
	}
	if err := p.client.Delete(ctx, pod.DeepCopy(), unchanged(pod), client.GracePeriodSeconds(deafGraceSeconds)); err != nil {
		return fmt.Errorf("ending mount pod %s: %w", pod.Name, err)
	}
	log.FromContext(ctx).Info("Ended an idle mount pod that had missed its signal", "pod", pod.Name)
	return nil
}
