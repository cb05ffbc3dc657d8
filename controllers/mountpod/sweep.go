package mountpod

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// sweep deletes the mount's pods that have no part to play. backingOff keeps the assigned pod,
// whose age times the wait.
func (p *pass) sweep(ctx context.Context, mount *v1alpha1.S3Mount, backingOff bool) error {
	var surplus []*corev1.Pod
	for _, pod := range p.mountPods[mount.Name] {
		if pod.DeletionTimestamp == nil && isSurplus(mount, pod, backingOff) {
			surplus = append(surplus, pod)
		}
	}
	return p.deletePods(ctx, mount.Name, mount.ResourceVersion, surplus)
}

func isSurplus(mount *v1alpha1.S3Mount, pod *corev1.Pod, backingOff bool) bool {
	switch ref := mount.Spec.MountPod; {
	case mount.Status.Holds(pod.UID):
		return false
	case ref == nil:
		return false // It may yet be adopted.
	case ref.UID == pod.UID:
		return pod.UID == mount.Status.ReleasedPod && !backingOff
	default:
		// The old pod of an upgrade stays until the new one serves. Its deletion then waits for its open files.
		return pod.UID != mount.Status.ServingPod || !usable(mount, pod)
	}
}

// sweepAll deletes the pods of an S3Mount that is idle or does not exist, unless they may still serve.
func (p *pass) sweepAll(ctx context.Context, mountName, version string) error {
	nodeGone, err := p.nodeGone(ctx)
	if err != nil {
		return err
	}
	var orphans []*corev1.Pod
	for _, pod := range p.mountPods[mountName] {
		if nodeGone || pod.DeletionTimestamp == nil && !p.keepForUsers(pod) {
			orphans = append(orphans, pod)
		}
	}
	if nodeGone {
		// No kubelet is left to end the day's grace.
		return p.deletePods(ctx, mountName, version, orphans, client.GracePeriodSeconds(0))
	}
	return p.deletePods(ctx, mountName, version, orphans)
}

// keepForUsers reports whether a running orphan may be what serves a started workload, and tells those.
// Its S3Mount cannot be made again once the sharing key has changed, but the mount works on.
func (p *pass) keepForUsers(orphan *corev1.Pod) bool {
	if orphan.Status.Phase != corev1.PodRunning || p.cluster.TearingDown() {
		return false
	}
	keep := false
	for _, user := range p.unlisted {
		if orphan.Annotations[mountpod.AnnotationVolume] == user.volume.id.name && orphan.Annotations[mountpod.AnnotationHandle] == p.handleOf(user) {
			keep = true
			p.tell(user.pod, user.volume.id.name, problem.New(names.ReasonMountOrphaned,
				"its S3Mount was deleted and cannot be made again, as the image or the settings have changed").
				WithFix(problem.User, "recreate this pod, as mount pod %s is kept for it but is not replaced if it is lost", orphan.Name))
		}
	}
	return keep
}

func (p *pass) handleOf(user volumeUser) string {
	if pv := user.volume.pv; pv != nil {
		return pv.Spec.CSI.VolumeHandle
	}
	return volume.SourceOfInline(user.pod, user.volume.inline, &p.cluster.Spec).VolumeHandle
}

// deletePods deletes pods of a mount, if its S3Mount still has the resource version on which that was decided.
func (p *pass) deletePods(ctx context.Context, mountName, version string, pods []*corev1.Pod, options ...client.DeleteOption) error {
	if len(pods) == 0 {
		return nil
	}
	if _, err := p.confirm(ctx, mountName, version); err != nil {
		return err
	}
	for _, pod := range pods {
		err := p.client.Delete(ctx, pod.DeepCopy(), append(options, client.Preconditions{UID: &pod.UID})...)
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting mount pod %s: %w", pod.Name, err)
		}
		log.FromContext(ctx).V(1).Info("Deleted a mount pod", "pod", pod.Name)
	}
	return nil
}
