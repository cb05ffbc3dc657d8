package provisioner

import (
	"cmp"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// requestedDriver returns the provisioner that an unbound claim waits for, or "". Kubernetes names
// it only after finding no existing volume for the claim.
func requestedDriver(claim *corev1.PersistentVolumeClaim) string {
	if claim.Spec.VolumeName != "" {
		return ""
	}
	return cmp.Or(claim.Annotations[storagehelpers.AnnStorageProvisioner], claim.Annotations[storagehelpers.AnnBetaStorageProvisioner])
}

func waitsForConsumer(claim *corev1.PersistentVolumeClaim, source *storagev1.StorageClass) bool {
	return ptr.Deref(source.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer &&
		claim.Annotations[storagehelpers.AnnSelectedNode] == ""
}

// populatorKind returns the kind of a data source that is neither a claim nor a snapshot, or "".
// Its populator fills a claim of its own, and hands that claim's volume to this one.
func populatorKind(claim *corev1.PersistentVolumeClaim) string {
	source := claim.Spec.DataSourceRef
	if source == nil || ptr.Deref(source.APIGroup, "") == "" || *source.APIGroup == snapshotv1.GroupName && source.Kind == kindSnapshot {
		return ""
	}
	return source.Kind + "." + *source.APIGroup
}

// checkClaim refuses what a bucket cannot give, so that nobody gets an empty volume in its place.
func checkClaim(claim *corev1.PersistentVolumeClaim) error {
	switch {
	case ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock:
		return refusal{because("volumeMode Block is not supported, as a bucket is no block device").
			WithFix(problem.User, "create the claim with volumeMode Filesystem")}
	case claim.Spec.Selector != nil:
		return refusal{because("a claim with a selector is never provisioned").
			WithFix(problem.User, "create it without spec.selector, or create a PersistentVolume that matches")}
	case ptr.Deref(claim.Spec.VolumeAttributesClassName, "") != "":
		return refusal{because("a VolumeAttributesClass is not supported").
			WithFix(problem.User, "create the claim without volumeAttributesClassName")}
	}
	return nil
}

func checkNamespace(namespace *corev1.Namespace, className string, allowed labels.Selector) error {
	if allowed.Matches(labels.Set(namespace.Labels)) {
		return nil
	}
	return fmt.Errorf("the StorageClass %q is limited to namespaces that match the selector %q, and %q does not; use another class, or ask an admin to label the namespace",
		className, allowed, namespace.Name)
}

// planVolume returns the PersistentVolume that a claim is to get, and what is doubtful about it.
func planVolume(claim *corev1.PersistentVolumeClaim, c *class.Class, spec *v1alpha1.MountpointClusterSpec) (*corev1.PersistentVolume, []string, error) {
	pv, err := c.Volume(claim)
	if err != nil {
		return nil, nil, err
	}
	vol, err := volume.Parse(volume.SourceOfPV(pv, spec))
	if err != nil {
		return nil, nil, err
	}
	if vol.Endpoint != "" && vol.Team == "" {
		pv.Annotations[class.AnnotationEndpoint] = vol.Endpoint
	}
	return pv, vol.Warnings, nil
}

// leadsTo reports whether the recorded work would make the same thing in the same store as a new plan.
func (i *intent) leadsTo(b *corev1.PersistentVolume) bool {
	a := i.volume
	// The options say how a copy's objects are encrypted and stored.
	if i.at(stageDiscarding) || i.at(stageCopying) && !slices.Equal(a.Spec.MountOptions, b.Spec.MountOptions) {
		return false
	}
	return class.LocationOf(a) == class.LocationOf(b) && a.Annotations[class.AnnotationEndpoint] == b.Annotations[class.AnnotationEndpoint]
}
