package provisioner

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

const fixOverlap = "use another claim name, or put ${pv.name} in the class's template"

// makeStorage brings a planned volume's bucket or prefix into being, with its proof, and returns
// the intent record that covers it. record is that of an earlier attempt, or nil. state is nil unless a copy is to follow.
func (p *provisioner) makeStorage(ctx context.Context, pv *corev1.PersistentVolume, state *copyState, record *intent, spec *v1alpha1.MountpointClusterSpec) (*intent, error) {
	release, err := p.reservations.reserve(ctx, class.LocationOf(pv))
	if err != nil {
		return nil, err
	}
	defer release()
	s, err := p.open(ctx, pv, spec)
	if err != nil {
		return nil, err
	}
	found, err := s.readProof(ctx)
	if err != nil {
		return nil, err
	}
	resumed := record != nil
	if found == nil || *found != s.proof {
		if err := p.checkFree(ctx, s, found, resumed); err != nil {
			return nil, err
		}
	}
	if record, err = p.writeIntent(ctx, pv, state, record); err != nil {
		return nil, err
	}
	if found == nil {
		if err := p.claimStorage(ctx, s, resumed); err != nil {
			return nil, err
		}
	}
	// Other clusters cannot see our reservations. If two take nested prefixes at once, at least one finds the other's proof here.
	key, err := s.bucket.OverlappingProof(ctx, s.proof)
	if err == nil && key != "" {
		err = errors.Join(overlapsProof(s, key), p.undo(ctx, s, pv.Name))
	}
	return record, err
}

// checkFree refuses storage that holds anything, or that anyone else has a claim to.
func (p *provisioner) checkFree(ctx context.Context, s *storage, found *store.Proof, resumed bool) error {
	other, err := p.findCachedVolume(ctx, s.proof.Volume, overlapping(s.Location))
	switch {
	case err != nil:
		return err
	case other != "":
		return fmt.Errorf("%s overlaps the PersistentVolume %q; %s", s.Location, other, fixOverlap)
	case found != nil:
		return overlapsProof(s, s.proof.Key())
	case !s.exists && s.OwnBucket():
		return s.checkRegion()
	case !s.exists:
		return fmt.Errorf("the bucket %q does not exist; create it, or correct the class's parameter %q", s.Bucket, class.ParameterBucket)
	case s.OwnBucket() && !resumed:
		return fmt.Errorf("the bucket %q already exists, and a claim is never given one that was not made for it; %s, or mount it with a static PersistentVolume", s.Bucket, fixOverlap)
	}
	key, err := s.bucket.OverlappingProof(ctx, s.proof)
	if err != nil {
		return err
	}
	if key != "" {
		return overlapsProof(s, key)
	}
	if key, err = s.bucket.Any(ctx, s.Prefix); err != nil || key == "" {
		return err
	}
	// The key is not named: the claim's author may have no right to know it.
	err = fmt.Errorf("%s already exists and is not empty (old versions and unfinished uploads count); %s, or mount it with a static PersistentVolume", s.Location, fixOverlap)
	if resumed {
		// Somebody else uses it, so the record must not make it ours on the day that they empty it.
		return errors.Join(err, p.deleteIntent(ctx, s.proof.Volume))
	}
	return err
}

func overlapsProof(s *storage, key string) error {
	return fmt.Errorf("%s overlaps another volume, of this cluster or another, as the object %q shows; %s, or delete that object if its volume is gone for good",
		s.Location, key, fixOverlap)
}

// claimStorage makes the bucket if need be, and writes the proof.
func (p *provisioner) claimStorage(ctx context.Context, s *storage, resumed bool) error {
	if !s.exists {
		err := s.bucket.Create(ctx)
		// A bucket that appears after a plain refusal is somebody else's, and no record may say
		// otherwise. But one that is taken on a second attempt may be the first attempt's.
		if store.Refused(err) && (!resumed || !store.Taken(err)) {
			return errors.Join(err, p.deleteIntent(ctx, s.proof.Volume))
		}
		if err != nil {
			return err
		}
		s.exists = true
	}
	err := s.bucket.CreateProof(ctx, s.proof)
	if !store.Taken(err) {
		return err
	}
	// The proof is a rival's, or ours from a request whose answer was lost.
	found, readErr := s.readProof(ctx)
	switch {
	case readErr != nil || found == nil:
		return err
	case *found != s.proof:
		return errors.Join(overlapsProof(s, s.proof.Key()), p.deleteIntent(ctx, s.proof.Volume))
	}
	return nil
}

// abandon takes back what a provisioning without a PersistentVolume has made. record may be nil.
func (p *provisioner) abandon(ctx context.Context, record *intent, spec *v1alpha1.MountpointClusterSpec) error {
	if record == nil {
		return nil
	}
	if record.at(stageOffered) {
		return p.keepOffered(ctx, record)
	}
	location := class.LocationOf(record.volume)
	release, err := p.reservations.reserve(ctx, location)
	if err != nil {
		return err
	}
	defer release()
	s, err := p.open(ctx, record.volume, spec)
	if err == nil {
		err = p.discard(ctx, s, record)
	}
	if err == nil {
		err = p.undo(ctx, s, record.name())
	}
	if err != nil && !isPause(err) {
		work, outcome := "an unfinished attempt", "undone"
		if record.copy != nil && record.copy.From == nil {
			work, outcome = "the deletion of the snapshot", "finished"
		}
		err = fmt.Errorf("%s at %s, which the ConfigMap %s/%s records, cannot be %s: %w", work, location, p.namespace, record.object.Name, outcome, err)
		p.events.warning(record.object, ReasonCleanupFailed, err)
	}
	return err
}

// undo removes a proof, an empty bucket and the intent record. It never deletes data: a record can
// outlive a volume that was made, used and removed while the controller was down.
func (p *provisioner) undo(ctx context.Context, s *storage, volumeName string) error {
	reason, err := p.reasonToLeave(ctx, s)
	if err != nil {
		return err
	}
	if reason != "" {
		log.FromContext(ctx).Info("Leaving the store as it is after an unfinished provisioning", "location", s.String(), "reason", reason)
		return p.deleteIntent(ctx, volumeName)
	}
	if err := s.bucket.DeleteProof(ctx, s.proof); err != nil {
		return err
	}
	if s.OwnBucket() {
		if err := s.bucket.Remove(ctx); err != nil {
			return err
		}
	}
	log.FromContext(ctx).Info("Undid an unfinished provisioning", "location", s.String())
	return p.deleteIntent(ctx, volumeName)
}

// reasonToLeave says why there is nothing to undo, or returns "".
func (p *provisioner) reasonToLeave(ctx context.Context, s *storage) (string, error) {
	found, err := s.readProof(ctx)
	switch {
	case err != nil:
		return "", err
	case found != nil && *found != s.proof:
		return "it is another volume's", nil
	case found == nil && s.checkSameStore() != nil:
		return "the endpoint has changed, so an empty bucket or a proof may remain at " + s.madeAt, nil
	case found == nil && (!s.exists || !s.OwnBucket()):
		return "nothing was made", nil
	case !s.OwnBucket():
		return "", nil
	}
	if key, err := s.bucket.AnyBesides(ctx, s.proof); err != nil || key != "" {
		return "the bucket holds data", err
	}
	other, err := p.findLiveVolume(ctx, s.proof.Volume, inside(s.Location))
	if err != nil || other != "" {
		return "the PersistentVolume " + other + " uses the bucket", err
	}
	return "", nil
}
