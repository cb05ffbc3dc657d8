package provisioner

import (
	"context"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// deleteSnapshot lets a deleted content go, after its data if that is to go too.
func (p *provisioner) deleteSnapshot(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, record *intent, spec *v1alpha1.MountpointClusterSpec) error {
	var err error
	switch {
	case handleOf(content) == "":
		// It never was ready, so there is nothing to retain.
		if record.at(stageOffered) {
			record.copy.Stage = stageCopying
		}
		err = p.abandon(ctx, record, spec)
	case content.Spec.DeletionPolicy != snapshotv1.VolumeSnapshotContentDelete:
		err = p.dropIntent(ctx, record)
	case record.at(stageDiscarding) || controllerutil.ContainsFinalizer(content, contentFinalizer):
		err = p.deleteSnapshotData(ctx, content, record, spec)
	}
	if before := content.DeepCopy(); err == nil && controllerutil.RemoveFinalizer(content, contentFinalizer) {
		return client.IgnoreNotFound(p.client.Patch(ctx, content, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
	}
	return err
}

// deleteSnapshotData turns a whole snapshot into a copy that is being discarded. So the deletion
// has a record, which a new leader finishes and a teardown waits for.
func (p *provisioner) deleteSnapshotData(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, record *intent, spec *v1alpha1.MountpointClusterSpec) error {
	keep := func(reason string) error {
		p.events.warning(content, ReasonSnapshotKept, fmt.Errorf("nothing is deleted at %.300s: %s", handleOf(content), reason))
		return p.dropIntent(ctx, record)
	}
	pv, err := storageOfContent(content)
	if err != nil {
		return keep("it is not a handle of this driver")
	}
	if record.at(stageDiscarding) {
		pv.Annotations[class.AnnotationEndpoint] = record.volume.Annotations[class.AnnotationEndpoint]
		record.volume = pv // An admin may have named another Secret.
		return p.abandon(ctx, record, spec)
	}
	other, err := p.otherContent(ctx, content, pv)
	if err != nil {
		return err
	}
	if other != "" {
		return keep(fmt.Sprintf("the VolumeSnapshotContent %q names it too", other))
	}
	s, err := p.open(ctx, pv, spec)
	if err != nil {
		return err
	}
	found, err := s.readProof(ctx)
	if err != nil {
		return err
	}
	madeAt, noted := content.Annotations[class.AnnotationEndpoint]
	switch {
	case found == nil && noted && madeAt != s.endpoint:
		return fmt.Errorf("%s was made at %q, and is not found at %q, where spec.s3.endpoint now points; delete its objects by hand, and set the deletionPolicy to Retain",
			s.Location, madeAt, s.endpoint)
	case found == nil:
		if s.mayBeHidden() {
			return keep(notFound(s).Error())
		}
		if !s.exists {
			return p.dropIntent(ctx, record)
		}
		if key, err := s.bucket.Any(ctx, s.Prefix); err != nil {
			return err
		} else if key == "" {
			return p.dropIntent(ctx, record)
		}
		return keep(fmt.Sprintf("the proof %q is missing; delete the objects by hand if they are not needed", s.proof.Key()))
	case *found != s.proof:
		return keep(fmt.Sprintf("the proof %q shows that this cluster did not make it there; delete the objects by hand if they are not needed", s.proof.Key()))
	}
	if err := p.checkDiscardable(ctx, s); err != nil {
		return err
	}
	pv.Annotations[class.AnnotationEndpoint] = s.endpoint
	if record, err = p.writeIntent(ctx, pv, &copyState{Stage: stageDiscarding}, record); err != nil {
		return err
	}
	return p.abandon(ctx, record, spec)
}

// otherContent returns the name of another content that is not being deleted and has the same storage, or "".
func (p *provisioner) otherContent(ctx context.Context, content *snapshotv1.VolumeSnapshotContent, pv *corev1.PersistentVolume) (string, error) {
	for next := ""; ; {
		var page snapshotv1.VolumeSnapshotContentList
		if err := p.live.List(ctx, &page, client.Limit(volumesPerPage), client.Continue(next)); err != nil {
			return "", fmt.Errorf("listing VolumeSnapshotContents: %w", err)
		}
		for i := range page.Items {
			other := &page.Items[i]
			snapshot, err := class.ParseSnapshot(handleOf(other))
			// One that is still being filled has no handle yet.
			same := err == nil && snapshot.Location == class.LocationOf(pv) || class.SnapshotName(other.UID) == pv.Name
			if same && other.UID != content.UID && other.DeletionTimestamp == nil {
				return other.Name, nil
			}
		}
		if next = page.Continue; next == "" {
			return "", nil
		}
	}
}
