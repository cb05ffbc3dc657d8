package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const (
	reasonDeleted  = "Deleted"
	reasonDeleting = "Deleting"
	reasonFailed   = "Failed"

	// statusInterval spaces out writes that change only counts and wording, since every node plugin
	// is sent each write.
	statusInterval = 5 * time.Second

	maxMessage   = 4096
	maxEventNote = 1024
)

// conditionType names a unit's condition, such as NodeDaemonSetReady.
func conditionType(unit string) string {
	if rest, ok := strings.CutPrefix(unit, "csi"); ok {
		return "CSI" + rest + "Ready"
	}
	return strings.ToUpper(unit[:1]) + unit[1:] + "Ready"
}

func (r *Reconciler) saveStatus(ctx context.Context, p *pass, reports []report) error {
	before := p.cluster.Status.DeepCopy()
	status := &p.cluster.Status
	status.ObservedGeneration = p.cluster.Generation
	status.Namespace = p.Namespace
	status.Conditions = p.nextConditions(reports)
	if err := p.count(ctx); err != nil {
		return err
	}
	r.metrics.record(p)
	if equality.Semantic.DeepEqual(before, status) {
		return nil
	}
	changed := transitions(before.Conditions, status.Conditions)
	urgent := len(changed) > 0 || len(before.Conditions) != len(status.Conditions) || before.ObservedGeneration != status.ObservedGeneration
	if wait := r.memory.lastStatusWrite.Add(statusInterval).Sub(p.now); !urgent && wait > 0 {
		p.recheckIn(wait)
		return nil
	}
	if err := r.Client.Status().Update(ctx, p.cluster); err != nil {
		return fmt.Errorf("saving the status: %w", err)
	}
	r.memory.lastStatusWrite = p.now
	for _, condition := range changed {
		r.announce(p.cluster, condition)
	}
	return nil
}

// nextConditions returns the whole list, keeping the transition time of each condition whose status stays.
func (p *pass) nextConditions(reports []report) []metav1.Condition {
	previous := p.cluster.Status.Conditions
	next := summarize(reports, !p.cluster.DeletionTimestamp.IsZero())
	for _, unit := range units() {
		i := slices.IndexFunc(reports, func(r report) bool { return r.unit == unit.getName() })
		if i >= 0 {
			next = append(next, reports[i].condition())
		} else if old := meta.FindStatusCondition(previous, conditionType(unit.getName())); old != nil {
			next = append(next, *old) // A teardown has not reached this unit yet.
		}
	}
	next = append(next, p.conditions...)
	for i := range next {
		condition := &next[i]
		condition.Message = shorten(condition.Message, maxMessage)
		condition.ObservedGeneration = p.cluster.Generation
		condition.LastTransitionTime = metav1.NewTime(p.now)
		if old := meta.FindStatusCondition(previous, condition.Type); old != nil && old.Status == condition.Status {
			condition.LastTransitionTime = old.LastTransitionTime
		}
	}
	return next
}

func (r report) condition() metav1.Condition {
	status := metav1.ConditionTrue
	if r.unfinished() || r.reason == reasonDeleted {
		status = metav1.ConditionFalse
	}
	return metav1.Condition{Type: conditionType(r.unit), Status: status, Reason: r.reason, Message: r.message}
}

// summarize derives Ready, and Reconciling or Stalled as kstatus reads them, from the unit that most needs attention.
func summarize(reports []report, deleting bool) []metav1.Condition {
	i := slices.IndexFunc(reports, func(r report) bool { return r.state == stateStalled })
	if i < 0 || deleting {
		i = slices.IndexFunc(reports, report.unfinished)
	}
	if i < 0 {
		return []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Ready", Message: "The driver is ready."}}
	}
	worst := reports[i]
	message := worst.unit + ": " + worst.message
	abnormal := v1alpha1.ConditionReconciling
	if worst.state == stateStalled {
		abnormal = v1alpha1.ConditionStalled
	}
	return []metav1.Condition{
		{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: worst.reason, Message: message},
		{Type: abnormal, Status: metav1.ConditionTrue, Reason: worst.reason, Message: message},
	}
}

// transitions returns the conditions that are new, or whose status or reason has changed.
func transitions(before, after []metav1.Condition) []metav1.Condition {
	return slices.DeleteFunc(slices.Clone(after), func(condition metav1.Condition) bool {
		old := meta.FindStatusCondition(before, condition.Type)
		return old != nil && old.Status == condition.Status && old.Reason == condition.Reason
	})
}

// announce sends the event for a transition. Waiting is normal; only what needs a person is a warning.
func (r *Reconciler) announce(cluster *v1alpha1.MountpointCluster, condition metav1.Condition) {
	kind := corev1.EventTypeWarning
	switch {
	case condition.Type == v1alpha1.ConditionReady:
		if meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionStalled) {
			return // Stalled has the same words.
		}
		if condition.Reason != reasonFailed {
			kind = corev1.EventTypeNormal
		}
	case condition.Type == v1alpha1.ConditionReconciling || strings.HasSuffix(condition.Type, "Ready"):
		return
	}
	r.Events.Eventf(cluster, nil, kind, condition.Reason, "Reconcile", "%s", shorten(condition.Message, maxEventNote))
}

func (p *pass) count(ctx context.Context) error {
	plugins, err := p.operandPods(ctx, names.ComponentNode)
	if err != nil {
		return err
	}
	mounts, volumes := &v1alpha1.S3MountList{}, &corev1.PersistentVolumeList{}
	for _, list := range []client.ObjectList{mounts, volumes} {
		if err := p.client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return fmt.Errorf("counting mounts and volumes: %w", err)
		}
	}
	status := &p.cluster.Status
	status.Mounts = int32(len(mounts.Items))
	status.ReadyNodes = countFunc(plugins, mountpod.Ready)
	status.Volumes = countFunc(volumes.Items, func(volume *corev1.PersistentVolume) bool {
		return volume.Spec.CSI != nil && volume.Spec.CSI.Driver == p.cluster.Spec.DriverName
	})
	return nil
}

func countFunc[T any](items []T, match func(*T) bool) int32 {
	var n int32
	for i := range items {
		if match(&items[i]) {
			n++
		}
	}
	return n
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-3], "") + "..."
}

// some names the first few of a list, in a stable order.
func some(items []string) string {
	const shown = 5
	items = slices.Sorted(slices.Values(items))
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}
