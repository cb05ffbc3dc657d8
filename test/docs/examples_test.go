package docs

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	olm "github.com/operator-framework/api/crds"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// documents returns the objects in a file, as JSON.
func documents(file string) [][]byte {
	GinkgoHelper()
	data, err := os.ReadFile(file)
	Expect(err).NotTo(HaveOccurred())
	var objects [][]byte
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data))); ; {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects
		}
		Expect(err).NotTo(HaveOccurred())
		object, err := yaml.YAMLToJSONStrict(document)
		Expect(err).NotTo(HaveOccurred())
		if string(object) != "null" {
			objects = append(objects, object)
		}
	}
}

// admit has the API server default, admit and validate an object, and returns the result. It is a
// dry run, because several examples each hold the one MountpointCluster.
func admit(ctx context.Context, admin client.Client, document []byte) []byte {
	GinkgoHelper()
	object := &unstructured.Unstructured{} // a Go type would drop the misspelt fields that the server must see
	Expect(object.UnmarshalJSON(document)).To(Succeed())
	if name := object.GetNamespace(); name != "" {
		Expect(client.IgnoreAlreadyExists(admin.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))).To(Succeed())
	} else {
		object.SetNamespace(metav1.NamespaceDefault)
	}
	err := admin.Create(ctx, object, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
	if object.GetKind() == "Namespace" {
		err = client.IgnoreAlreadyExists(err)
	}
	Expect(err).NotTo(HaveOccurred())
	admitted, err := object.MarshalJSON()
	Expect(err).NotTo(HaveOccurred())
	return admitted
}

func decode[T any](document []byte) *T {
	GinkgoHelper()
	object := new(T)
	Expect(yaml.Unmarshal(document, object)).To(Succeed())
	return object
}

// expectMountable runs the driver's own checks, which the API server's schema does not have.
func expectMountable(document []byte) {
	GinkgoHelper()
	spec := &v1alpha1.MountpointClusterSpec{Engine: v1alpha1.EngineMountpoint}
	var sources []v1alpha1.MountSource
	switch decode[metav1.TypeMeta](document).Kind {
	case "PersistentVolume":
		if pv := decode[corev1.PersistentVolume](document); pv.Spec.CSI != nil {
			sources = append(sources, volume.SourceOfPV(pv, spec))
		}
	case "Pod":
		pod := decode[corev1.Pod](document)
		for _, inline := range pod.Spec.Volumes {
			if inline.CSI != nil {
				sources = append(sources, volume.SourceOfInline(pod, &inline, spec))
			}
		}
	case "MountpointCluster":
		cluster := decode[v1alpha1.MountpointCluster](document)
		for _, entry := range cluster.Spec.StorageClasses {
			made, err := class.FromSpec(entry, cluster.Spec.DriverName)
			Expect(err).NotTo(HaveOccurred())
			Expect(class.Validate(made, &cluster.Spec)).To(BeEmpty())
		}
	case "StorageClass":
		Expect(class.Validate(decode[storagev1.StorageClass](document), spec)).To(BeEmpty())
	}
	for _, source := range sources {
		Expect(volume.Parse(source)).To(HaveField("Warnings", BeEmpty()))
	}
}

var _ = Describe("Example manifests", func() {
	It("are all accepted by an API server, and by the driver", func(ctx context.Context) {
		server := testenv.StartAPIServer(func(env *envtest.Environment) {
			env.CRDs = append(env.CRDs, olm.CatalogSource(), olm.OperatorGroup(), olm.Subscription())
		})
		testenv.InstallSnapshotCRDs(server.Config)
		admin := server.Client
		for _, file := range slices.Concat(filesUnder("examples", ".yaml", ".yml"), filesUnder("config/samples", ".yaml", ".yml")) {
			if filepath.Base(file) == "kustomization.yaml" {
				continue
			}
			By(file)
			objects := documents(file)
			Expect(objects).NotTo(BeEmpty())
			for _, object := range objects {
				expectMountable(admit(ctx, admin, object))
			}
		}
	})
})
