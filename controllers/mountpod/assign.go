package mountpod

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// replacePod finds the mount a pod and writes the mount. With a spare, that is one read and two writes.
func (p *pass) replacePod(ctx context.Context, mount *v1alpha1.S3Mount, v verdict) error {
	current, err := p.confirm(ctx, mount.Name, mount.ResourceVersion)
	if err != nil {
		return err
	}
	pod, err := p.findPod(ctx, mount)
	// A Problem is an error that only a person can mend.
	if refused, ok := errors.AsType[problem.Problem](err); ok {
		setProblem(mount, refused)
		p.comeBackIn(p.refusals.next(mount.Name, p.now))
		return p.save(ctx, current, mount)
	}
	if err != nil {
		return err
	}
	p.refusals.forget(mount.Name)
	ref := &v1alpha1.MountPodReference{Name: pod.Name, UID: pod.UID, Cause: clip(v.cause), Failures: v.failures}
	if err := p.assign(ctx, mount, ref); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Assigned a mount pod", "pod", pod.Name, "cause", v.cause)
	return nil
}

// assign writes the mount with its new pod. The plugin often reports at just this moment, so after
// a conflict the pod alone is set on the newer copy, and the workloads are left to the next pass.
func (p *pass) assign(ctx context.Context, mount *v1alpha1.S3Mount, ref *v1alpha1.MountPodReference) error {
	uid, generation := mount.UID, mount.Generation
	first := true
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if !first {
			fresh, err := lookUp[v1alpha1.S3Mount](ctx, p.live, "", mount.Name)
			if err != nil {
				return err
			}
			if fresh == nil || fresh.UID != uid || fresh.Generation != generation {
				return errStale
			}
			*mount = *fresh
		}
		first = false
		mount.Spec.MountPod = ref
		setProblem(mount, problem.Problem{})
		return p.save(ctx, nil, mount)
	})
}

func (p *pass) findPod(ctx context.Context, mount *v1alpha1.S3Mount) (*corev1.Pod, error) {
	if pod, err := p.adopt(ctx, mount); pod != nil || err != nil {
		return pod, err
	}
	needs, err := needsOf(mount)
	if err != nil {
		return nil, err
	}
	if needs.FitsSpare() {
		if pod, err := p.claimSpare(ctx, mount); pod != nil || err != nil {
			return pod, err
		}
	}
	return p.createPod(ctx, mount, needs)
}

// adopt returns a pod that is the mount's already: one that an interrupted pass left unassigned,
// or one that still serves after its S3Mount was deleted or its upgrade was taken back.
func (p *pass) adopt(ctx context.Context, mount *v1alpha1.S3Mount) (*corev1.Pod, error) {
	ref := mount.Spec.MountPod
	for _, cached := range p.mountPods[mount.Name] {
		if !usable(mount, cached) || (ref != nil && (cached.UID == ref.UID || !p.builder.Current(cached))) {
			continue
		}
		pod, err := lookUp[corev1.Pod](ctx, p.live, cached.Namespace, cached.Name)
		if err != nil || (usable(mount, pod) && pod.UID == cached.UID) {
			return pod, err
		}
	}
	return nil, nil
}

func (p *pass) createPod(ctx context.Context, mount *v1alpha1.S3Mount, needs mountpod.Needs) (*corev1.Pod, error) {
	// The pod's name takes in the S3Mount's UID, to differ from a pod of an earlier S3Mount that is still ending.
	if mount.UID == "" {
		if err := p.save(ctx, nil, mount); err != nil {
			return nil, err
		}
	}
	pod := p.builder.Pod(mount, p.node, needs)
	err := p.client.Create(ctx, pod)
	if apierrors.IsAlreadyExists(err) {
		existing, err := lookUp[corev1.Pod](ctx, p.live, pod.Namespace, pod.Name)
		if err == nil && (existing == nil || existing.Labels[names.LabelMount] != mount.Name) {
			err = errStale
		}
		return existing, err
	}
	if isRefusal(err) && strings.Contains(err.Error(), "violates PodSecurity") {
		return nil, problem.New(names.ReasonMountPodProblem, "its mount pod cannot be created: %v", err).
			WithFix(problem.Admin, "keep the injector that changes mount pods from them, or allow what it adds with spec.mountPods.podSecurityLevel in the MountpointCluster")
	}
	if isRefusal(err) {
		return nil, podProblem("its mount pod cannot be created: "+err.Error(), false)
	}
	if err != nil {
		return nil, fmt.Errorf("creating mount pod %s: %w", pod.Name, err)
	}
	return pod, nil
}

// isRefusal reports whether the API server said no. A webhook chooses its own status code, and one
// that cannot be reached gives 500.
func isRefusal(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && !apierrors.IsConflict(err) && !apierrors.IsTooManyRequests(err) &&
		!apierrors.IsTimeout(err) && !apierrors.IsServerTimeout(err) && !apierrors.IsServiceUnavailable(err)
}

func needsOf(mount *v1alpha1.S3Mount) (mountpod.Needs, error) {
	parsed, err := volume.Parse(mount.Spec.Source)
	if err != nil {
		return mountpod.Needs{}, err
	}
	needs := mountpod.Needs{Resources: parsed.Resources, ServiceAccountName: parsed.ServiceAccountName}
	switch cache := parsed.Cache; {
	case cache == nil:
	case cache.Ephemeral != nil:
		needs.Cache = mountpod.EphemeralCache(cache.Ephemeral.StorageClassName, cache.Ephemeral.Request)
	default:
		needs.Cache = &corev1.VolumeSource{EmptyDir: cache.EmptyDir}
	}
	return needs, nil
}
