package provisioner

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// discard deletes the objects of a copy that nobody has been given, or of a snapshot that is being
// deleted. It deletes nothing unless the proof in the store is that of the record.
func (p *provisioner) discard(ctx context.Context, s *storage, record *intent) error {
	if !record.at(stageCopying) && !record.at(stageDiscarding) {
		return nil
	}
	if s.mayBeHidden() {
		p.events.warning(record.object, ReasonCleanupFailed, notFound(s))
	}
	found, err := s.readProof(ctx)
	if err != nil || found == nil || *found != s.proof {
		return err
	}
	state := record.copy
	if state.Stage != stageDiscarding {
		p.noteDeath(state)
		state.Stage = stageDiscarding
		if err := p.saveIntent(ctx, record); err != nil {
			return err
		}
	}
	if err := p.checkDiscardable(ctx, s); err != nil {
		return err
	}
	unsettled, turnEnds := time.Until(state.Settled), time.Now().Add(p.pace.turn)
	if err := s.bucket.DeleteSeal(ctx, s.proof); err != nil {
		return err
	}
	if err := s.bucket.AbortUploads(ctx, state.Position.Uploads); err != nil {
		return err
	}
	pages := 0
	err = s.bucket.Purge(ctx, s.MountPrefix(), store.Progress{
		Deleted: func(count int) { p.metrics.reclaimedObjects.Add(float64(count)) },
		Before: func() error {
			if pages++; pages > 1 && time.Now().After(turnEnds) {
				return errInterrupted
			}
			return nil
		},
	})
	if err == nil && unsettled > 0 {
		return later(unsettled)
	}
	return err
}

// checkDiscardable looks for a copy, a volume or a mount that would lose data.
func (p *provisioner) checkDiscardable(ctx context.Context, s *storage) error {
	if err := p.checkUncopied(ctx, s.Location); err != nil {
		return err
	}
	wanted := inside(s.Location)
	other, err := p.findLiveVolume(ctx, "", wanted)
	if err != nil {
		return err
	}
	if other != "" {
		return fmt.Errorf("the PersistentVolume %q points into %s; delete it to let the data go", other, s.Location)
	}
	mount, err := p.findMountIn(ctx, wanted)
	if err != nil {
		return err
	}
	if mount != nil {
		return fmt.Errorf("the S3Mount %q points into %s; stop its pods to let the data go", mount.Name, s.Location)
	}
	key, err := s.bucket.DeeperProof(ctx, s.proof)
	if err == nil && key != "" {
		err = fmt.Errorf("another volume lies inside %s, as the object %q shows; delete that volume first", s.Location, key)
	}
	return err
}

func (p *provisioner) findMountIn(ctx context.Context, wanted search) (*v1alpha1.S3Mount, error) {
	return p.findMount(ctx, indexPlace, wanted.keys, func(mount *v1alpha1.S3Mount) bool {
		return mount.Status.InUse() && slices.ContainsFunc(placesOf(&mount.Spec.Source), wanted.matches)
	})
}

// checkUncopied waits for the copies that read from a location.
func (p *provisioner) checkUncopied(ctx context.Context, location class.Location) error {
	list, err := listIntents(ctx, p.live, p.namespace)
	if err != nil {
		return err
	}
	for i := range list.Items {
		record, err := decodeIntent(&list.Items[i])
		// A copy does not go on from a damaged record.
		if err != nil || !record.at(stagePlanned) && !record.at(stageCopying) {
			continue
		}
		if slices.ContainsFunc(placesOfVolume(record.copy.From.Volume), inside(location).matches) {
			owner := record.volume.Spec.ClaimRef
			return stillInUse{fmt.Errorf("%s is being copied for the %s %s; its data is deleted once that copy is whole, or is deleted",
				location, owner.Kind, client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name})}
		}
	}
	return nil
}

// keepOffered ends the record of a whole copy whose owner has gone. It may have been used while the
// controller was down, so it stays. A claim's gets a Released volume, so that an admin comes across it.
func (p *provisioner) keepOffered(ctx context.Context, record *intent) error {
	pv := record.volume.DeepCopy()
	if pv.Spec.ClaimRef.Kind == kindClaim {
		pv.Finalizers, pv.Spec.PersistentVolumeReclaimPolicy = nil, corev1.PersistentVolumeReclaimRetain
		if err := p.client.Create(ctx, pv); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("creating the PersistentVolume: %w", err)
		}
		p.events.normal(pv, ReasonDataKept, "the claim went while its whole copy was being handed over, so "+class.LocationOf(pv).String()+
			" is kept; set the reclaim policy to Delete to let it go")
	}
	log.FromContext(ctx).Info("Keeping a whole copy whose owner has gone", "location", class.LocationOf(pv).String())
	return p.deleteIntent(ctx, pv.Name)
}
