package explain

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
)

const reasonUnbound = "ClaimUnbound"

func className(claim *corev1.PersistentVolumeClaim) string {
	if claim.Spec.StorageClassName == nil {
		return ""
	}
	return *claim.Spec.StorageClassName
}

func (q *inquiry) checkClaim() finding {
	switch claim := q.Claim.Value; {
	case q.ClaimName == "":
		return finding{}
	case q.Claim.Err != nil:
		return unseen(q.Claim.Err)
	case claim == nil && q.pod != nil && (mountpod.Finished(q.pod) || q.Volume.Ephemeral != nil):
		return waiting("%s does not exist", q.ClaimName)
	case claim == nil:
		return broken("ClaimMissing", fmt.Sprintf("claim %s does not exist in namespace %s", q.ClaimName, q.evidence.Namespace),
			"create the claim, or correct claimName in the pod")
	case claim.Status.Phase == corev1.ClaimLost:
		return broken("ClaimLost", fmt.Sprintf("claim %s has lost its PersistentVolume %s", claim.Name, claim.Spec.VolumeName),
			"create that volume again, with the same bucket and prefix")
	case claim.DeletionTimestamp != nil && q.pod != nil && !started(q.pod):
		return broken("ClaimDeleted", fmt.Sprintf("claim %s is being deleted, so no new pod can use it", claim.Name),
			"delete the pods that use it, and create a new claim")
	case !q.bound():
		return q.whyUnbound(claim)
	case claim.DeletionTimestamp != nil:
		q.note("Claim %s is being deleted, and goes when its last pod does.", claim.Name)
	case q.pod == nil:
		q.note("No pod uses the claim, so the bucket and the credentials have not been tried.")
	}
	return fine("%s is bound to %s", q.ClaimName, q.Claim.Value.Spec.VolumeName)
}

func (q *inquiry) whyUnbound(claim *corev1.PersistentVolumeClaim) finding {
	unbound, class := "claim "+claim.Name+" is not bound: ", className(claim)
	warning, progress := q.lastClaimWarning(), copyProgress(q.ClaimEvents, q.now)
	switch {
	case claim.Spec.VolumeName == "" && progress != "":
		return q.controllerDownOr(waiting("%s", progress))
	case claim.Spec.VolumeName != "" && q.PV.Err == nil:
		return q.whyNotThatVolume(claim, unbound)
	case claim.Spec.VolumeName == "" && class != "" && q.Class.Missing():
		return broken(reasonUnbound, unbound+fmt.Sprintf("its StorageClass %s does not exist", class),
			"add the class to the MountpointCluster's spec.storageClasses, or create the claim again with a class that exists")
	case warning != nil:
		refused := eventProblem(*warning)
		refused.Reason, refused.Cause = reasonUnbound, unbound+refused.Cause
		return brokenBy(refused, "ask an admin to check the claim's class and volume")
	case claim.Spec.VolumeName != "":
		return broken(reasonUnbound, unbound+fmt.Sprintf("PersistentVolume %s is missing, taken or does not match", claim.Spec.VolumeName),
			"check the claim's volumeName, or ask an admin to run this command")
	case class == "":
		return broken(reasonUnbound, unbound+"it has no StorageClass, and no PersistentVolume matches it",
			"create the claim again with a storageClassName, or have a matching volume made")
	case q.waitsForPod(claim):
		return waiting("%s is provisioned once a pod that uses it is scheduled", claim.Name)
	default:
		return q.controllerDownOr(waiting("%s is being provisioned", claim.Name))
	}
}

// lastClaimWarning returns the latest warning on the claim, unless it has been provisioned since.
func (q *inquiry) lastClaimWarning() *corev1.Event {
	for _, event := range slices.Backward(q.ClaimEvents) {
		switch {
		case event.Reason == "ProvisioningSucceeded" || q.now.Sub(view.EventTime(&event)) > recent:
			return nil
		case event.Type == corev1.EventTypeWarning && event.Reason != "ProvisioningWarning":
			return &event
		}
	}
	return nil
}

func (q *inquiry) waitsForPod(claim *corev1.PersistentVolumeClaim) bool {
	if class := q.Class.Value; class != nil {
		return class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer &&
			claim.Annotations["volume.kubernetes.io/selected-node"] == ""
	}
	return claim.Annotations[annotationProvisioner] == ""
}

// whyNotThatVolume explains a claim that names its volume.
func (q *inquiry) whyNotThatVolume(claim *corev1.PersistentVolumeClaim, unbound string) finding {
	pv := q.PV.Value
	unbound += "PersistentVolume " + claim.Spec.VolumeName + " "
	if pv == nil {
		return broken(reasonUnbound, unbound+"does not exist", "create the volume, or create the claim again with the right volumeName")
	}
	const fixMismatch = "make the volume match, or create the claim again to match it"
	owner := pv.Spec.ClaimRef
	switch {
	case owner != nil && (owner.Namespace != claim.Namespace || owner.Name != claim.Name):
		return broken(reasonUnbound, unbound+fmt.Sprintf("belongs to claim %s/%s", owner.Namespace, owner.Name),
			"make another volume for the same bucket, with a volumeHandle of its own")
	case owner != nil && owner.UID != "" && owner.UID != claim.UID:
		return broken(reasonUnbound, unbound+"still belongs to an earlier claim of the same name",
			"if its reclaim policy is Retain, remove spec.claimRef.uid from the volume")
	case owner != nil:
	case pv.Spec.StorageClassName != className(claim):
		return broken(reasonUnbound, unbound+fmt.Sprintf("has storageClassName %q, and the claim %q", pv.Spec.StorageClassName, className(claim)), fixMismatch)
	case pv.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) < 0:
		return broken(reasonUnbound, unbound+fmt.Sprintf("offers %s, and the claim asks for %s", pv.Spec.Capacity.Storage(), claim.Spec.Resources.Requests.Storage()), fixMismatch)
	case slices.ContainsFunc(claim.Spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool { return !slices.Contains(pv.Spec.AccessModes, mode) }):
		return broken(reasonUnbound, unbound+fmt.Sprintf("offers %v, and the claim asks for %v", pv.Spec.AccessModes, claim.Spec.AccessModes), fixMismatch)
	case *cmp.Or(pv.Spec.VolumeMode, new(corev1.PersistentVolumeFilesystem)) != *cmp.Or(claim.Spec.VolumeMode, new(corev1.PersistentVolumeFilesystem)):
		return broken(reasonUnbound, unbound+"has another volumeMode than the claim", "use Filesystem in both")
	}
	return waiting("%s is about to be bound to %s", claim.Name, pv.Name)
}
