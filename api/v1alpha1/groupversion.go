// Package v1alpha1 holds the mountpoint-operator.io/v1alpha1 API.
//
// +kubebuilder:object:generate=true
// +groupName=mountpoint-operator.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of every type in this package.
var GroupVersion = schema.GroupVersion{Group: "mountpoint-operator.io", Version: "v1alpha1"}

// AddToScheme registers this package's types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &MountpointCluster{}, &MountpointClusterList{}, &S3Mount{}, &S3MountList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
