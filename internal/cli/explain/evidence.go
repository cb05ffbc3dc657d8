// Package explain finds out why a pod or a claim has no working S3 volume. Collect reads the
// evidence, as far as the user's rights reach, and Diagnose judges it without any I/O.
package explain

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const annotationProvisioner = "volume.kubernetes.io/storage-provisioner"

// Evidence is all that is known about a pod or a claim.
type Evidence struct {
	// Object is pod/NAME, pvc/NAME or volumesnapshot/NAME.
	Object    string
	Namespace string
	Cluster   view.Seen[v1alpha1.MountpointCluster]
	Mounts    view.Seen[[]v1alpha1.S3Mount]
	// Workloads are the pod, or the pods that use the claim.
	Workloads []*Workload
	// Claim is set when the object is a claim.
	Claim *Storage
	// Snapshot is set, and nothing else, when the object is a VolumeSnapshot.
	Snapshot *Snapshot
}

// Workload is a pod, and what is known of its node.
type Workload struct {
	Pod    *corev1.Pod
	Events view.Seen[[]corev1.Event]
	// Host is nil until the pod is scheduled.
	Host *Host
	// Uses are the pod's claims and inline CSI volumes, of any driver.
	Uses []*Use
}

// Host is a node.
type Host struct {
	Node    view.Seen[corev1.Node]
	CSINode view.Seen[storagev1.CSINode]
	Plugin  view.Seen[corev1.Pod]
}

// Storage is a claim and what stands behind it. It is empty for an inline volume.
type Storage struct {
	ClaimName string
	Claim     view.Seen[corev1.PersistentVolumeClaim]
	// ClaimEvents and Class are read only while the claim is not bound.
	ClaimEvents []corev1.Event
	Class       view.Seen[storagev1.StorageClass]
	PV          view.Seen[corev1.PersistentVolume]
	// Mounts are the volume's S3Mounts on every node, with or without workloads.
	Mounts []*v1alpha1.S3Mount
	// LossEvents are the namespace's UploadsLost events. They stand in for S3Mounts that the user may not read.
	LossEvents []corev1.Event
}

// Use is one volume of one pod.
type Use struct {
	*Storage
	// Workload is nil, and Volume empty, for a claim that no pod uses.
	Workload *Workload
	Volume   corev1.Volume
	Mount    view.Seen[v1alpha1.S3Mount]
	MountPod view.Seen[corev1.Pod]
}

// S3Uses returns the volumes to explain: all but those that are known to be another driver's.
func (e *Evidence) S3Uses() []*Use {
	var uses []*Use
	for _, workload := range e.Workloads {
		for _, use := range workload.Uses {
			if e.Claim == nil || use.ClaimName == e.Claim.ClaimName {
				uses = append(uses, use)
			}
		}
	}
	if e.Claim != nil && len(uses) == 0 {
		uses = []*Use{{Storage: e.Claim}}
	}
	return slices.DeleteFunc(uses, e.foreign)
}

func (e *Evidence) foreign(use *Use) bool {
	driver, attributes := use.driver()
	switch {
	case use.PV.Value != nil && use.PV.Value.Spec.CSI == nil:
		return true
	case driver == "" || e.Cluster.Err != nil:
		return false
	case e.Cluster.Value != nil:
		return driver != e.Cluster.Value.Spec.DriverName
	default:
		return driver != names.DefaultDriver && attributes[volume.AttributeBucketName] == ""
	}
}

// driver returns the name of the volume's driver, if anything shows it, and the volume's attributes.
func (u *Use) driver() (string, map[string]string) {
	switch pv := u.PV.Value; {
	case u.Volume.CSI != nil:
		return u.Volume.CSI.Driver, u.Volume.CSI.VolumeAttributes
	case pv != nil && pv.Spec.CSI != nil:
		return pv.Spec.CSI.Driver, pv.Spec.CSI.VolumeAttributes
	case u.Class.Value != nil && u.Class.Value.Provisioner != "kubernetes.io/no-provisioner":
		return u.Class.Value.Provisioner, nil
	case u.Claim.Value != nil:
		return u.Claim.Value.Annotations[annotationProvisioner], nil
	default:
		return "", nil
	}
}

// sourceName returns the name by which the kubelet and the driver know the volume.
func (u *Use) sourceName() string {
	if claim := u.Claim.Value; claim != nil {
		return cmp.Or(claim.Spec.VolumeName, u.Volume.Name)
	}
	return u.Volume.Name
}

func (s *Storage) bound() bool {
	return s.Claim.Value != nil && s.Claim.Value.Status.Phase == corev1.ClaimBound
}

// leaving reports whether a deleted pod has ended and waits for its volumes to be unmounted. After
// that the kubelet sets its grace period to zero, and only a finalizer can hold it.
func leaving(pod *corev1.Pod) bool {
	return mountpod.Finished(pod) && pod.Spec.NodeName != "" && pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0
}

// started reports whether a container has run, which it does only once every volume is mounted.
func started(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.State.Running != nil || c.ContainerID != ""
	})
}
