package volume

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

func from(entries string) v1alpha1.MountSource { return source(strings.Split(entries, "|")...) }

var _ = Describe("A volume", func() {
	DescribeTable("names its bucket", func(name, bucket, prefix string) {
		Expect(parsed(source("@bucketName=" + name))).To(And(HaveField("Bucket", bucket), HaveField("Prefix", prefix)))
	},
		Entry(nil, " My_Bucket.1\n", "My_Bucket.1", ""),
		Entry(nil, "point-abc-s3alias", "point-abc-s3alias", ""),
		Entry(nil, "arn:aws:s3:us-east-1:111122223333:accesspoint/point", "arn:aws:s3:us-east-1:111122223333:accesspoint/point", ""),
		Entry(nil, "s3://bucket", "bucket", ""),
		Entry(nil, "s3://bucket/a b/c", "bucket", "a b/c/"),
	)

	It("knows a directory bucket", func() {
		Expect(parsed(source("@bucketName=fast--use1-az4--x-s3")).DirectoryBucket()).To(BeTrue())
		Expect(parsed(source("bucket-type=directory")).DirectoryBucket()).To(BeTrue())
		Expect(parsed(source()).DirectoryBucket()).To(BeFalse())
	})

	DescribeTable("is refused with the fix", func(entries, text string) { expectRefused(from(entries), text) },
		Entry(nil, "@bucketName=|@bucket=x", `has "bucket": rename it`),
		Entry(nil, "@bucketName=--profile", "starts with no dot or dash"),
		Entry(nil, "@bucketName=a,b:c", "letters"),
		Entry(nil, "@bucketName=arn:x\n[other]", "line break"),
		Entry(nil, "@bucketName=bucket/data", "write s3://bucket/data/"),
		Entry(nil, "@bucketName=https://s3.example.com/bucket", "endpoint-url"),
		Entry(nil, "@bucketName=s3://bucket/a|prefix=b", "given twice"),
		Entry(nil, "@BucketName=other", "different spellings"),
		Entry(nil, "@authenticationSource=node", "driver or pod"),
		Entry(nil, "@authenticationSource=secret", "nodePublishSecretRef"),
		Entry(nil, "@engine=goofys", "s3fs or rclone"),
		Entry(nil, "@storeGuard=maybe", `"true" or "false"`),
		Entry(nil, "@stsEndpoint=sts.example.com", "https://sts.example.com"),
		Entry(nil, "@mountpointEnv.LD_PRELOAD=/x", "only mountpointEnv.HTTPS_PROXY"),
		Entry(nil, "@cache=disk", "emptyDir or ephemeral"),
		Entry(nil, "@cache=emptyDir|cache /tmp", "remove the option"),
		Entry(nil, "@cache=emptyDir|@cacheEmptyDirMedium=HugePages", "Memory"),
		Entry(nil, "@cache=emptyDir|@cacheEmptyDirSizeLimit=2 GiB", "such as 2Gi"),
		Entry(nil, "@cache=emptyDir|@cacheEmptyDirSizeLimit=1e999999999", "a quantity"),
		Entry(nil, "@cache=emptyDir|@cacheEmptyDirSizeLimit=1Gi|max-cache-size 1025", "more than the 1Gi"),
		Entry(nil, "@cache=ephemeral|@cacheEphemeralStorageClassName=gp3", "a class and a size"),
		Entry(nil, "max-cache-size 5", "needs a cache"),
		Entry(nil, "@mountpointContainerResourcesRequestsCpu=2|@mountpointContainerResourcesLimitsCpu=1", "raise the limit"),
		Entry(nil, "@mountpointPodServiceAccountName=My Account", "an object's name"),
		Entry(nil, "endpoint-url=http://store|bind eth0", "storeGuard"),
	)

	DescribeTable("warns", func(entries, text string) {
		Expect(parsed(from(entries)).Warnings).To(ConsistOf(ContainSubstring(text)))
	},
		Entry(nil, "@AuthenticationSource=Pod", `is read as "authenticationSource"`),
		Entry(nil, "@stsRegoin=x|@storage.kubernetes.io/csiProvisionerIdentity=1", `did you mean "stsRegion"?`),
		Entry(nil, "@prefix=data/", "put it in mountOptions"),
		Entry(nil, "@cacheEmptyDirSizeLimit=1Gi", "cache: emptyDir"),
		Entry(nil, "@engine=rclone|allow-delete|allow-overwrite|@cache=emptyDir|@cacheEmptyDirMedium=Memory", "a reboot would erase"),
		Entry(nil, "endpoint-url=http://store|incremental-upload", "can lose appended data"),
	)

	It("carries its wishes for the mount pod", func() {
		v := parsed(from("@mountpointPodServiceAccountName=mounts|@mountpointContainerResourcesRequestsMemory=1Gi|@mountpointContainerResourcesLimitsCpu=500m|" +
			"@cache=ephemeral|@cacheEphemeralStorageClassName=gp3|@cacheEphemeralStorageResourceRequest=4Gi|" +
			"@mountpointEnv.HTTPS_PROXY=proxy:3128|@mountpointEnv.NO_PROXY=a,b|@authentication_source=POD"))
		Expect(v.Resources).To(Equal(corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")},
			Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m")},
		}))
		Expect(v.Cache).To(Equal(&Cache{Ephemeral: &EphemeralCache{StorageClassName: "gp3", Request: resource.MustParse("4Gi")}}))
		Expect(v).To(And(HaveField("ServiceAccountName", "mounts"), HaveField("HTTPSProxy", "proxy:3128"), HaveField("NoProxy", "a,b"), HaveField("PodIdentity", true)))
	})

	DescribeTable("keeps its cache below an emptyDir's limit", func(entries string, want *int64) {
		Expect(parsed(from(entries)).Cache.MaxMiB).To(Equal(want))
	},
		Entry(nil, "@cache=emptyDir|@cacheEmptyDirSizeLimit=100Mi", new(int64(95))),
		Entry(nil, "@cache=emptyDir|@cacheEmptyDirSizeLimit=100Mi|max-cache-size 100", new(int64(95))),
		Entry(nil, "@cache=emptyDir|@cacheEmptyDirSizeLimit=100Mi|max-cache-size 0", new(int64(0))),
		Entry(nil, "@cache=emptyDir|@cacheEmptyDirSizeLimit=100Mi|@cacheEmptyDirMedium=Memory", nil),
		Entry(nil, "cache /anywhere|max-cache-size 7", new(int64(7))),
		Entry(nil, "cache", nil),
	)

	It("takes from fsGroup what its options do not set", func() {
		s := source()
		Expect(parsed(s).Access).To(Equal(Access{DirMode: 0o755, FileMode: 0o644}))
		s.FSGroup = new(int64(0))
		Expect(parsed(s).Access).To(Equal(Access{GID: new(int64(0)), DirMode: 0o770, FileMode: 0o660, AllowOther: true}))
		s.MountOptions = []string{"gid=7", "file-mode=640", "allow-root"}
		Expect(parsed(s).Access).To(Equal(Access{GID: new(int64(7)), DirMode: 0o770, FileMode: 0o640, AllowOther: true}))
	})

	It("overrides the cluster's defaults", func() {
		s := source()
		s.S3 = v1alpha1.S3Spec{Endpoint: "http://default/", Region: "one", ForcePathStyle: true}
		Expect(parsed(s)).To(And(HaveField("Endpoint", "http://default"), HaveField("Region", "one"), HaveField("PathStyle", true)))
		s.MountOptions = []string{"endpoint-url http://own", "region two", "force-path-style=false"}
		Expect(parsed(s)).To(And(HaveField("Endpoint", "http://own"), HaveField("Region", "two"), HaveField("PathStyle", false)))
	})

	DescribeTable("is guarded when Mountpoint writes to a store that is not AWS's", func(entries string, want bool) {
		Expect(parsed(from(entries)).StoreGuard).To(Equal(want))
	},
		Entry(nil, "", false),
		Entry(nil, "endpoint-url=https://s3.eu-west-1.amazonaws.com", false),
		Entry(nil, "endpoint-url=https://bucket.vpce-1.s3.cn-north-1.vpce.amazonaws.com.cn", false),
		Entry(nil, "endpoint-url=https://s3express-use1-az4.us-east-1.amazonaws.com", false),
		Entry(nil, "endpoint-url=https://s3.example.com", true),
		Entry(nil, "endpoint-url=https://s3.amazonaws.com.example.com", true),
		Entry(nil, "endpoint-url=https://s3-minio-1.elb.us-east-1.amazonaws.com", true),
		Entry(nil, "endpoint-url=http://store|ro", false),
		Entry(nil, "endpoint-url=http://store|@storeGuard=false", false),
		Entry(nil, "endpoint-url=http://store|@engine=rclone|allow-delete,allow-overwrite", false),
	)

	DescribeTable("under rclone is refused by name", func(entries, text string) { expectRefused(from("@engine=rclone|"+entries), text) },
		Entry(nil, "allow-delete", "add allow-overwrite to"),
		Entry(nil, "ro|expected-bucket-owner=1", `"expected-bucket-owner"`),
		Entry(nil, "ro|vfs-cache-mode=off", `unknown mount option "vfs-cache-mode"`),
		Entry(nil, "ro|@bucketName=arn:aws:s3:r:1:accesspoint/p", "an ARN"),
		Entry(nil, "ro|prefix=a/../b", `"a/../b/"`),
		Entry(nil, "ro|prefix=a//b", `"a//b/"`),
	)

	DescribeTable("under s3fs is refused by name", func(entries, text string) { expectRefused(from("@engine=s3fs|"+entries), text) },
		Entry(nil, "allow-overwrite", "add allow-delete to"),
		Entry(nil, "ro|cache|max-cache-size=5", `"max-cache-size"`),
		Entry(nil, "ro|read-part-size=8Mi", `"read-part-size"`),
		Entry(nil, "ro|use_cache=/tmp", "unknown mount option"),
		Entry(nil, "ro|@storeGuard=false", "signs its requests"),
		Entry(nil, "ro|@bucketName=fast--use1-az4--x-s3", "a directory bucket"),
		Entry(nil, "ro|@bucketName=arn:aws:s3:r:1:accesspoint/p", "an ARN"),
		Entry(nil, "ro|@cache=emptyDir|@cacheEmptyDirMedium=Memory", "cacheEmptyDirSizeLimit"),
	)
})

var _ = Describe("An inline volume", func() {
	inline := func(attributes string) v1alpha1.MountSource {
		s := from(attributes)
		s.Inline, s.SecretRef = true, &corev1.SecretReference{Namespace: "team", Name: "keys"}
		return s
	}

	It("has its options in an attribute", func() {
		Expect(parsed(inline("@mountOptions=prefix=a,ro\nregion r\n"))).To(And(HaveField("Prefix", "a/"), HaveField("ReadOnly", true), HaveField("Region", "r")))
	})

	DescribeTable("takes nothing outside the allow-list", func(attributes string) { expectRefused(inline(attributes), "not allowed on an inline volume") },
		Entry(nil, "@mountOptions=ro,Endpoint_URL=http://elsewhere"),
		Entry(nil, "@mountOptions=cache /etc"),
		Entry(nil, "@mountOptions=future-option"),
		Entry(nil, "@stsendpoint=http://elsewhere"),
		Entry(nil, "@mountpointEnv.HTTPS_PROXY=elsewhere"),
		Entry(nil, "@mountpointPodServiceAccountName=admin"),
		Entry(nil, "@storeGuard=false"),
		Entry(nil, "@csi.storage.k8s.io/pod.namespace=other"),
	)

	It("never has the driver's identity", func() {
		expectRefused(inline("@authenticationSource=driver"), "cannot use the driver's identity")
		s := inline("")
		s.SecretRef = nil
		expectRefused(s, "cannot use the driver's identity")
	})

	It("has the kubelet's handle, and a Secret of its pod's namespace", func() {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", UID: "a"}}
		s := SourceOfInline(pod, &corev1.Volume{Name: "bc", VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{
			NodePublishSecretRef: &corev1.LocalObjectReference{Name: "keys"},
		}}}, &v1alpha1.MountpointClusterSpec{})
		Expect(s.VolumeHandle).To(Equal("csi-ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"))
		Expect(s.SecretRef).To(Equal(&corev1.SecretReference{Namespace: "team", Name: "keys"}))
	})
})

var _ = Describe("A PersistentVolume", func() {
	It("is read-only by its access mode, and has the engine of its attribute", func() {
		pv := &corev1.PersistentVolume{}
		pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{}
		spec := &v1alpha1.MountpointClusterSpec{Engine: v1alpha1.EngineRclone}
		Expect(SourceOfPV(pv, spec)).To(Equal(v1alpha1.MountSource{Engine: v1alpha1.EngineRclone}))
		pv.Annotations = map[string]string{annotationProvisionedBy: "s3.csi.aws.com"}
		pv.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}
		pv.Spec.CSI.VolumeAttributes = map[string]string{"Engine": "Mountpoint"}
		Expect(SourceOfPV(pv, spec)).To(And(HaveField("ReadOnly", true), HaveField("Provisioned", true), HaveField("Engine", v1alpha1.EngineMountpoint)))
	})
})
