package framework

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

// Volume is a static PersistentVolume and its claim.
type Volume struct {
	PV     *corev1.PersistentVolume
	Claim  *corev1.PersistentVolumeClaim
	Bucket string
}

// VolumeOption changes a Volume before it is created.
type VolumeOption func(*Volume)

// WithBucket uses that bucket, and does not make it.
func WithBucket(bucket string) VolumeOption { return func(v *Volume) { v.Bucket = bucket } }

// WithOptions adds mount options.
func WithOptions(options ...string) VolumeOption {
	return func(v *Volume) { v.PV.Spec.MountOptions = append(v.PV.Spec.MountOptions, options...) }
}

// WithOnlyOptions replaces the default mount options.
func WithOnlyOptions(options ...string) VolumeOption {
	return func(v *Volume) { v.PV.Spec.MountOptions = options }
}

// WithEndpoint reaches S3 at that URL, such as a proxy's.
func WithEndpoint(url string) VolumeOption { return WithOptions("endpoint-url " + url) }

// WithAttribute sets a volume attribute.
func WithAttribute(name, value string) VolumeOption {
	return func(v *Volume) { v.PV.Spec.CSI.VolumeAttributes[name] = value }
}

// WithSecret gives the volume its own Secret.
func WithSecret(secret *corev1.Secret) VolumeOption {
	return func(v *Volume) {
		v.PV.Spec.CSI.NodePublishSecretRef = &corev1.SecretReference{Namespace: secret.Namespace, Name: secret.Name}
	}
}

// WithClaimIn puts the claim in another namespace than the spec's.
func WithClaimIn(namespace string) VolumeOption {
	return func(v *Volume) { v.Claim.Namespace = namespace }
}

// BuildVolume returns a volume that is not created yet. By default it has a new bucket, in which
// any uid can write, overwrite and delete.
func (f *Framework) BuildVolume(options ...VolumeOption) *Volume {
	GinkgoHelper()
	name := "volume-" + rand.String(8)
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	v := &Volume{
		PV: &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
			Capacity: size, AccessModes: modes,
			MountOptions: []string{"allow-delete", "allow-overwrite", "allow-other", "file-mode 0666", "dir-mode 0777"},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
				Driver: DriverName, VolumeHandle: name, VolumeAttributes: map[string]string{},
			}},
		}},
		Claim: &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}, StorageClassName: new(""),
		}},
	}
	for _, option := range options {
		option(v)
	}
	if v.Bucket == "" {
		v.Bucket = f.S3.NewBucket()
	}
	v.PV.Spec.CSI.VolumeAttributes["bucketName"] = v.Bucket
	v.Claim.Spec.VolumeName = v.PV.Name
	return v
}

// NewVolume builds and creates a volume, and waits until its claim is bound.
func (f *Framework) NewVolume(options ...VolumeOption) *Volume {
	GinkgoHelper()
	v := f.BuildVolume(options...)
	f.CreateVolume(v)
	return v
}

// CreateVolume creates a volume from BuildVolume, and waits until its claim is bound.
func (f *Framework) CreateVolume(v *Volume) {
	GinkgoHelper()
	// Only a PV with the UID of a claim that names no PV is sure to be bound before the volume
	// controller's next resync, which can be 15 s away.
	v.Claim.Spec.VolumeName = ""
	f.Create(v.Claim)
	v.PV.Spec.ClaimRef = &corev1.ObjectReference{Namespace: v.Claim.Namespace, Name: v.Claim.Name, UID: v.Claim.UID}
	f.Create(v.PV)
	f.WaitBound(v.Claim)
}

// WaitBound waits until a claim is bound, and refreshes it.
func (f *Framework) WaitBound(claim *corev1.PersistentVolumeClaim) {
	GinkgoHelper()
	Eventually(func() (corev1.PersistentVolumeClaimPhase, error) {
		err := f.Refresh(claim)
		return claim.Status.Phase, err
	}).WithPolling(pollInterval/4).Should(Equal(corev1.ClaimBound), "claim %s", claim.Name)
}
