package compat

import (
	"maps"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// An unknown attribute or parameter is accepted too, so each released one must also have an effect.

// settings reads words of the form NAME=VALUE. A later one replaces an earlier one.
func settings(words string) map[string]string {
	read := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		read[name] = value
	}
	return read
}

func parseVolume(attributes map[string]string) *volume.Volume {
	GinkgoHelper()
	source := v1alpha1.MountSource{Attributes: attributes, Engine: v1alpha1.EngineMountpoint, S3: v1alpha1.S3Spec{Endpoint: "http://store.example"}}
	if _, source.Inline = attributes["mountOptions"]; !source.Inline {
		source.MountOptions = []string{"allow-delete", "allow-overwrite"}
	}
	parsed, err := volume.Parse(source)
	Expect(err).NotTo(HaveOccurred())
	Expect(parsed.Warnings).NotTo(ContainElement(ContainSubstring("ignored")))
	parsed.Warnings = nil
	return parsed
}

const ephemeralCache = "cache=ephemeral cacheEphemeralStorageClassName=disk cacheEphemeralStorageResourceRequest=1Gi"

var _ = DescribeTable("A released attribute changes the volume", func(attribute, beside string) {
	beside = "bucketName=data " + beside
	Expect(parseVolume(settings(beside + " " + attribute))).NotTo(Equal(parseVolume(settings(beside))))
},
	EntryDescription("%[1]s"),
	Entry(nil, "bucketName=other", ""),
	Entry(nil, "engine=rclone", ""),
	Entry(nil, "engine=mountpoint", "engine=rclone"),
	Entry(nil, "storeGuard=false", ""),
	Entry(nil, "authenticationSource=pod", ""),
	Entry(nil, "authenticationSource=driver", ""),
	Entry(nil, "stsRegion=eu-west-1", "authenticationSource=pod"),
	Entry(nil, "stsEndpoint=https://sts.example", "authenticationSource=pod"),
	Entry(nil, "mountOptions=allow-delete", "mountOptions=allow-other authenticationSource=pod"),
	Entry(nil, "cache=emptyDir", ""),
	Entry(nil, "cacheEmptyDirSizeLimit=1Gi", "cache=emptyDir"),
	Entry(nil, "cacheEmptyDirMedium=Memory", "cache=emptyDir"),
	Entry(nil, "cacheEphemeralStorageClassName=other", ephemeralCache),
	Entry(nil, "cacheEphemeralStorageResourceRequest=2Gi", ephemeralCache),
	Entry(nil, "mountpointPodServiceAccountName=mounter", ""),
	Entry(nil, "mountpointContainerResourcesRequestsCpu=1", ""),
	Entry(nil, "mountpointContainerResourcesRequestsMemory=1Gi", ""),
	Entry(nil, "mountpointContainerResourcesLimitsCpu=1", ""),
	Entry(nil, "mountpointContainerResourcesLimitsMemory=1Gi", ""),
	Entry(nil, "mountpointEnv.HTTPS_PROXY=http://proxy.example:3128", ""),
	Entry(nil, "mountpointEnv.NO_PROXY=store.example", ""),
)

// provisioning is what a class does with a claim.
type provisioning struct {
	Namespaces string
	Volume     *corev1.PersistentVolume
}

// provision also checks that no parameter was handed on to the volume as if it were an attribute.
func provision(parameters map[string]string) provisioning {
	GinkgoHelper()
	parsed, err := class.Parse(&storagev1.StorageClass{Provisioner: "s3.csi.aws.com", Parameters: parameters})
	Expect(err).NotTo(HaveOccurred())
	pv, err := parsed.Volume(&corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "claim", UID: "00000000-0000-0000-0000-000000000000"},
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}},
	})
	Expect(err).NotTo(HaveOccurred())
	parseVolume(pv.Spec.CSI.VolumeAttributes)
	return provisioning{parsed.Namespaces.String(), pv}
}

func secret(kind string) map[string]string {
	stem := "csi.storage.k8s.io/" + kind + "secret-"
	return map[string]string{stem + "name": "keys", stem + "namespace": "${pvc.namespace}"}
}

var _ = Describe("A released class parameter", func() {
	DescribeTable("changes what is provisioned", func(parameters map[string]string, beside string) {
		all := settings(beside)
		maps.Copy(all, parameters)
		Expect(provision(all)).NotTo(Equal(provision(settings(beside))))
	},
		EntryDescription("%[1]v"),
		Entry(nil, settings("bucket=data"), ""),
		Entry(nil, settings("prefixTemplate=${pvc.namespace}/${pvc.name}"), "bucket=data"),
		Entry(nil, settings("bucketTemplate=data-${pv.name}"), ""),
		Entry(nil, settings("namespaceSelector=team=a"), ""),
		Entry(nil, settings("engine=rclone"), ""),
		Entry(nil, secret(""), ""),
		Entry(nil, secret("provisioner-"), ""),
		Entry(nil, secret("node-publish-"), ""),
	)

	DescribeTable("is accepted, though the driver has no use for it", func(parameters map[string]string) { provision(parameters) },
		EntryDescription("%v"),
		Entry(nil, settings("csi.storage.k8s.io/fstype=ext4")),
		Entry(nil, secret("node-stage-")),
		Entry(nil, secret("node-expand-")),
		Entry(nil, secret("controller-publish-")),
		Entry(nil, secret("controller-expand-")),
		Entry(nil, secret("controller-modify-")),
	)
})
