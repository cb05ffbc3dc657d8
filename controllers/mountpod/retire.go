package mountpod

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// retire ends a mount without workloads, unless its node's plugin still holds it. The mount's pods
// are deleted, and so is the S3Mount once it has no loss to report.
func (p *pass) retire(ctx context.Context, before, mount *v1alpha1.S3Mount) (bool, error) {
	nodeGone, err := p.nodeGone(ctx)
	if err != nil || mount.Status.InUse() && !nodeGone {
		return false, err
	}
	if mount.Status.InUse() {
		if err := p.writeOff(ctx, mount); err != nil {
			return false, err
		}
	}
	if losses := mount.OpenLosses(p.now); len(losses) > 0 && !p.cluster.TearingDown() {
		p.comeBackIn(losses[0].Time.Add(v1alpha1.LossRetention).Sub(p.now))
		setProblem(mount, problem.Problem{})
		if err := p.save(ctx, before, mount); err != nil {
			return false, err
		}
		return true, p.sweepAll(ctx, mount.Name, mount.ResourceVersion)
	}
	if err := p.client.Delete(ctx, mount, unchanged(mount)); err != nil {
		return false, fmt.Errorf("deleting S3Mount %s: %w", mount.Name, err)
	}
	log.FromContext(ctx).Info("Deleted a mount without workloads")
	return true, p.sweepAll(ctx, mount.Name, "")
}

// writeOff makes the last report on a mount whose node was deleted, as no plugin is left to make it.
func (p *pass) writeOff(ctx context.Context, mount *v1alpha1.S3Mount) error {
	losses := slices.Clone(mount.Status.Losses)
	var held []string
	for _, pod := range mount.Status.HeldPods {
		held = append(held, pod.Name)
	}
	if len(held) > 0 {
		lost := problem.New(names.ReasonUploadsLost, "node %s was deleted while mount pod %s may have held files that were not in the store yet", p.nodeName, strings.Join(held, " and ")).
			WithFix(problem.User, "check the bucket, and write the missing files again")
		losses = append(losses, v1alpha1.Loss{Time: metav1.NewTime(p.now), Message: lost.Error()})
		log.FromContext(ctx).Info("Files may have been lost with a deleted node", "volume", mount.Spec.Source.VolumeName, "pods", held)
	}
	report := mount.DeepCopy()
	report.Status = v1alpha1.S3MountStatus{
		Phase: v1alpha1.MountReleased, Repairs: mount.Status.Repairs, LastFailure: mount.Status.LastFailure,
		Losses: losses[max(0, len(losses)-v1alpha1.MaxLosses):],
	}
	if err := p.client.Status().Update(ctx, report); err != nil {
		return fmt.Errorf("writing the status of S3Mount %s: %w", mount.Name, err)
	}
	mount.Status, mount.ResourceVersion = report.Status, report.ResourceVersion
	return nil
}
