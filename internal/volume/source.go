package volume

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

const annotationProvisionedBy = "pv.kubernetes.io/provisioned-by"

// SourceOfPV describes a PersistentVolume of this driver. FSGroup and PodIdentity are left to the caller.
func SourceOfPV(pv *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) v1alpha1.MountSource {
	csi := pv.Spec.CSI
	// The kubelet tells a driver of the first access mode alone.
	readOnlyMode := len(pv.Spec.AccessModes) > 0 && pv.Spec.AccessModes[0] == corev1.ReadOnlyMany
	return v1alpha1.MountSource{
		VolumeName:   pv.Name,
		VolumeHandle: csi.VolumeHandle,
		Provisioned:  pv.Annotations[annotationProvisionedBy] != "" && csi.VolumeAttributes[AttributeTeam] == "",
		Attributes:   maps.Clone(csi.VolumeAttributes),
		MountOptions: slices.Clone(pv.Spec.MountOptions),
		ReadOnly:     csi.ReadOnly || readOnlyMode,
		SecretRef:    csi.NodePublishSecretRef.DeepCopy(),
		Engine:       effectiveEngine(csi.VolumeAttributes, spec.Engine),
		S3:           *spec.S3.DeepCopy(),
	}
}

// SourceOfInline describes a "csi:" volume of a pod. FSGroup and PodIdentity are left to the caller.
func SourceOfInline(pod *corev1.Pod, volume *corev1.Volume, spec *v1alpha1.MountpointClusterSpec) v1alpha1.MountSource {
	csi := volume.CSI
	source := v1alpha1.MountSource{
		VolumeName:   volume.Name,
		VolumeHandle: fmt.Sprintf("csi-%x", sha256.Sum256([]byte(string(pod.UID)+volume.Name))),
		Inline:       true,
		Attributes:   maps.Clone(csi.VolumeAttributes),
		ReadOnly:     csi.ReadOnly != nil && *csi.ReadOnly,
		Engine:       effectiveEngine(csi.VolumeAttributes, spec.Engine),
		S3:           *spec.S3.DeepCopy(),
	}
	if ref := csi.NodePublishSecretRef; ref != nil {
		source.SecretRef = &corev1.SecretReference{Namespace: pod.Namespace, Name: ref.Name}
	}
	return source
}

// effectiveEngine always gives an engine that the API accepts. Parse reports a bad attribute.
func effectiveEngine(attributes map[string]string, fallback v1alpha1.Engine) v1alpha1.Engine {
	p := &parser{source: v1alpha1.MountSource{Attributes: attributes, Engine: fallback}, volume: &Volume{}}
	if p.readAttributes() != nil || p.engine() != nil {
		return v1alpha1.EngineMountpoint
	}
	return p.volume.Engine
}
