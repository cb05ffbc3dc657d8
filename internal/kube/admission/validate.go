package admission

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/volumehandles"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// validator refuses only a creation, and only for a fault of the object itself.
type validator[T client.Object] struct {
	reader client.Reader
	check  func(context.Context, client.Reader, *v1alpha1.MountpointClusterSpec, T) ([]string, error)
}

func (v validator[T]) ValidateCreate(ctx context.Context, object T) (admission.Warnings, error) {
	cluster := &v1alpha1.MountpointCluster{}
	if err := v.reader.Get(ctx, client.ObjectKey{Name: v1alpha1.ClusterName}, cluster); err != nil {
		log.FromContext(ctx).Error(err, "Admitting an object unchecked")
		return nil, nil
	}
	return v.check(ctx, v.reader, &cluster.Spec, object)
}

// ValidateUpdate only warns: an object that exists must stay editable, whatever is wrong with it.
func (v validator[T]) ValidateUpdate(ctx context.Context, _, object T) (admission.Warnings, error) {
	warnings, err := v.ValidateCreate(ctx, object)
	if err != nil {
		warnings = append(warnings, err.Error())
	}
	return warnings, nil
}

func (validator[T]) ValidateDelete(context.Context, T) (admission.Warnings, error) { return nil, nil }

func checkVolume(ctx context.Context, reader client.Reader, spec *v1alpha1.MountpointClusterSpec, pv *corev1.PersistentVolume) ([]string, error) {
	if pv.Spec.CSI == nil || pv.Spec.CSI.Driver != spec.DriverName {
		return nil, nil
	}
	if mode := pv.Spec.VolumeMode; mode != nil && *mode == corev1.PersistentVolumeBlock {
		return nil, errors.New("this volume cannot be mounted: a bucket is not a block device; set volumeMode to Filesystem")
	}
	warnings, err := checkSource(pv, spec)
	if err != nil {
		return nil, err
	}
	return append(warnings, sharedHandle(ctx, reader, pv)...), nil
}

func checkSource(pv *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) (warnings []string, err error) {
	source := volume.SourceOfPV(pv, spec)
	parsed, err := volume.Parse(source)
	if err != nil {
		return nil, fmt.Errorf("this volume cannot be mounted: %w", err)
	}
	// A provisioned volume has its storage by now, and its class has been judged.
	if err := parsed.CheckNew(); err != nil && !source.Provisioned && !restored(pv) {
		return nil, fmt.Errorf("this volume would not work as it is meant to: %w", err)
	}
	return parsed.Warnings, nil
}

// restored reports whether a volume that is being created shows that it has existed before, and so may hold files.
func restored(pv *corev1.PersistentVolume) bool {
	// Velero removes the other two signs.
	return pv.Labels["velero.io/restore-name"] != "" ||
		pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID != "" || pv.Annotations["pv.kubernetes.io/bound-by-controller"] != ""
}

// sharedHandle only warns, since manifests that reuse a handle work while no pod has both volumes.
func sharedHandle(ctx context.Context, reader client.Reader, pv *corev1.PersistentVolume) []string {
	others, err := volumehandles.Twins(ctx, reader, pv)
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot look for volumes with the same handle")
		return nil
	}
	if len(others) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("volumeHandle %q is also that of PersistentVolume %s; a pod that uses both never starts, so give each volume its own",
		pv.Spec.CSI.VolumeHandle, strings.Join(others[:min(len(others), 3)], ", "))}
}

func checkClass(_ context.Context, _ client.Reader, spec *v1alpha1.MountpointClusterSpec, storageClass *storagev1.StorageClass) ([]string, error) {
	if storageClass.Provisioner != spec.DriverName {
		return nil, nil
	}
	warnings, err := class.Validate(storageClass, spec)
	if err != nil {
		return nil, fmt.Errorf("this class cannot make a volume that mounts: %w", err)
	}
	return warnings, nil
}
