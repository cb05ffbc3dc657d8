package class_test

import (
	"flag"
	"path"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

func TestClass(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "class")
}

var _ = BeforeSuite(func() {
	Expect(flag.Set("rapid.seed", "1")).To(Succeed())
	Expect(flag.Set("rapid.checks", "2000")).To(Succeed())
	Expect(flag.Set("rapid.nofailfile", "true")).To(Succeed())
})

type params = map[string]string

const (
	driver = "s3.csi.aws.com"
	csi    = "csi.storage.k8s.io/"
)

var spec = &v1alpha1.MountpointClusterSpec{Engine: v1alpha1.EngineMountpoint}

func storageClass(parameters params, options ...string) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "s3"}, Provisioner: driver, Parameters: parameters, MountOptions: options}
}

func claim(name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: "1234", Annotations: params{"keys": "mine", "odd": "../${pv.name}"}},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1500M")}},
		},
	}
}

func volumeFor(source *storagev1.StorageClass, claimName string) (*corev1.PersistentVolume, error) {
	parsed, err := class.Parse(source)
	if err != nil {
		return nil, err
	}
	return parsed.Volume(claim(claimName))
}

func mustVolume(source *storagev1.StorageClass) *corev1.PersistentVolume {
	GinkgoHelper()
	pv, err := volumeFor(source, "data")
	Expect(err).NotTo(HaveOccurred())
	return pv
}

var _ = Describe("A class's volume", func() {
	It("is pre-bound, and has the claim's size and modes and the class's options and attributes", func() {
		source := storageClass(params{"bucket": "shared", "cache": "emptyDir", csi + "fstype": "ext4"}, "uid=1000")
		source.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
		source.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: "zone", Values: []string{"a"}}}}}
		pv := mustVolume(source)
		Expect(pv.Finalizers).To(BeEmpty())
		Expect(pv.Spec).To(BeComparableTo(corev1.PersistentVolumeSpec{
			Capacity:    claim("data").Spec.Resources.Requests,
			AccessModes: claim("data").Spec.AccessModes,
			ClaimRef:    &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: "team", Name: "data", UID: "1234"},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
				Driver: driver, VolumeHandle: "pvc-1234", VolumeAttributes: params{"bucketName": "shared", "cache": "emptyDir"},
			}},
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimRetain,
			StorageClassName:              "s3",
			MountOptions:                  []string{"uid=1000", "prefix=pvc-1234/"},
			VolumeMode:                    new(corev1.PersistentVolumeFilesystem),
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: corev1.NodeSelectorOpIn, Values: []string{"a"}}},
			}}}},
		}))
	})

	for _, engine := range volume.Engines() {
		DescribeTable("is open to every uid on "+string(engine.Name), func(defaults string, fsGroup *int64, options ...string) {
			made := storageClass(params{"bucket": "shared", "engine": string(engine.Name), "defaultMountOptions": defaults}, options...)
			Expect(class.Validate(made, spec)).To(BeEmpty())
			source := volume.SourceOfPV(mustVolume(made), spec)
			source.FSGroup = fsGroup
			parsed, err := volume.Parse(source)
			Expect(err).NotTo(HaveOccurred())
			Expect(parsed.Options).To(ContainElements(volume.Option{Name: "allow-delete"}, volume.Option{Name: "allow-overwrite"}))
			Expect(parsed.Access).To(And(HaveField("AllowOther", true), HaveField("DirMode", BeEquivalentTo(0o777)), HaveField("FileMode", BeEquivalentTo(0o666))))
		},
			Entry("if the class has no options", "", nil),
			Entry("whatever the pod's group", "", new(int64(2000))),
			Entry("if the class keeps the defaults beside an option", "true", nil, "region=eu-west-1"),
			Entry("if it also repeats some", "True", nil, "--allow_other,dirMode 0777"),
		)
	}

	It("has the class's own word on a default that it keeps", func() {
		parsed, err := volume.Parse(volume.SourceOfPV(mustVolume(storageClass(params{"defaultMountOptions": "true"}, "allow-delete=false", "dir-mode 750")), spec))
		Expect(err).NotTo(HaveOccurred())
		Expect(parsed.Options).To(Equal(volume.Options{{Name: "allow-overwrite"}}))
		Expect(parsed.Access).To(Equal(volume.Access{AllowOther: true, DirMode: 0o750, FileMode: 0o666}))
	})

	It("spells the defaults out, unless the class declines them", func() {
		Expect(mustVolume(storageClass(nil)).Spec.MountOptions).To(HaveExactElements(
			"allow-delete", "allow-overwrite", "allow-other", "dir-mode=777", "file-mode=666", "prefix=data/"))
		Expect(mustVolume(storageClass(params{"defaultMountOptions": "false"})).Spec.MountOptions).To(BeEmpty())
	})

	DescribeTable("mounts the same place with defaultMountOptions, and then has just its class's options", func(parameters params, added ...string) {
		place := func(pv *corev1.PersistentVolume) []string {
			parsed, err := volume.Parse(volume.SourceOfPV(pv, spec))
			Expect(err).NotTo(HaveOccurred())
			return []string{parsed.Bucket, parsed.Prefix}
		}
		without := mustVolume(storageClass(parameters, "uid=1000"))
		parameters["defaultMountOptions"] = "true"
		with := mustVolume(storageClass(parameters, "uid=1000"))
		Expect(place(with)).To(Equal(place(without)))
		Expect(with.Spec.MountOptions).To(Equal(append([]string{"uid=1000"}, added...)))
	},
		Entry("in a bucket of its own", params{}),
		Entry("in a shared bucket", params{"bucket": "shared", "prefixTemplate": "k8s/${pvc.namespace}/${pv.name}"}),
		Entry("but for the prefix behind an ARN", params{"bucket": "arn:aws:s3:us-east-1:111122223333:accesspoint/team"}, "prefix=pvc-1234/"),
	)

	DescribeTable("is named by the template", func(parameters params, location string) {
		Expect(class.LocationOf(mustVolume(storageClass(parameters))).String()).To(Equal(location))
	},
		Entry(nil, nil, "s3://pvc-1234/"),
		Entry(nil, params{"bucketTemplate": "${pvc.namespace}-${pvc.name}"}, "s3://team-data/"),
		Entry(nil, params{"bucket": "shared", "prefixTemplate": "k8s/${pvc.namespace}/${pv.name}/"}, "s3://shared/k8s/team/pvc-1234/"),
	)

	It("is the same however the class spells its bucket, and whatever blanks its parameters have", func() {
		want := mustVolume(storageClass(params{"bucket": "shared"}))
		for _, spelling := range []params{
			{"bucket": "shared "}, {"bucket": "shared\n", "prefixTemplate": "${pv.name}\n"}, {"bucketName": "shared"}, {"bucket-name": "shared", "bucket": "shared"},
			{"bucket": "s3://shared/"}, {"bucket": "arn:aws:s3:::shared"},
		} {
			Expect(mustVolume(storageClass(spelling))).To(Equal(want), "%q", spelling)
		}
	})

	It("is made in spite of an unknown parameter that only resembles bucketName", func() {
		for _, parameters := range []params{{"bucketType": "standard"}, {"bucket": "shared", "bucketPath": "a"}, {"bucket": "shared", "bucketNme": "shared"}} {
			Expect(class.Validate(storageClass(parameters), spec)).To(ConsistOf(ContainSubstring("is ignored")), "%q", parameters)
		}
	})

	It("names the class's Secrets", func() {
		pv := mustVolume(storageClass(params{
			csi + "secret-name": "${pv.name}", csi + "secret-namespace": "system",
			class.ParameterNodePublishSecretName: "s3-${pvc.annotations['keys']}", class.ParameterNodePublishSecretNamespace: "${pvc.namespace}",
		}))
		Expect(class.ProvisionerSecret(pv)).To(Equal(&corev1.SecretReference{Namespace: "system", Name: "pvc-1234"}))
		Expect(pv.Spec.CSI.NodePublishSecretRef).To(Equal(&corev1.SecretReference{Namespace: "team", Name: "s3-mine"}))
		Expect(pv.Spec.CSI.VolumeAttributes).To(HaveLen(1))
	})

	It("mounts exactly the prefix that was made, below the root and away from the proofs, whatever the template", func() {
		pieces := rapid.SampledFrom([]string{
			"/", "/", ".", "..", " ", ",", "a", "é", "\\", "\n", "$", "{", "}", "=", "${pvc.name}", "${pv.name}", ".mountpoint-operator", ",read-only", " --debug",
		})
		accepted := 0
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			template := strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(t, "template"), "")
			pv, err := volumeFor(storageClass(params{"bucket": "shared", "prefixTemplate": template}), "a..b")
			if err != nil {
				return
			}
			accepted++
			g, prefix := NewWithT(t), class.LocationOf(pv).Prefix
			g.Expect(path.Clean("/"+prefix) + "/").To(Equal("/" + prefix))
			g.Expect(prefix).NotTo(Or(BeEmpty(), HavePrefix("/"), HavePrefix(".")))
			g.Expect(volume.Parse(volume.SourceOfPV(pv, spec))).To(And(HaveField("Prefix", prefix), HaveField("ReadOnly", false)))
		})
		Expect(accepted).To(BeNumerically(">", 200))
	})

	DescribeTable("is refused for what the claim puts in a template", func(parameters params, claimName, cause string) {
		Expect(class.Parse(storageClass(parameters))).NotTo(BeNil())
		Expect(volumeFor(storageClass(parameters), claimName)).Error().To(MatchError(ContainSubstring(cause)))
	},
		Entry(nil, params{"bucketTemplate": "${pvc.name}"}, "db", "3 to 63 characters"),
		Entry(nil, params{"bucketTemplate": "${pvc.name}"}, "10.0.0.1", "no IP address"),
		Entry(nil, params{"bucketTemplate": "k8s-${pvc.name}"}, "a--use1-az4--x-s3", "S3 reserves"),
		Entry(nil, params{class.ParameterNodePublishSecretName: "${pvc.annotations['odd']}", class.ParameterNodePublishSecretNamespace: "a"}, "data", "not a Secret's name"),
		Entry(nil, params{class.ParameterNodePublishSecretName: "${pvc.annotations['x']}", class.ParameterNodePublishSecretNamespace: "a"}, "data", `no annotation "x"`),
	)
})

var _ = Describe("Validate", func() {
	DescribeTable("refuses", func(cause string, parameters params, options ...string) {
		Expect(class.Validate(storageClass(parameters, options...), spec)).Error().To(MatchError(ContainSubstring(cause)))
	},
		Entry(nil, `"bucket" is empty`, params{"bucket": ""}),
		Entry(nil, "name alone", params{"bucket": "s3://shared/path"}),
		Entry(nil, "exclude each other", params{"bucket": "shared", "bucketTemplate": "x"}),
		Entry(nil, `needs the parameter "bucket"`, params{"prefixTemplate": "x"}),
		Entry(nil, "whole bucket", params{"bucket": "shared", "prefixTemplate": ""}),
		Entry(nil, "whole bucket", params{"bucket": "shared", "prefixTemplate": "/"}),
		Entry(nil, "start with a slash", params{"bucket": "shared", "prefixTemplate": "/${pv.name}"}),
		Entry(nil, "no closing", params{"bucket": "shared", "prefixTemplate": "${pv.name"}),
		Entry(nil, "not one of its variables", params{"bucket": "shared", "prefixTemplate": "${pvc.annotations['a']}"}),
		Entry(nil, "lower-case", params{"bucketTemplate": "My_${pv.name}"}),
		Entry(nil, "given twice", params{"bucketName": "shared", "bucket": "other"}),
		Entry(nil, `write "bucket"`, params{"bucketNme": "shared"}),
		Entry(nil, "not the ARN of a key", nil, "sse=aws:kms", "sse-kms-key-id=k1"),
		Entry(nil, `write "bucket"`, params{"Bucket": "shared"}),
		Entry(nil, `write "namespaceSelector"`, params{"namespaceSelectr": "a=b"}),
		Entry(nil, "prefixTemplate", params{"bucket": "shared", "prefix": "a/"}),
		Entry(nil, "not a label selector", params{"namespaceSelector": "a in b"}),
		Entry(nil, "reserved", params{csi + "provisioner-secret": "a"}),
		Entry(nil, "go together", params{class.ParameterProvisionerSecretName: "a"}),
		Entry(nil, "not one of its variables", params{csi + "secret-name": "${pvc.annotations['a']}", csi + "secret-namespace": "a"}),
		Entry(nil, "not one of its variables", params{csi + "secret-name": "a", csi + "secret-namespace": "${pvc.name}"}),
		Entry(nil, "set for each claim", nil, "--prefix a/"),
		Entry(nil, "given twice", nil, "allow-delete,prefix=a/"),
		Entry(nil, `use "true" or "false"`, params{"defaultMountOptions": "keep"}),
		Entry(nil, `defaultMountOptions: "true"`, params{"engine": "rclone"}, "region=eu-west-1"),
		Entry(nil, "engine", params{"engine": "goofys"}),
	)

	It("takes every volume attribute for one", func() {
		for _, name := range volume.AttributeNames() {
			if name != volume.AttributeBucketName {
				Expect(class.Parse(storageClass(params{name: "value"}))).NotTo(BeNil())
			}
		}
	})

	DescribeTable("warns of the defaults that options drop", func(dropped string, parameters params, options ...string) {
		Expect(class.Validate(storageClass(parameters, options...), spec)).To(ConsistOf(ContainSubstring("lack of " + dropped + `; set the parameter defaultMountOptions: "true"`)))
	},
		Entry(nil, "allow-delete, allow-overwrite, allow-other, dir-mode=777, file-mode=666", nil, "region=eu-west-1"),
		Entry(nil, "allow-other, dir-mode=777, file-mode=666", params{"engine": "rclone"}, "allowDelete,--allow-overwrite"),
		Entry(nil, "allow-other", nil, "ro"),
	)

	It("does not warn a class that has decided on each default", func() {
		Expect(class.Validate(storageClass(params{"defaultMountOptions": "false"}, "uid=1000"), spec)).To(BeEmpty())
		Expect(class.Validate(storageClass(nil, "allow-delete=false,allow-overwrite,allow-other,dir-mode=770,file-mode=660"), spec)).To(BeEmpty())
	})

	It("warns of a template that is not unique", func() {
		Expect(class.Validate(storageClass(params{"bucket": "shared", "prefixTemplate": "${pvc.name}"}), spec)).To(ConsistOf(ContainSubstring("two claims one name")))
		Expect(class.Validate(storageClass(params{"bucket": "shared", "prefixTemplate": "${pvc.namespace}/${pvc.name}"}), spec)).To(BeEmpty())
	})
})

var _ = Describe("FromSpec", func() {
	It("makes a class that parses to the same bucket and namespaces", func() {
		source, err := class.FromSpec(v1alpha1.StorageClassSpec{Name: "s3", Bucket: "shared", Default: true, NamespaceSelector: &metav1.LabelSelector{
			MatchLabels:      params{"team": "a"},
			MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "frozen", Operator: metav1.LabelSelectorOpDoesNotExist}},
		}}, driver)
		Expect(err).NotTo(HaveOccurred())
		Expect(source.Annotations).To(Equal(params{class.AnnotationDefault: "true"}))
		Expect(source.AllowVolumeExpansion).To(HaveValue(BeTrue()))
		parsed, err := class.Parse(source)
		Expect(err).NotTo(HaveOccurred())
		Expect(parsed.Bucket).To(Equal("shared"))
		Expect(parsed.Namespaces.Matches(labels.Set{"team": "a"})).To(BeTrue())
		Expect(parsed.Namespaces.Matches(labels.Set{"team": "a", "frozen": ""})).To(BeFalse())
	})

	It("refuses a field that a parameter contradicts", func() {
		Expect(class.FromSpec(v1alpha1.StorageClassSpec{Bucket: "one", Parameters: params{"bucket": "two"}}, driver)).Error().To(MatchError(ContainSubstring("remove the parameter")))
	})
})
