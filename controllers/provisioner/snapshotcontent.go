package provisioner

import (
	"context"
	"errors"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// What the snapshot controller and a driver's csi-snapshotter write on a VolumeSnapshotContent.
const (
	// The snapshot controller adds contentFinalizer, and the driver removes it.
	contentFinalizer = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"
	// annotationSnapshotGone says that the VolumeSnapshot is being deleted, or has been.
	annotationSnapshotGone    = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"
	annotationSecretName      = "snapshot.storage.kubernetes.io/deletion-secret-name"
	annotationSecretNamespace = "snapshot.storage.kubernetes.io/deletion-secret-namespace"
)

func isReady(content *snapshotv1.VolumeSnapshotContent) bool {
	return content.Status != nil && ptr.Deref(content.Status.ReadyToUse, false)
}

// handleOf returns "" until a new snapshot is whole.
func handleOf(content *snapshotv1.VolumeSnapshotContent) string {
	if content.Spec.Source.SnapshotHandle == nil && content.Status != nil {
		return ptr.Deref(content.Status.SnapshotHandle, "")
	}
	return ptr.Deref(content.Spec.Source.SnapshotHandle, "")
}

func secretOf(content *snapshotv1.VolumeSnapshotContent) *corev1.SecretReference {
	secret := corev1.SecretReference{Namespace: content.Annotations[annotationSecretNamespace], Name: content.Annotations[annotationSecretName]}
	if secret == (corev1.SecretReference{}) {
		return nil
	}
	return &secret
}

// storageOfContent describes the storage that a content's handle names.
func storageOfContent(content *snapshotv1.VolumeSnapshotContent) (*corev1.PersistentVolume, error) {
	snapshot, err := class.ParseSnapshot(handleOf(content))
	if err != nil {
		return nil, refusal{fmt.Errorf("the snapshotHandle %.300q cannot be used: %w", handleOf(content), err)}
	}
	return ownedBy(content, snapshot.Volume(content.Spec.Driver, secretOf(content))), nil
}

func ownedBy(content *snapshotv1.VolumeSnapshotContent, pv *corev1.PersistentVolume) *corev1.PersistentVolume {
	pv.Spec.ClaimRef = &corev1.ObjectReference{Kind: kindContent, Name: content.Name, UID: content.UID}
	return pv
}

// snapshotOf stands for a content's VolumeSnapshot in events.
func snapshotOf(content *snapshotv1.VolumeSnapshotContent) *snapshotv1.VolumeSnapshot {
	ref := content.Spec.VolumeSnapshotRef
	return &snapshotv1.VolumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}}
}

// liveContent returns nil if the content, or its very kind, is gone.
func (p *provisioner) liveContent(ctx context.Context, key claimKey) (*snapshotv1.VolumeSnapshotContent, error) {
	content, err := find[snapshotv1.VolumeSnapshotContent](ctx, p.live, "", key.Name)
	if meta.IsNoMatchError(err) || content != nil && content.UID != key.UID {
		return nil, nil
	}
	return content, err
}

func unwanted(content *snapshotv1.VolumeSnapshotContent) bool {
	return content == nil || content.DeletionTimestamp != nil || metav1.HasAnnotation(content.ObjectMeta, annotationSnapshotGone)
}

func readyStatus(handle string, seal *store.Seal) *snapshotv1.VolumeSnapshotContentStatus {
	return &snapshotv1.VolumeSnapshotContentStatus{SnapshotHandle: &handle, ReadyToUse: new(true), RestoreSize: &seal.Size, CreationTime: new(seal.Created.UnixNano())}
}

func failedStatus(content *snapshotv1.VolumeSnapshotContent, message string) *snapshotv1.VolumeSnapshotContentStatus {
	status := ptr.Deref(content.Status, snapshotv1.VolumeSnapshotContentStatus{})
	if status.ReadyToUse = new(isReady(content)); status.Error == nil || ptr.Deref(status.Error.Message, "") != message {
		status.Error = &snapshotv1.VolumeSnapshotError{Time: new(metav1.Now()), Message: &message}
	}
	return &status
}

func (p *provisioner) setStatus(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, status *snapshotv1.VolumeSnapshotContentStatus) error {
	if equality.Semantic.DeepEqual(content.Status, status) {
		return nil
	}
	before := content.DeepCopy()
	content.Status = status
	return p.client.Status().Patch(ctx, content, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// reportSnapshot puts a failure in the content's status, from where the snapshot controller passes it on, and in an event.
func (p *provisioner) reportSnapshot(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, failure error) {
	about := client.Object(snapshotOf(content))
	if about.GetUID() == "" || content.DeletionTimestamp != nil {
		about = content
	}
	if _, waiting := errors.AsType[stillInUse](failure); waiting {
		p.events.normal(about, ReasonSnapshotWaiting, failure.Error())
		return
	}
	p.events.warning(about, ReasonSnapshotFailed, failure)
	content, err := p.liveContent(ctx, contentKey(content))
	if content != nil {
		err = p.setStatus(ctx, content, failedStatus(content, failure.Error()))
	}
	if client.IgnoreNotFound(err) != nil {
		log.FromContext(ctx).Error(err, "Recording a snapshot's failure")
	}
}
