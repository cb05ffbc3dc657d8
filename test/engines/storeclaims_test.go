package engines

import (
	"context"
	"crypto/rand"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/provisioner"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var (
	cluster sim.Cluster
	// example is the file with the current store's Secret and StorageClass.
	example string
)

func startProvisioner() {
	api := testenv.StartAPIServer(sim.WithoutControllers)
	cluster = sim.Cluster{Client: api.Client}
	cluster.Prepare()
	// Each class names its own store. Nothing may fall back to Amazon's.
	cluster.NewMountpointCluster(v1alpha1.MountpointClusterSpec{S3: v1alpha1.S3Spec{Endpoint: "http://" + deadEnd()}})
	sim.StartManager(api.Config, func(ctx context.Context, mgr manager.Manager) error {
		return provisioner.Setup(ctx, mgr, provisioner.Options{Namespace: names.DefaultNamespace})
	})
}

func newName() string { return strings.ToLower(rand.Text()) }

// exampleWith returns the example's text with the keys filled in.
func exampleWith(keys *testenv.S3) string {
	GinkgoHelper()
	text, err := os.ReadFile(example)
	Expect(err).NotTo(HaveOccurred())
	return strings.NewReplacer("ACCESS_KEY_ID", keys.AccessKey, "SECRET_ACCESS_KEY", keys.SecretKey).Replace(string(text))
}

// exampleClass applies the example under a new name, with an address, keys and a bucket filled in.
// Without a bucket, each claim gets its own.
func exampleClass(bucket string, keys *testenv.S3, changes ...func(*storagev1.StorageClass)) string {
	GinkgoHelper()
	first, second, _ := strings.Cut(exampleWith(keys), "---\n")
	secret, source, name := &corev1.Secret{}, &storagev1.StorageClass{}, newName()
	Expect(yaml.UnmarshalStrict([]byte(first), secret)).To(Succeed())
	Expect(yaml.UnmarshalStrict([]byte(second), source)).To(Succeed())
	for key, value := range source.Parameters {
		if value == secret.Name {
			source.Parameters[key] = name
		}
	}
	secret.Name, source.Name = name, name
	if source.Parameters[class.ParameterBucket] = bucket; bucket == "" {
		delete(source.Parameters, class.ParameterBucket)
	}
	source.MountOptions = withOption(source.MountOptions, "endpoint-url", keys.Endpoint)
	for _, change := range changes {
		change(source)
	}
	cluster.Add(secret, source)
	return name
}

// withOption changes the value of a mount option that is there.
func withOption(options []string, name, value string) []string {
	options = slices.Clone(options)
	options[slices.IndexFunc(options, func(option string) bool { return strings.HasPrefix(option, name+"=") })] = name + "=" + value
	return options
}

func newClaim(className string, cloneOf ...*corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	GinkgoHelper()
	_, claim := sim.Volume(metav1.NamespaceDefault, newName())
	claim.Annotations = map[string]string{storagehelpers.AnnStorageProvisioner: sim.DriverName}
	claim.Spec.VolumeName, claim.Spec.StorageClassName = "", &className
	for _, source := range cloneOf {
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: source.Spec.ClaimRef.Name}
	}
	cluster.Add(claim)
	DeferCleanup(cluster.Remove, claim)
	return claim
}

// provisioned waits for a claim's volume, and binds the two as Kubernetes would.
func provisioned(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	GinkgoHelper()
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: class.VolumeName(claim.UID)}}
	Eventually(cluster.Refresh).WithArguments(pv).Should(Succeed(), func() string {
		events, _ := cluster.Events(claim)
		return strings.Join(events, "\n")
	})
	cluster.Edit(claim, func() { claim.Spec.VolumeName = pv.Name })
	cluster.EditStatus(claim, func() { claim.Status.Phase, claim.Status.Capacity = corev1.ClaimBound, pv.Spec.Capacity })
	cluster.EditStatus(pv, func() { pv.Status.Phase = corev1.VolumeBound })
	return pv
}

func deleteClaim(pv *corev1.PersistentVolume) {
	GinkgoHelper()
	cluster.Remove(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name}})
	cluster.EditStatus(pv, func() { pv.Status.Phase = corev1.VolumeReleased })
}

// whyKept is "" until the provisioner has said why it cannot reclaim the volume.
func whyKept(pv *corev1.PersistentVolume) (string, error) {
	err := cluster.Refresh(pv)
	return pv.Annotations[class.AnnotationReclaimBlocked], err
}

func awaitReclaim(pv *corev1.PersistentVolume) {
	GinkgoHelper()
	Eventually(cluster.Refresh).WithArguments(pv).Should(Satisfy(apierrors.IsNotFound), func() string { return pv.Annotations[class.AnnotationReclaimBlocked] })
}

// beginUpload leaves an upload with one part, and returns a function that tells whether the store still has that part.
func beginUpload(ctx context.Context, bucket, key string) func() bool {
	GinkgoHelper()
	upload, err := store.Client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &bucket, Key: &key})
	Expect(err).NotTo(HaveOccurred())
	Expect(store.Client.UploadPart(ctx, &s3.UploadPartInput{
		Bucket: &bucket, Key: &key, UploadId: upload.UploadId, PartNumber: new(int32(1)), Body: strings.NewReader("part"),
	})).NotTo(BeNil())
	isThere := func() bool {
		out, err := store.Client.ListParts(ctx, &s3.ListPartsInput{Bucket: &bucket, Key: &key, UploadId: upload.UploadId})
		Expect(err).To(Or(Succeed(), MatchError(ContainSubstring("StatusCode: 404"))))
		return err == nil && len(out.Parts) > 0
	}
	Expect(isThere()).To(BeTrue())
	return isThere
}

// claimsLife takes a claim and its clone from their start to their end, beside another volume's open file.
func claimsLife(ctx context.Context, bucket string) string {
	unrelated := beginUpload(ctx, store.NewBucket(), class.DataPrefix+"unrelated")
	className := exampleClass(bucket, store)
	source := provisioned(newClaim(className))
	files := map[string][]byte{"empty": {}, "dir/a b+é&": []byte("small"), "large": make([]byte, 21<<20)}
	_, _ = rand.Read(files["large"])
	for name, data := range files {
		store.Put(class.LocationOf(source).Bucket, class.LocationOf(source).MountPrefix()+name, data)
	}
	for _, pv := range []*corev1.PersistentVolume{source, provisioned(newClaim(className, source))} {
		place := class.LocationOf(pv)
		for name, data := range files {
			Expect(store.Get(place.Bucket, place.MountPrefix()+name)).To(WithTransform(md5sum, Equal(md5sum(data))), name)
		}
		unfinished := beginUpload(ctx, place.Bucket, place.MountPrefix()+"up")
		deleteClaim(pv)
		awaitReclaim(pv)
		Expect(unfinished()).To(BeFalse())
		if place.OwnBucket() {
			Expect(store.Buckets()).NotTo(ContainElement(place.Bucket))
		}
	}
	if bucket != "" {
		Expect(store.List(bucket, "")).To(BeEmpty())
	}
	Expect(unrelated()).To(BeTrue())
	return works
}
