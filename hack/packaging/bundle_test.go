package main

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	olmcrds "github.com/operator-framework/api/crds"
	olmmanifests "github.com/operator-framework/api/pkg/manifests"
	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/operator-framework/api/pkg/validation"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/internal/install/rights"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

func loadBundle(root string) *olmmanifests.Bundle {
	GinkgoHelper()
	bundle, err := olmmanifests.GetBundleFromDir(filepath.Join(root, "bundle"))
	Expect(err).NotTo(HaveOccurred())
	return bundle
}

// findings returns the errors and warnings of each validator that is current and pulls no image.
func findings(bundle *olmmanifests.Bundle) []string {
	validators := validation.DefaultBundleValidators.WithValidators(
		validation.ObjectValidator, validation.OperatorHubV2Validator, validation.StandardCapabilitiesValidator,
		validation.StandardCategoriesValidator, validation.GoodPracticesValidator, validation.AlphaDeprecatedAPIsValidator)
	var found []string
	for _, result := range validators.Validate(bundle.ObjectsToValidate()...) {
		for _, finding := range slices.Concat(result.Errors, result.Warnings) {
			found = append(found, finding.Error())
		}
	}
	return found
}

var _ = Describe("The bundle", Ordered, ContinueOnFailure, func() {
	var dir string
	var csv *olm.ClusterServiceVersion
	BeforeAll(func() {
		dir = generateInto(defaultImage)
		csv = loadBundle(dir).CSV
	})

	It("passes the validators with no warning, as generated and as committed", func() {
		Expect(findings(loadBundle(dir))).To(BeEmpty())
		Expect(findings(loadBundle(testenv.RepoPath()))).To(BeEmpty())
	})

	It("would not pass them without its examples or with a wrong category", func() {
		bundle := loadBundle(dir)
		delete(bundle.CSV.Annotations, "alm-examples")
		bundle.CSV.Annotations["categories"] = "Buckets"
		Expect(findings(bundle)).To(ContainElements(ContainSubstring("example annotations not found"), ContainSubstring("Buckets")))
	})

	It("has a CSV and examples that an API server accepts", func(ctx context.Context) {
		admin := testenv.StartAPIServer(func(env *envtest.Environment) { env.CRDs = append(env.CRDs, olmcrds.ClusterServiceVersion()) }).Client
		// A Go type would drop the unknown fields that the server must see.
		var objects []*unstructured.Unstructured
		Expect(json.Unmarshal([]byte(csv.Annotations["alm-examples"]), &objects)).To(Succeed())
		for _, text := range []string{
			csv.Annotations["operatorframework.io/initialization-resource"],
			csv.Annotations["operatorframework.io/suggested-namespace-template"],
			readFile(dir, "bundle", "manifests", names.Binary+".clusterserviceversion.yaml"),
		} {
			object := &unstructured.Unstructured{}
			Expect(yaml.Unmarshal([]byte(text), object)).To(Succeed())
			objects = append(objects, object)
		}
		Expect(objects).To(HaveLen(5))
		for _, object := range objects {
			object.SetNamespace("default")
			Expect(admin.Create(ctx, object, client.DryRunAll, client.FieldValidation("Strict"))).To(Succeed())
		}
	})

	It("suggests a privileged namespace", func() {
		var namespace corev1.Namespace
		Expect(json.Unmarshal([]byte(csv.Annotations["operatorframework.io/suggested-namespace-template"]), &namespace)).To(Succeed())
		Expect(namespace.Name).To(Equal("mountpoint-system"))
		Expect(namespace.Labels).To(HaveKeyWithValue("pod-security.kubernetes.io/enforce", "privileged"))
		Expect(namespace.Labels).To(HaveKeyWithValue("security.openshift.io/scc.podSecurityLabelSync", "false"))
	})

	It("supports OwnNamespace and AllNamespaces alone", func() {
		supported := slices.DeleteFunc(slices.Clone(csv.Spec.InstallModes), func(mode olm.InstallMode) bool { return !mode.Supported })
		Expect(supported).To(ConsistOf(HaveField("Type", olm.InstallModeTypeOwnNamespace), HaveField("Type", olm.InstallModeTypeAllNamespaces)))
	})

	It("asks for the rights in the table, with no wildcard", func() {
		strategy := csv.Spec.InstallStrategy.StrategySpec
		Expect(strategy.ClusterPermissions).To(ConsistOf(olm.StrategyDeploymentPermissions{
			ServiceAccountName: names.Operator, Rules: rights.OperatorRules(rights.Cluster)}))
		Expect(strategy.Permissions).To(ConsistOf(olm.StrategyDeploymentPermissions{
			ServiceAccountName: names.Operator, Rules: rights.OperatorRules(rights.OperatorNamespace)}))
		Expect(json.Marshal(slices.Concat(strategy.Permissions, strategy.ClusterPermissions))).NotTo(ContainSubstring("*"))
	})

	It("takes the form's text and widgets from the CRD", func() {
		descriptors := csv.Spec.CustomResourceDefinitions.Owned[0].SpecDescriptors
		Expect(descriptors).To(HaveEach(HaveField("Description", Not(BeEmpty()))))
		Expect(descriptors).To(ContainElements(
			And(HaveField("Path", "engine"), HaveField("XDescriptors", ConsistOf(widgetPrefix+"select:mountpoint", widgetPrefix+"select:s3fs", widgetPrefix+"select:rclone"))),
			And(HaveField("Path", "storageClasses[0].default"), HaveField("XDescriptors", ConsistOf(widgetPrefix+"booleanSwitch"))),
		))
	})

	It("refuses a descriptor of a field that is gone", func() {
		src, err := readSource(testenv.RepoPath(), defaultImage, defaultBundleImage)
		Expect(err).NotTo(HaveOccurred())
		src.baseCSV.Spec.CustomResourceDefinitions.Owned[0].SpecDescriptors[0].Path = "s3.gone"
		Expect(src.csv()).Error().To(MatchError(ContainSubstring("spec.s3.gone, which the CRD does not have")))
	})

	It("claims to work disconnected only with a digest, which then stands everywhere", func() {
		const disconnected, image = "features.operators.openshift.io/disconnected", "registry.example.com/operator@" + digest
		Expect(csv.Annotations).To(HaveKeyWithValue(disconnected, "false"))

		pinned := loadBundle(generateInto(image)).CSV
		Expect(pinned.Annotations).To(HaveKeyWithValue(disconnected, "true"))
		Expect(pinned.Spec.RelatedImages).To(ConsistOf(HaveField("Image", image)))
		container := pinned.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Spec.Template.Spec.Containers[0]
		Expect(container.Image).To(Equal(image))
		Expect(container.Env).To(ContainElement(corev1.EnvVar{Name: "RELATED_IMAGE_DRIVER", Value: image}))
	})

	It("is the head of the catalog's channel, to which the sample subscribes", func() {
		var subscription olm.Subscription
		Expect(yaml.UnmarshalStrict([]byte(readFile(testenv.RepoPath("examples", "olm", "subscription.yaml"))), &subscription)).To(Succeed())
		var blobs []blob
		for document := range strings.SplitSeq(readFile(dir, "catalog", names.Binary, "catalog.yaml"), "\n---\n") {
			blobs = append(blobs, blob{})
			Expect(yaml.UnmarshalStrict([]byte(document), &blobs[len(blobs)-1])).To(Succeed())
		}
		Expect(blobs).To(HaveExactElements(
			And(HaveField("Name", subscription.Spec.Package), HaveField("DefaultChannel", subscription.Spec.Channel)),
			And(HaveField("Name", subscription.Spec.Channel), HaveField("Entries", ConsistOf(HaveField("Name", csv.Name)))),
			And(HaveField("Name", csv.Name), HaveField("Image", defaultBundleImage)),
		))
	})
})
