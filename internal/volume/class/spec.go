package class

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// AnnotationDefault marks the class of claims that name none.
const AnnotationDefault = "storageclass.kubernetes.io/is-default-class"

// FromSpec returns the StorageClass, without labels, for an entry of spec.storageClasses.
// It refuses an entry that Parse would refuse.
func FromSpec(spec v1alpha1.StorageClassSpec, driverName string) (*storagev1.StorageClass, error) {
	parameters, err := parametersOf(spec)
	if err != nil {
		return nil, err
	}
	class := &storagev1.StorageClass{
		TypeMeta:             metav1.TypeMeta{APIVersion: storagev1.SchemeGroupVersion.String(), Kind: "StorageClass"},
		ObjectMeta:           metav1.ObjectMeta{Name: spec.Name},
		Provisioner:          driverName,
		Parameters:           parameters,
		MountOptions:         slices.Clone(spec.MountOptions),
		ReclaimPolicy:        ptr.To(cmp.Or(spec.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)),
		VolumeBindingMode:    ptr.To(cmp.Or(spec.VolumeBindingMode, storagev1.VolumeBindingImmediate)),
		AllowVolumeExpansion: ptr.To(true),
	}
	if spec.Default {
		class.Annotations = map[string]string{AnnotationDefault: "true"}
	}
	if _, err := Parse(class); err != nil {
		return nil, err
	}
	return class, nil
}

func parametersOf(spec v1alpha1.StorageClassSpec) (map[string]string, error) {
	fields := map[string]string{ParameterBucket: spec.Bucket}
	if spec.NamespaceSelector != nil {
		selector, err := metav1.LabelSelectorAsSelector(spec.NamespaceSelector)
		if err != nil {
			return nil, fmt.Errorf("namespaceSelector is not valid: %w", err)
		}
		fields[ParameterNamespaceSelector] = selector.String()
	}
	parameters := map[string]string{}
	maps.Copy(parameters, spec.Parameters)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if fields[key] == "" {
			continue
		}
		if value, found := parameters[key]; found && value != fields[key] {
			return nil, fmt.Errorf("%s is given both as a field and under parameters; remove the parameter", key)
		}
		parameters[key] = fields[key]
	}
	if len(parameters) == 0 {
		return nil, nil
	}
	return parameters, nil
}
