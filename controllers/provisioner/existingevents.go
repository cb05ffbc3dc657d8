package provisioner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// Reasons of the events on a bound claim that names an existing bucket, besides names.ReasonMountFailed.
const (
	ReasonSecretMissing     = "SecretMissing"
	ReasonAnnotationIgnored = "AnnotationIgnored"
)

const fixRebind = "to name another bucket or prefix, delete the claim and create it again, which deletes no object"

// watchExisting follows teams' volumes once they are bound. Most are bound untried, so their first mount finds the mistakes.
func (p *provisioner) watchExisting(mgr manager.Manager) error {
	bound := predicate.NewPredicateFuncs(func(object client.Object) bool {
		claim, ok := object.(*corev1.PersistentVolumeClaim)
		return ok && claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, class.AnnotationClaimBucket)
	})
	itsClaim := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
		mount, ok := object.(*v1alpha1.S3Mount)
		if !ok || mount.Spec.Source.Attributes[volume.AttributeTeam] == "" {
			return nil
		}
		// An S3Mount is made from this same cache, so its volume is there.
		pv, _ := find[corev1.PersistentVolume](ctx, p.client, "", mount.Spec.Source.VolumeName)
		if pv == nil || pv.Spec.ClaimRef == nil {
			return nil
		}
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name}}}
	})
	return builder.ControllerManagedBy(mgr).Named("existing-buckets").
		For(&corev1.PersistentVolumeClaim{}, builder.WithPredicates(bound)).
		Watches(&v1alpha1.S3Mount{}, itsClaim).
		Complete(reconcile.Func(p.reconcileExisting))
}

// reconcileExisting only sends events: a team cannot read PersistentVolumes or S3Mounts, but it can read its claim.
func (p *provisioner) reconcileExisting(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	claim, err := find[corev1.PersistentVolumeClaim](ctx, p.client, request.Namespace, request.Name)
	if claim == nil || claim.Spec.VolumeName == "" {
		return reconcile.Result{}, err
	}
	pv, err := find[corev1.PersistentVolume](ctx, p.client, "", claim.Spec.VolumeName)
	// Anybody can write another's volume into a claim. Only the volume's own word counts.
	if pv == nil || class.TeamOf(pv) != claim.Namespace || pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != claim.UID {
		return reconcile.Result{}, err
	}
	uri := pv.Spec.CSI.VolumeAttributes[volume.AttributeBucketName]
	if named, _ := class.NamedStorage(claim); named != uri && metav1.HasAnnotation(claim.ObjectMeta, class.AnnotationClaimBucket) {
		p.events.warning(claim, ReasonAnnotationIgnored,
			because("the claim's annotations have changed, but it stays bound to %s", uri).WithFix(problem.User, fixRebind))
	}
	failed, err := p.findMount(ctx, indexVolume, []string{pv.Name}, func(mount *v1alpha1.S3Mount) bool {
		return mount.Status.Phase == v1alpha1.MountFailed && mount.Status.Message != ""
	})
	if err != nil {
		return reconcile.Result{}, err
	}
	if failed != nil {
		p.events.warning(claim, names.ReasonMountFailed,
			because("on the node %q: %s", failed.Spec.NodeName, failed.Status.Message).WithFix(problem.User, fixRebind))
		return reconcile.Result{RequeueAfter: reminderPeriod}, nil
	}
	return p.reportMissingSecret(ctx, claim)
}

// reportMissingSecret repeats the kubelet's event. Without the Secret the kubelet never calls the plugin, so nothing else shows it.
func (p *provisioner) reportMissingSecret(ctx context.Context, claim *corev1.PersistentVolumeClaim) (reconcile.Result, error) {
	mount, err := p.findMount(ctx, indexVolume, []string{claim.Spec.VolumeName}, func(mount *v1alpha1.S3Mount) bool {
		return mount.Spec.Source.SecretRef != nil && firstWaiting(mount) != nil
	})
	if mount == nil {
		return reconcile.Result{}, err
	}
	var told corev1.EventList
	pod := client.MatchingFields{"involvedObject.uid": string(firstWaiting(mount).UID), "reason": "FailedMount"}
	if err := p.live.List(ctx, &told, client.InNamespace(claim.Namespace), pod); err != nil {
		return reconcile.Result{}, fmt.Errorf("reading a pod's events: %w", err)
	}
	for i := range told.Items {
		if _, cause, found := strings.Cut(told.Items[i].Message, "failed to find the secret"); found && strings.Contains(told.Items[i].Message, claim.Spec.VolumeName) {
			secret := mount.Spec.Source.SecretRef
			p.events.warning(claim, ReasonSecretMissing, because("the kubelet failed to find the Secret%.500s", cause).
				WithFix(problem.User, "create the Secret %s/%s with the bucket's keys, and the kubelet tries again within two minutes", secret.Namespace, secret.Name))
			return reconcile.Result{RequeueAfter: reminderPeriod}, nil
		}
	}
	return reconcile.Result{RequeueAfter: min(time.Second+time.Since(mount.CreationTimestamp.Time).Abs()/2, slowestRetry)}, nil
}

// firstWaiting returns a workload that does not have the mount yet, or nil.
func firstWaiting(mount *v1alpha1.S3Mount) *v1alpha1.Workload {
	for i, workload := range mount.Spec.Workloads {
		if !slices.Contains(mount.Status.Published, workload.UID) {
			return &mount.Spec.Workloads[i]
		}
	}
	return nil
}
