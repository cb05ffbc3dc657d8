package provisioner

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// reclaimTurn is how long one volume keeps a worker before the others have a turn.
const reclaimTurn = 30 * time.Second

// stillInUse is the ordinary wait for a volume's last uploads, or for a copy of it.
type stillInUse struct{ error }

// shared means that somebody else has a use for the data, for now.
type shared struct{ error }

// reclaim deletes a released volume's data, then its proof, then the volume. pv is fresh from the API server.
func (p *provisioner) reclaim(ctx context.Context, pv *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) error {
	if err := p.checkUnmounted(ctx, pv); err != nil {
		return err
	}
	s, err := p.open(ctx, pv, spec)
	if err != nil {
		return err
	}
	found, err := s.readProof(ctx)
	if err != nil {
		return err
	}
	if found == nil {
		err = p.finishWithoutProof(ctx, pv, s)
	} else if err = checkProof(*found, s.proof); err == nil {
		err = p.deleteStorage(ctx, pv, s)
	}
	if err != nil {
		return err
	}
	if err := p.deleteVolume(ctx, pv); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Reclaimed a volume", "location", s.String())
	p.events.normal(pv, ReasonReclaimed, "nothing is left at "+s.String())
	p.metrics.reclaims.WithLabelValues(resultSuccess).Inc()
	return nil
}

// deleteStorage is for storage whose proof has been checked.
func (p *provisioner) deleteStorage(ctx context.Context, pv *corev1.PersistentVolume, s *storage) error {
	if err := p.patch(ctx, pv, func() { setFinalizer(pv, true) }); err != nil {
		return err
	}
	if err := p.checkUnshared(ctx, p.findCachedVolume, pv); err != nil {
		return err
	}
	key, err := s.bucket.DeeperProof(ctx, s.proof)
	if err != nil {
		return err
	}
	if key != "" {
		return shared{fmt.Errorf("another volume lies inside %s, as the object %q shows; delete that volume first", s.Location, key)}
	}
	// A record left by a crash must not outlive the storage, or it could be taken to cover a later bucket of that name.
	if err := p.deleteIntent(ctx, pv.Name); err != nil {
		return err
	}
	if err := s.bucket.Purge(ctx, s.MountPrefix(), p.watchPurge(ctx, pv)); err != nil {
		return err
	}
	if !s.OwnBucket() {
		return s.bucket.DeleteProof(ctx, s.proof)
	}
	if key, err = s.bucket.AnyBesides(ctx, s.proof); err != nil {
		return err
	}
	if key != "" {
		return strangerIn(s, key)
	}
	if err := p.checkUnshared(ctx, p.findLiveVolume, pv); err != nil {
		return err
	}
	if err := p.client.Create(ctx, p.removalRecord(pv)); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("recording the intent to remove the bucket: %w", err)
	}
	if err := s.bucket.DeleteProof(ctx, s.proof); err != nil {
		return err
	}
	return removeBucket(ctx, s)
}

// watchPurge checks before each page that the data may still go, so that an admin can stop a long reclaim.
func (p *provisioner) watchPurge(ctx context.Context, pv *corev1.PersistentVolume) store.Progress {
	var turnEnds time.Time
	return store.Progress{
		Deleted: func(count int) { p.metrics.reclaimedObjects.Add(float64(count)) },
		Before: func() error {
			// A full list from the API server is too dear for every page, and a cache too old for the first.
			others := p.findCachedVolume
			if turnEnds.IsZero() {
				others, turnEnds = p.findLiveVolume, time.Now().Add(reclaimTurn)
			} else if time.Now().After(turnEnds) {
				return errInterrupted
			}
			if err := p.checkUnshared(ctx, others, pv); err != nil {
				return err
			}
			now, err := find[corev1.PersistentVolume](ctx, p.live, "", pv.Name)
			if err == nil && (now == nil || now.ResourceVersion != pv.ResourceVersion) {
				return errInterrupted
			}
			return err
		},
	}
}

// finishWithoutProof deletes no object. It recognises a reclaim that stopped after the proof had gone.
func (p *provisioner) finishWithoutProof(ctx context.Context, pv *corev1.PersistentVolume, s *storage) error {
	record, err := find[corev1.ConfigMap](ctx, p.live, p.namespace, p.removalRecord(pv).Name)
	switch {
	case err != nil:
		return err
	case record != nil && s.OwnBucket():
		if err := p.checkUnshared(ctx, p.findLiveVolume, pv); err != nil {
			return err
		}
		return removeBucket(ctx, s)
	case !s.exists && pv.Annotations[class.AnnotationBucketRemoved] == "true":
		return nil
	case s.mayBeHidden() && s.checkSameStore() == nil:
		return refusal{notFound(s).WithFix(problem.Admin,
			"if the keys have changed, give the new ones the bucket under that name, as with garage bucket alias; if it is gone, delete the PersistentVolume")}
	case !s.exists:
		return s.checkSameStore()
	}
	key, err := s.bucket.Any(ctx, s.Prefix)
	if err != nil {
		return err
	}
	if key != "" || s.OwnBucket() {
		return refusal{because("there is no proof that %s was made for this volume, as the object %q is missing", s.Location, s.proof.Key()).
			WithFix(problem.Admin, fixByHand)}
	}
	return s.checkSameStore()
}

func removeBucket(ctx context.Context, s *storage) error {
	err := s.bucket.Remove(ctx)
	if full, ok := errors.AsType[*store.NotEmptyError](err); ok {
		return strangerIn(s, full.Key)
	}
	return err
}

func strangerIn(s *storage, key string) error {
	return shared{fmt.Errorf("the volume's files are deleted, but its bucket %q also holds %q, which was not written through the volume; move or delete such objects, or set the reclaim policy to Retain to keep the bucket",
		s.Bucket, key)}
}

func (p *provisioner) deleteVolume(ctx context.Context, pv *corev1.PersistentVolume) error {
	if class.LocationOf(pv).OwnBucket() {
		// Once the record has gone, only this tells a bucket that was removed from one that is not found.
		if err := p.patch(ctx, pv, func() { metav1.SetMetaDataAnnotation(&pv.ObjectMeta, class.AnnotationBucketRemoved, "true") }); client.IgnoreNotFound(err) != nil {
			return err
		}
		if err := p.client.Delete(ctx, p.removalRecord(pv)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	// Should the controller stop between these two, the volume is still released, and is found empty.
	if err := p.patch(ctx, pv, func() { setFinalizer(pv, false) }); err != nil || pv.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	return client.IgnoreNotFound(p.client.Delete(ctx, pv, client.Preconditions{UID: &pv.UID, ResourceVersion: &pv.ResourceVersion}))
}

// checkUnmounted waits for the volume's own mounts, which can upload after their pods are gone.
func (p *provisioner) checkUnmounted(ctx context.Context, pv *corev1.PersistentVolume) error {
	mount, err := p.findMount(ctx, indexVolume, []string{pv.Name}, func(mount *v1alpha1.S3Mount) bool { return !mount.Idle() })
	if mount == nil {
		return err
	}
	return stillInUse{fmt.Errorf("the volume is still mounted on the node %q, and may be uploading; its data is deleted once the S3Mount %q is released",
		mount.Spec.NodeName, mount.Name)}
}

// checkUnshared looks for a claim, a volume or a mount that would lose data.
func (p *provisioner) checkUnshared(ctx context.Context, findVolume volumeFinder, pv *corev1.PersistentVolume) error {
	ref := pv.Spec.ClaimRef
	claim, err := find[corev1.PersistentVolumeClaim](ctx, p.live, ref.Namespace, ref.Name)
	if err != nil {
		return err
	}
	// A claim that is restored along with its volume has a new UID, which makes the volume look released.
	if claim != nil && claim.Spec.VolumeName == pv.Name {
		return shared{fmt.Errorf("the claim %s/%s names this volume; remove spec.claimRef.uid from the volume to bind them, or delete the claim", ref.Namespace, ref.Name)}
	}
	location := class.LocationOf(pv)
	// This comes after the look at the claim, as a copy that starts makes its record first and then looks at the claim.
	if err := p.checkUncopied(ctx, location); err != nil {
		return err
	}
	wanted := insideFor(ref.Namespace, location)
	other, err := findVolume(ctx, pv.Name, wanted)
	if err != nil {
		return err
	}
	if other != "" {
		return shared{fmt.Errorf("the PersistentVolume %q points into %s; delete it to let the data go, or set this volume's reclaim policy to Retain", other, location)}
	}
	mount, err := p.findMountIn(ctx, wanted)
	if mount == nil {
		return err
	}
	return shared{fmt.Errorf("the S3Mount %q points into %s; stop its pods to let the data go, or set this volume's reclaim policy to Retain", mount.Name, location)}
}
