package class

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// Finalizer holds a provisioned PersistentVolume with reclaim policy Delete until its data is gone.
const Finalizer = names.Prefix + "reclaim"

// Annotations of provisioned PersistentVolumes.
const (
	// AnnotationProvisionedBy holds the driver's name.
	AnnotationProvisionedBy = "pv.kubernetes.io/provisioned-by"
	// AnnotationSecretName and AnnotationSecretNamespace name the provisioner's Secret, if the class had one.
	AnnotationSecretName      = "volume.kubernetes.io/provisioner-deletion-secret-name"
	AnnotationSecretNamespace = "volume.kubernetes.io/provisioner-deletion-secret-namespace"
	// AnnotationBucket and AnnotationPrefix are the Location that was made. They prove nothing by themselves.
	AnnotationBucket = names.Prefix + "provisioned-bucket"
	AnnotationPrefix = names.Prefix + "provisioned-prefix"
	// AnnotationEndpoint is the store's URL at that time. It is absent for AWS.
	AnnotationEndpoint = names.Prefix + "provisioned-endpoint"
	// AnnotationReclaimBlocked says why a released volume's data is still there, and what to do.
	AnnotationReclaimBlocked = names.Prefix + "reclaim-blocked"
	// AnnotationBucketRemoved is "true" once the controller has removed the volume's own bucket.
	AnnotationBucketRemoved = names.Prefix + "bucket-removed"
	// AnnotationAdopt, set by an admin to the UID of the kube-system namespace, gives this cluster
	// the right to delete the data of a volume that another cluster provisioned.
	AnnotationAdopt = names.Prefix + "adopt"
)

// VolumeName is the name of the PersistentVolume that is made for the claim with this UID.
func VolumeName(claim types.UID) string { return "pvc-" + string(claim) }

// Volume returns the PersistentVolume for a claim, pre-bound to it.
func (c *Class) Volume(claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	secrets, err := c.secretsFor(claim)
	if err != nil {
		return nil, err
	}
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: VolumeName(claim.UID), Labels: names.ComponentController.Labels()},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:    corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes: slices.Clone(claim.Spec.AccessModes),
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
			PersistentVolumeReclaimPolicy: ptr.Deref(c.source.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete),
			StorageClassName:              c.source.Name,
			MountOptions:                  c.mountOptions(),
			VolumeMode:                    ptr.To(corev1.PersistentVolumeFilesystem),
			NodeAffinity:                  nodeAffinity(c.source.AllowedTopologies),
		},
	}
	pv.Spec.CSI = c.csiSource(pv.Name, secrets)
	if c.ExistingBuckets {
		err = c.pointAtExisting(pv, claim)
	} else {
		err = c.pointAtNew(pv, claim, secrets[secretProvisioner])
	}
	if err != nil {
		return nil, err
	}
	return pv, nil
}

// pointAtNew completes a volume whose storage is made, and later deleted, with the given Secret.
func (c *Class) pointAtNew(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim, secret *corev1.SecretReference) error {
	location, err := c.locate(claim)
	if err != nil {
		return err
	}
	pv.Annotations = annotationsOf(c.source.Provisioner, location, secret)
	// Kubernetes expects a volume to have just its class's mount options, so the prefix goes with the bucket's name. An ARN
	// has no place for it. A class without defaultMountOptions keeps the form that its users' scripts already read.
	if c.attributes[volume.AttributeDefaultMountOptions] != "" && !volume.IsARN(location.Bucket) {
		pv.Spec.CSI.VolumeAttributes[volume.AttributeBucketName] = "s3://" + location.Bucket + "/" + location.MountPrefix()
	} else {
		pv.Spec.CSI.VolumeAttributes[volume.AttributeBucketName] = location.Bucket
		pv.Spec.MountOptions = append(pv.Spec.MountOptions, optionPrefix+"="+location.MountPrefix())
	}
	if pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
		pv.Finalizers = []string{Finalizer}
	}
	return nil
}

func annotationsOf(driverName string, location Location, secret *corev1.SecretReference) map[string]string {
	annotations := map[string]string{AnnotationProvisionedBy: driverName, AnnotationBucket: location.Bucket}
	if !location.OwnBucket() {
		annotations[AnnotationPrefix] = location.Prefix
	}
	if secret != nil {
		annotations[AnnotationSecretNamespace], annotations[AnnotationSecretName] = secret.Namespace, secret.Name
	}
	return annotations
}

func (c *Class) mountOptions() []string {
	if len(c.source.MountOptions) == 0 {
		return volume.MissingDefaults(v1alpha1.MountSource{Attributes: c.attributes})
	}
	return slices.Clone(c.source.MountOptions)
}

func (c *Class) csiSource(handle string, secrets map[secretKind]*corev1.SecretReference) *corev1.CSIPersistentVolumeSource {
	return &corev1.CSIPersistentVolumeSource{
		Driver:                     c.source.Provisioner,
		VolumeHandle:               handle,
		VolumeAttributes:           maps.Clone(c.attributes),
		NodePublishSecretRef:       secrets[secretNodePublish],
		NodeStageSecretRef:         secrets[secretNodeStage],
		NodeExpandSecretRef:        secrets[secretNodeExpand],
		ControllerPublishSecretRef: secrets[secretControllerPublish],
		ControllerExpandSecretRef:  secrets[secretControllerExpand],
	}
}

// nodeAffinity keeps a volume's pods on the nodes that the class allows.
func nodeAffinity(topologies []corev1.TopologySelectorTerm) *corev1.VolumeNodeAffinity {
	if len(topologies) == 0 {
		return nil
	}
	terms := make([]corev1.NodeSelectorTerm, len(topologies))
	for i, topology := range topologies {
		for _, label := range topology.MatchLabelExpressions {
			terms[i].MatchExpressions = append(terms[i].MatchExpressions, corev1.NodeSelectorRequirement{
				Key: label.Key, Operator: corev1.NodeSelectorOpIn, Values: slices.Clone(label.Values),
			})
		}
	}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
}

// Provisioned reports whether a PersistentVolume says that this driver's provisioner made it and its storage.
func Provisioned(pv *corev1.PersistentVolume, driverName string) bool {
	return pv.Spec.CSI != nil && pv.Spec.CSI.Driver == driverName && pv.Annotations[AnnotationProvisionedBy] == driverName && TeamOf(pv) == ""
}

// LocationOf returns the storage that a provisioned PersistentVolume says was made for it.
func LocationOf(pv *corev1.PersistentVolume) Location {
	return Location{Bucket: pv.Annotations[AnnotationBucket], Prefix: pv.Annotations[AnnotationPrefix]}
}

// ProvisionerSecret returns the Secret with which a volume is made and deleted, or nil for the driver's identity.
func ProvisionerSecret(pv *corev1.PersistentVolume) *corev1.SecretReference {
	secret := corev1.SecretReference{Namespace: pv.Annotations[AnnotationSecretNamespace], Name: pv.Annotations[AnnotationSecretName]}
	if secret == (corev1.SecretReference{}) {
		return nil
	}
	return &secret
}

// Released reports whether a PersistentVolume has outlived the claim to which it was bound.
func Released(pv *corev1.PersistentVolume) bool {
	// The phase lags behind an admin who has just edited claimRef to bind the volume again.
	return (pv.Status.Phase == corev1.VolumeReleased || pv.Status.Phase == corev1.VolumeFailed) &&
		pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID != ""
}

// HeldForReclaim reports whether the provisioner will delete a volume's data once its claim is gone.
// The provisioner takes its finalizer off a volume whose data turns out not to be this cluster's.
func HeldForReclaim(pv *corev1.PersistentVolume, driverName string) bool {
	return Provisioned(pv, driverName) && slices.Contains(pv.Finalizers, Finalizer) &&
		pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}
