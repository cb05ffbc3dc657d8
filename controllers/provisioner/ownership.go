package provisioner

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

const fixByHand = "delete the objects by hand if they are not needed, then the PersistentVolume"

// checkProof returns nil only if the proof in the store is, field for field, the wanted one.
func checkProof(found, wanted store.Proof) error {
	if found == wanted {
		return nil
	}
	if err := checkAdoptable(found, wanted); err != nil {
		return err
	}
	cause := "by another cluster, which may still use it"
	if found.Cluster == wanted.Cluster {
		cause = fmt.Sprintf("in the bucket %q, of which this is a copy", found.Bucket)
	}
	return refusal{because("the volume was provisioned %s", cause).
		WithFix(problem.Admin, "to let this cluster delete the data, run: kubectl annotate --overwrite pv %s %s=%s", wanted.Volume, class.AnnotationAdopt, wanted.Cluster)}
}

// checkAdoptable accepts a proof that differs at most in what a restore changes: the cluster and the bucket.
func checkAdoptable(found, wanted store.Proof) error {
	switch {
	case found.Version > store.ProofVersion:
		return refusal{because("the proof of ownership %q has format %d, and this release knows %d", wanted.Key(), found.Version, store.ProofVersion).
			WithFix(problem.Admin, "upgrade the operator")}
	case found.Version != store.ProofVersion:
		return refusal{because("the proof of ownership %q is damaged", wanted.Key()).
			WithFix(problem.Admin, fixByHand)}
	case found.Volume != wanted.Volume || found.Prefix != wanted.Prefix || found.OwnBucket != wanted.OwnBucket:
		return refusal{because("the proof of ownership %q is for the volume %.253q at %.600q, not for this one", wanted.Key(), found.Volume, found.Prefix).
			WithFix(problem.Admin, "delete this PersistentVolume, which leaves the data")}
	}
	return nil
}

func wantsAdoption(pv *corev1.PersistentVolume) bool {
	_, found := pv.Annotations[class.AnnotationAdopt]
	return found
}

// adopt moves a volume's proof to this cluster, which takes the right to delete from the other.
func (p *provisioner) adopt(ctx context.Context, pv *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) error {
	if err := p.moveProof(ctx, pv, spec); err != nil {
		p.events.warning(pv, ReasonAdoptionFailed, err)
		return err
	}
	log.FromContext(ctx).Info("Adopted a volume", "location", class.LocationOf(pv).String())
	p.events.normal(pv, ReasonAdopted, "this cluster now owns "+class.LocationOf(pv).String())
	// Left in place, the annotation would take the volume back from a cluster that adopts it later.
	return p.patch(ctx, pv, func() { delete(pv.Annotations, class.AnnotationAdopt) })
}

func (p *provisioner) moveProof(ctx context.Context, pv *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) error {
	id, err := p.clusterID(ctx)
	if err != nil {
		return err
	}
	// The value names the cluster, so that the annotation means nothing in a backup that is restored elsewhere.
	if pv.Annotations[class.AnnotationAdopt] != id {
		return refusal{because("the annotation %s must be this cluster's id, the UID of kube-system", class.AnnotationAdopt).
			WithFix(problem.Admin, "set it to %s", id)}
	}
	s, err := p.open(ctx, pv, spec)
	if err != nil {
		return err
	}
	found, err := s.readProof(ctx)
	switch {
	case err != nil:
		return err
	case found == nil:
		return refusal{because("there is no proof of ownership to adopt, as the object %q is missing from the bucket %q", s.proof.Key(), s.Bucket).
			WithFix(problem.Admin, "restore it with the data")}
	case *found == s.proof:
		return nil
	}
	if err := checkAdoptable(*found, s.proof); err != nil {
		return err
	}
	return s.bucket.ReplaceProof(ctx, s.proof)
}
