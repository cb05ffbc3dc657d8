package provisioner

import (
	"context"
	"fmt"
	"maps"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// mebibyte is what restoreSize is rounded up to, so that people can read it.
const mebibyte = 1 << 20

// reconcileContent does for a VolumeSnapshotContent what the csi-snapshotter sidecar does for other drivers.
func (p *provisioner) reconcileContent(ctx context.Context, key claimKey) (reconcile.Result, error) {
	cluster, err := p.cluster(ctx)
	if cluster == nil {
		return reconcile.Result{RequeueAfter: slowestRetry}, err
	}
	content, err := p.liveContent(ctx, key)
	if err != nil || content != nil && content.Spec.Driver != cluster.Spec.DriverName {
		return reconcile.Result{}, err
	}
	record, err := p.readIntent(ctx, class.SnapshotName(key.UID))
	if err != nil {
		return resultOf(err)
	}
	switch {
	case content == nil:
		return resultOf(p.abandon(ctx, record, &cluster.Spec))
	case content.DeletionTimestamp != nil && (content.Spec.VolumeSnapshotRef.UID == "" || metav1.HasAnnotation(content.ObjectMeta, annotationSnapshotGone)):
		err = p.deleteSnapshot(ctx, content, record, &cluster.Spec)
	case isReady(content):
		err = p.dropIntent(ctx, record)
	case handleOf(content) != "":
		err = p.importSnapshot(ctx, content, &cluster.Spec)
	default:
		err = p.takeSnapshot(ctx, content, record, cluster)
	}
	if apierrors.IsConflict(err) {
		return afterConflict, nil
	}
	if err != nil && !isPause(err) && ctx.Err() == nil {
		p.reportSnapshot(ctx, content, err)
	}
	return resultOf(err)
}

func (p *provisioner) takeSnapshot(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, record *intent, cluster *v1alpha1.MountpointCluster) error {
	spec := &cluster.Spec
	if record.at(stageOffered) {
		record.copy.Stage = stageCopying // The status shows that it never arrived.
	}
	if unwanted(content) || cluster.TearingDown() || record.at(stageDiscarding) || record.at(stagePlanned) || record != nil && !atSameEndpoint(record.volume, spec) {
		if err := p.abandon(ctx, record, spec); err != nil {
			return err
		}
		record = nil
	}
	switch {
	case unwanted(content):
		return p.setStatus(ctx, content, failedStatus(content, "the snapshot was deleted before it was whole, and holds nothing; delete this VolumeSnapshotContent"))
	case cluster.TearingDown():
		return because("the driver is being uninstalled, and takes no snapshot").WithFix(problem.Admin, "create the MountpointCluster again once it is gone")
	case !controllerutil.ContainsFinalizer(content, contentFinalizer):
		return nil // Without it the content could go before its data. Its arrival brings us back.
	}
	job := copyJob{
		owner: snapshotOf(content), kind: kindSnapshot,
		origin: func(ctx context.Context) (*origin, error) { return p.originOfContent(ctx, content) },
		wanted: func(ctx context.Context) (bool, error) {
			now, err := p.liveContent(ctx, contentKey(content))
			return !unwanted(now) && !p.tearingDown(ctx), err
		},
	}
	var err error
	if record != nil {
		job.target = record.volume
	} else if job.target, err = p.planSnapshot(ctx, content, spec); err != nil {
		return err
	}
	if record, err = p.fill(ctx, job, record, spec); isPause(err) && content.Status != nil {
		// A whole turn has passed without the last error. If this fails, the next one clears it.
		_ = p.setStatus(ctx, content, &snapshotv1.VolumeSnapshotContentStatus{ReadyToUse: new(false)})
	}
	if err != nil {
		return err
	}
	return p.finishSnapshot(ctx, content, record, spec)
}

func atSameEndpoint(pv *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) bool {
	vol, err := parseAnyEngine(pv, spec)
	return err != nil || vol.Endpoint == volume.CleanEndpoint(pv.Annotations[class.AnnotationEndpoint])
}

// originOfContent goes by way of the VolumeSnapshot, which shows that the source is of its own namespace.
func (p *provisioner) originOfContent(ctx context.Context, content *snapshotv1.VolumeSnapshotContent) (*origin, error) {
	ref := content.Spec.VolumeSnapshotRef
	snapshot, err := find[snapshotv1.VolumeSnapshot](ctx, p.live, ref.Namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	if snapshot == nil || snapshot.UID != ref.UID || snapshot.Spec.Source.PersistentVolumeClaimName == nil {
		return nil, because("the VolumeSnapshot %s/%s that asked for this content does not exist", ref.Namespace, ref.Name).
			WithFix(problem.Admin, "delete the content, or create it again with spec.source.snapshotHandle")
	}
	from, err := p.claimOrigin(ctx, ref.Namespace, *snapshot.Spec.Source.PersistentVolumeClaimName, content.Spec.Driver)
	if err == nil && from.Volume.Spec.CSI.VolumeHandle != ptr.Deref(content.Spec.Source.VolumeHandle, "") {
		return nil, refusal{because("%s has had another volume since the snapshot was asked for", from).WithFix(problem.User, "create the snapshot again")}
	}
	return from, err
}

// planSnapshot returns the storage that a new snapshot is to get.
func (p *provisioner) planSnapshot(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, spec *v1alpha1.MountpointClusterSpec) (*corev1.PersistentVolume, error) {
	from, err := p.originOfContent(ctx, content)
	if err != nil {
		return nil, err
	}
	source, err := parseAnyEngine(from.Volume, spec)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be copied: %w", from, err)
	}
	className, parameters := ptr.Deref(content.Spec.VolumeSnapshotClassName, ""), map[string]string{}
	if className != "" {
		found, err := find[snapshotv1.VolumeSnapshotClass](ctx, p.live, "", className)
		if err != nil {
			return nil, err
		}
		if found == nil {
			return nil, because("the VolumeSnapshotClass %q does not exist", className).WithFix(problem.Admin, "create it")
		}
		parameters = found.Parameters
	}
	if !madeHere(from.Volume, spec) && !mountsAsDriver(from.Volume, source) {
		source.RoleARN = "" // That role is for the volume's own identity, which reads it. The driver does not borrow it.
	}
	ownsBucket := madeHere(from.Volume, spec) && class.LocationOf(from.Volume).OwnBucket()
	sharesBucket := source.Prefix != "" && !ownsBucket
	snapshot, err := class.PlanSnapshot(class.SnapshotName(content.UID), source, sharesBucket, parameters, &spec.S3)
	if err != nil {
		return nil, fmt.Errorf("the VolumeSnapshotClass %q cannot be used: %w", className, err)
	}
	secret := secretOf(content)
	if secret == nil {
		secret = class.ProvisionerSecret(from.Volume)
		if checkDestination(from.Volume, source, spec) != nil {
			return nil, because("%s has a store (%s) and an identity of its own, so the driver's credentials are not sent there", from, source.Endpoint).
				WithFix(problem.Admin, "name a Secret in the VolumeSnapshotClass's parameters csi.storage.k8s.io/snapshotter-secret-name and -namespace, and create the snapshot again")
		}
	}
	pv := ownedBy(content, snapshot.Volume(content.Spec.Driver, secret))
	if source.Endpoint != "" {
		pv.Annotations[class.AnnotationEndpoint] = source.Endpoint
	}
	if _, err := parseForStore(pv, spec); err != nil {
		return nil, fmt.Errorf("the VolumeSnapshotClass %q cannot be used: %w", className, err)
	}
	return pv, nil
}

// finishSnapshot seals a whole copy, and says so.
func (p *provisioner) finishSnapshot(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, record *intent, spec *v1alpha1.MountpointClusterSpec) error {
	// The turn may have been long, and a snapshot that was deleted meanwhile must leave nothing, even under Retain.
	content, err := p.liveContent(ctx, contentKey(content))
	if err != nil {
		return err
	}
	if unwanted(content) {
		return errInterrupted
	}
	s, err := p.open(ctx, record.volume, spec)
	if err != nil {
		return err
	}
	held := (record.copy.Position.Copied.Bytes + mebibyte - 1) / mebibyte * mebibyte
	seal := store.Seal{Version: store.ProofVersion, Created: time.Now().UTC(), Objects: record.copy.Position.Copied.Objects, Size: max(record.copy.From.Size, held)}
	if err := s.bucket.WriteSeal(ctx, s.proof, seal); err != nil {
		return err
	}
	// Deleting the snapshot takes these, when its source and its class may be long gone.
	notes := map[string]string{class.AnnotationEndpoint: s.endpoint}
	if secret := class.ProvisionerSecret(record.volume); secret != nil {
		notes[annotationSecretNamespace], notes[annotationSecretName] = secret.Namespace, secret.Name
	}
	before := content.DeepCopy()
	maps.Copy(notes, content.Annotations)
	content.Annotations = notes
	if err := p.client.Patch(ctx, content, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	if err := p.offer(ctx, record); err != nil {
		return err
	}
	if err := p.setStatus(ctx, content, readyStatus(record.volume.Spec.CSI.VolumeHandle, &seal)); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Took a snapshot", "location", s.String())
	return p.dropIntent(ctx, record)
}

// importSnapshot makes a pre-provisioned content ready.
func (p *provisioner) importSnapshot(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, spec *v1alpha1.MountpointClusterSpec) error {
	pv, err := storageOfContent(content)
	if err != nil {
		return err
	}
	s, err := p.open(ctx, pv, spec)
	if err != nil {
		return err
	}
	if !s.exists {
		return because("the bucket %q of the snapshot does not exist", s.Bucket).WithFix(problem.Admin, "correct the snapshotHandle")
	}
	seal, err := readSeal(ctx, s.bucket, s.Location)
	if err != nil {
		return err
	}
	return p.setStatus(ctx, content, readyStatus(handleOf(content), seal))
}
