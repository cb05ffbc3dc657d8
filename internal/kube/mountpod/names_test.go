package mountpod_test

import (
	"reflect"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/test/property"
)

func TestMountPod(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Mount pod names and builder")
}

func fullKey() *v1alpha1.S3MountSpec {
	return &v1alpha1.S3MountSpec{NodeName: "node", Image: "image", Source: v1alpha1.MountSource{
		VolumeName: "volume", VolumeHandle: "handle", Inline: true, Provisioned: true, ReadOnly: true, Engine: v1alpha1.EngineRclone,
		Attributes: map[string]string{"b": "2", "a": ""}, MountOptions: []string{"uid=1", "ro"},
		SecretRef:   &corev1.SecretReference{Namespace: "team", Name: "keys"},
		PodIdentity: &v1alpha1.PodIdentity{Namespace: "team", ServiceAccountName: "reader", RoleARN: "role"},
		FSGroup:     new(int64(0)),
		S3: v1alpha1.S3Spec{
			Endpoint: "endpoint", Region: "region", ForcePathStyle: true, CredentialsSecret: "secret",
			CABundle: &v1alpha1.CABundleReference{Name: "ca", Key: "key"}, STSEndpoint: "sts", ContainerCredentialsURI: "uri",
		},
	}}
}

// eachChange calls check after each way of changing one field below value, and undoes the change.
func eachChange(value reflect.Value, path string, check func(path string)) {
	original := reflect.New(value.Type()).Elem()
	original.Set(value)
	defer value.Set(original)
	switch value.Kind() {
	case reflect.Struct:
		for i := range value.NumField() {
			eachChange(value.Field(i), path+"."+value.Type().Field(i).Name, check)
		}
		return
	case reflect.Pointer:
		Expect(value.IsNil()).To(BeFalse(), "set %s in fullKey", path)
		eachChange(value.Elem(), path, check)
		value.SetZero()
	case reflect.String:
		value.SetString(value.String() + "x")
	case reflect.Bool:
		value.SetBool(!value.Bool())
	case reflect.Int64:
		value.SetInt(value.Int() + 1)
	default:
		value.SetZero()
	}
	check(path)
}

var _ = Describe("Names", func() {
	It("never change, since running mounts are found by them", func() {
		Expect(mountpod.MountName(&v1alpha1.S3MountSpec{NodeName: "n", Image: "i", Source: v1alpha1.MountSource{VolumeName: "v"}})).
			To(Equal("s3m-593f1e899c6311f3a412231118a5e072"))
		Expect(mountpod.MountName(fullKey())).To(Equal("s3m-5ecf8cfb5130ab07840e04ecd9d32be9"))
	})

	It("depend on every field of the source", func() {
		key := fullKey()
		name := mountpod.MountName(key)
		eachChange(reflect.ValueOf(&key.Source).Elem(), "source", func(path string) {
			Expect(mountpod.MountName(key)).NotTo(Equal(name), "%s is not in the name", path)
		})
	})

	It("are valid for any key, and blind to workloads and mount pods", func() {
		property.Check(200, func(t *rapid.T, g Gomega) {
			key := &v1alpha1.S3MountSpec{NodeName: rapid.String().Draw(t, "node"), Image: rapid.String().Draw(t, "image"), Source: rapid.Make[v1alpha1.MountSource]().Draw(t, "source")}
			mount := &v1alpha1.S3Mount{ObjectMeta: metav1.ObjectMeta{Name: mountpod.MountName(key), UID: "first"}, Spec: *key.DeepCopy()}
			firstPod := mountpod.PodName(mount)
			g.Expect(validation.IsDNS1123Label(mount.Name)).To(BeEmpty())
			g.Expect(validation.IsDNS1123Label(firstPod)).To(BeEmpty())

			mount.Spec.Workloads = []v1alpha1.Workload{{UID: "app"}}
			g.Expect(mountpod.PodName(mount)).To(Equal(firstPod))
			mount.UID = "second"
			reborn := mountpod.PodName(mount)
			mount.Spec.MountPod = &v1alpha1.MountPodReference{UID: types.UID("pod" + rapid.String().Draw(t, "pod"))}
			g.Expect(reborn).NotTo(BeElementOf(firstPod, mountpod.PodName(mount)))
			g.Expect(mountpod.MountName(&mount.Spec)).To(Equal(mount.Name))
		})
	})

	It("are equal only for equal keys, wherever the text between fields is cut", func() {
		// Few values, which look like the hash's own framing, make near misses likely.
		text := rapid.SampledFrom([]string{"", "a", "aa", "a\noption:1:a", "option:1:a\n", "1:a"})
		seen := map[string]*v1alpha1.S3MountSpec{}
		property.Check(5000, func(t *rapid.T, g Gomega) {
			key := &v1alpha1.S3MountSpec{NodeName: text.Draw(t, "node"), Image: text.Draw(t, "image"), Source: v1alpha1.MountSource{
				VolumeHandle: text.Draw(t, "handle"),
				Attributes:   rapid.MapOfN(text, text, 0, 1).Draw(t, "attributes"),
				MountOptions: rapid.SliceOfN(text, 0, 2).Draw(t, "options"),
			}}
			name := mountpod.MountName(key)
			if earlier := seen[name]; earlier != nil {
				g.Expect(equality.Semantic.DeepEqual(earlier, key)).To(BeTrue(), "%+v has the name of %+v", key, earlier)
			}
			seen[name] = key
		})
		Expect(len(seen)).To(BeNumerically(">", 1000))
	})
})
