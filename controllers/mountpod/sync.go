package mountpod

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// sync brings one S3Mount and its pods in line with the demand.
func (p *pass) sync(ctx context.Context, d *demand) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("mount", d.name))
	if d.existing == nil && d.key == nil {
		return p.sweepAll(ctx, d.name, "")
	}
	mount := d.draft()
	if err := p.confirmDepartures(ctx, d.existing, mount); err != nil {
		return err
	}
	if err := p.keep(ctx, mount); err != nil {
		return err
	}
	if len(mount.Spec.Workloads) == 0 {
		if retired, err := p.retire(ctx, d.existing, mount); retired || err != nil {
			return err
		}
	}
	v, err := p.decide(ctx, mount)
	if err != nil {
		return err
	}
	if v == (verdict{}) && hasStayingWorkload(mount) {
		v.problem = p.whyStuck(ctx, p.assignedPod(mount))
	}
	setProblem(mount, v.problem)
	if v.replace {
		err = p.replacePod(ctx, mount, v)
	} else {
		err = p.save(ctx, d.existing, mount)
	}
	if err != nil {
		return err
	}
	p.reportProblem(mount)
	if v.wait > 0 {
		p.comeBackIn(v.wait)
	}
	if v.problem.Reason == names.ReasonNodeFull {
		if err := p.relieve(ctx, mount, v.noSlot); err != nil {
			return err
		}
	}
	return errors.Join(p.forgive(p.settleSpares(ctx, mount)), p.sweep(ctx, mount, v.wait > 0))
}

// confirmDepartures checks that the workloads which the cache lacks are really gone. A new leader's
// cache can be behind what the last one wrote.
func (p *pass) confirmDepartures(ctx context.Context, before, after *v1alpha1.S3Mount) error {
	if before == nil {
		return nil
	}
	for _, workload := range before.Spec.Workloads {
		if p.pods[workload.UID] != nil || after.Spec.Workload(workload.UID) != nil {
			continue
		}
		pod, err := lookUp[corev1.Pod](ctx, p.live, workload.Namespace, workload.Name)
		if err != nil {
			return err
		}
		if pod != nil && pod.UID == workload.UID && !mountpod.Finished(pod) {
			return errStale
		}
	}
	return nil
}

// confirm reads an S3Mount from the API server, and fails unless it has the given resource version.
// An empty version stands for an S3Mount that does not exist.
func (p *pass) confirm(ctx context.Context, name, version string) (*v1alpha1.S3Mount, error) {
	current, err := lookUp[v1alpha1.S3Mount](ctx, p.live, "", name)
	if err == nil && (current == nil && version != "" || current != nil && current.ResourceVersion != version) {
		err = errStale
	}
	return current, err
}

func (p *pass) nodeGone(ctx context.Context) (bool, error) {
	if p.node != nil {
		return false, nil
	}
	node, err := lookUp[corev1.Node](ctx, p.live, "", p.nodeName)
	return node == nil && err == nil, err
}

// decide judges the mount's pod, and then looks for reasons to replace one that has not failed.
func (p *pass) decide(ctx context.Context, mount *v1alpha1.S3Mount) (verdict, error) {
	hasStarted := func(uid types.UID) bool { return p.pods[uid] != nil && started(p.pods[uid]) }
	pod := p.assignedPod(mount)
	v := judge(mount, pod, hasStarted, p.now)
	if ref := mount.Spec.MountPod; v.replace && ref != nil && pod == nil {
		// A pod that was just made may not be in the cache yet.
		found, err := lookUp[corev1.Pod](ctx, p.live, p.mountNamespace(), ref.Name)
		if err != nil {
			return v, err
		}
		if found != nil && found.UID == ref.UID {
			pod, v = found, judge(mount, found, hasStarted, p.now)
		}
	}
	switch {
	case !p.mayMake():
		v.replace = false
	case v.replace || !usable(mount, pod) || !hasStayingWorkload(mount):
	case pod.Status.Phase == corev1.PodPending && !p.builder.Current(pod) && !mount.Status.Holds(pod.UID):
		return verdict{replace: true, cause: about(pod.Name, "had not started when its settings changed")}, nil
	case v.unplaced && p.spareFits(mount):
		return verdict{replace: true, cause: about(pod.Name, "could not be placed")}, nil
	case p.upgradeDue(mount, pod):
		return p.upgrade(ctx, mount, pod)
	}
	return v, nil
}

func (p *pass) assignedPod(mount *v1alpha1.S3Mount) *corev1.Pod {
	if mount.Spec.MountPod == nil {
		return nil
	}
	return p.pods[mount.Spec.MountPod.UID]
}

func hasStayingWorkload(mount *v1alpha1.S3Mount) bool {
	for _, workload := range mount.Spec.Workloads {
		if workload.Deadline == nil {
			return true
		}
	}
	return false
}

// save writes the mount if it differs from before, on condition that nobody has written it since.
func (p *pass) save(ctx context.Context, before, mount *v1alpha1.S3Mount) error {
	var err error
	switch {
	case mount.ResourceVersion == "":
		err = p.client.Create(ctx, mount)
	case before == nil || !equality.Semantic.DeepEqual(&before.Spec, &mount.Spec):
		err = p.client.Update(ctx, mount)
	}
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
		for _, workload := range mount.Spec.Workloads {
			p.warn(p.pods[workload.UID], mount.Spec.Source.VolumeName, problem.New(names.ReasonMountRefused, "the API server refused its S3Mount: %v", err))
		}
	}
	if err != nil {
		return fmt.Errorf("writing S3Mount %s: %w", mount.Name, err)
	}
	return nil
}

// setProblem says in the mount's spec why it has no working pod.
func setProblem(mount *v1alpha1.S3Mount, trouble problem.Problem) {
	trouble.Cause = clip(trouble.Cause)
	mount.Spec.Problem, mount.Spec.ProblemReason, mount.Spec.ProblemFix = trouble.Error(), trouble.Reason, trouble.Fix
}

// reportProblem passes spec.problem on to the workloads, but not to those that an older pod still serves.
func (p *pass) reportProblem(mount *v1alpha1.S3Mount) {
	if mount.Spec.Problem == "" {
		return
	}
	trouble := problem.Read(mount.Spec.ProblemReason, mount.Spec.Problem, mount.Spec.ProblemFix)
	serving := p.pods[mount.Status.ServingPod]
	served := serving != nil && mountpod.Ready(serving)
	for _, workload := range mount.Spec.Workloads {
		if !served || !published(mount, workload.UID) {
			p.tellAs(names.ReasonMountPodProblem, p.pods[workload.UID], mount.Spec.Source.VolumeName, trouble)
		}
	}
}
