package provisioner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

func isFull(s *subject, usage volume.UsageRecord) bool {
	return s.volume.EnforceSize && usage.Problem == "" && usage.Bytes > s.pv.Spec.Capacity.Storage().Value()
}

// publish writes the usage wherever it differs. The mounts come first, as programs may be waiting.
func (u *usageCounter) publish(ctx context.Context, t *tally, s *subject) error {
	if t.usage == nil {
		return nil
	}
	wasFull := t.usage.Full
	t.usage.Capacity, t.usage.Full = s.pv.Spec.Capacity.Storage().Value(), isFull(s, *t.usage)
	var errs []error
	for i := range s.mounts {
		errs = append(errs, client.IgnoreNotFound(u.tellMount(ctx, &s.mounts[i], t, s)))
	}
	record, err := json.Marshal(t.usage)
	if err != nil {
		return err
	}
	pv := s.pv.DeepCopy()
	err = u.patch(ctx, pv, func() { metav1.SetMetaDataAnnotation(&pv.ObjectMeta, volume.AnnotationUsage, string(record)) })
	return errors.Join(append(errs, client.IgnoreNotFound(err), u.tellClaim(ctx, t.usage, wasFull, s))...)
}

func (u *usageCounter) tellMount(ctx context.Context, mount *v1alpha1.S3Mount, t *tally, s *subject) error {
	usage := &v1alpha1.MountUsage{VolumeUsage: t.usage.VolumeUsage}
	if s.volume.EnforceSize {
		// The mounts share the room. With less than 1% of the capacity, they would wait for a count after each small file.
		usage.Allowance = max(max(usage.Capacity-usage.Bytes, usage.Capacity/100)/int64(len(s.mounts)), 1)
		if usage.Answers = t.answers[mount.Name]; mount.Spec.Usage != nil {
			usage.Answers = cmp.Or(usage.Answers, mount.Spec.Usage.Answers)
		}
	}
	if equality.Semantic.DeepEqual(usage, mount.Spec.Usage) {
		return nil
	}
	mount = mount.DeepCopy()
	mount.Spec.Usage = usage.DeepCopy()
	return u.client.Update(ctx, mount)
}

// tellClaim makes no event for a volume that has asked for nothing.
func (u *usageCounter) tellClaim(ctx context.Context, usage *volume.UsageRecord, wasFull bool, s *subject) error {
	if s.volume.CountUsage == nil {
		return nil
	}
	ref := s.pv.Spec.ClaimRef
	claim, err := find[corev1.PersistentVolumeClaim](ctx, u.client, ref.Namespace, ref.Name)
	if claim == nil || claim.UID != ref.UID {
		return err
	}
	switch {
	case usage.Problem != "":
		u.events.warning(claim, names.ReasonUsageUnknown, volume.UsageProblem(usage))
		u.events.forget(claim, names.ReasonVolumeFull)
	case usage.Full:
		u.events.warning(claim, names.ReasonVolumeFull, volume.UsageProblem(usage))
		u.events.forget(claim, names.ReasonVolumeHasRoom)
	case wasFull:
		u.events.send(claim, corev1.EventTypeNormal, problem.Problem{
			Reason: names.ReasonVolumeHasRoom,
			Cause:  fmt.Sprintf("the volume takes writes again, as it holds %s and its capacity is %s", volume.FormatBytes(usage.Bytes), volume.FormatBytes(usage.Capacity)),
		})
		u.events.forget(claim, names.ReasonVolumeFull)
	}
	return nil
}

// export sets the claim's metrics, if spec.monitoring.claimUsage is on.
func (u *usageCounter) export(t *tally, s *subject) {
	claim := s.pv.Spec.ClaimRef
	if !s.hasMetrics() || t.exported != nil && t.exported.UID != claim.UID {
		u.unexport(t)
	}
	if !s.hasMetrics() {
		return
	}
	t.exported = claim
	u.metrics.capacityBytes.WithLabelValues(claim.Namespace, claim.Name).Set(s.pv.Spec.Capacity.Storage().AsApproximateFloat64())
	if t.usage == nil || t.usage.Problem != "" {
		// No figure is better than an old one that looks fresh.
		u.metrics.usedBytes.DeleteLabelValues(claim.Namespace, claim.Name)
		u.metrics.objects.DeleteLabelValues(claim.Namespace, claim.Name)
		return
	}
	u.metrics.usedBytes.WithLabelValues(claim.Namespace, claim.Name).Set(float64(t.usage.Bytes))
	u.metrics.objects.WithLabelValues(claim.Namespace, claim.Name).Set(float64(t.usage.Objects))
}

func (u *usageCounter) unexport(t *tally) {
	if claim := t.exported; claim != nil {
		u.metrics.usedBytes.DeleteLabelValues(claim.Namespace, claim.Name)
		u.metrics.objects.DeleteLabelValues(claim.Namespace, claim.Name)
		u.metrics.capacityBytes.DeleteLabelValues(claim.Namespace, claim.Name)
		t.exported = nil
	}
}
