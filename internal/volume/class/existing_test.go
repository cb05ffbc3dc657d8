package class_test

import (
	"maps"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

func existing(more params) params {
	all := params{"existingBuckets": "true", csi + "secret-name": "keys", csi + "secret-namespace": "${pvc.namespace}"}
	maps.Copy(all, more)
	return all
}

func naming(bucket, prefix string) params {
	return params{class.AnnotationClaimBucket: bucket, class.AnnotationClaimPrefix: prefix}
}

func existingVolume(annotations params) (*corev1.PersistentVolume, error) {
	GinkgoHelper()
	parsed, err := class.Parse(storageClass(existing(nil)))
	Expect(err).NotTo(HaveOccurred())
	asking := claim("data")
	asking.Annotations = annotations
	return parsed.Volume(asking)
}

var _ = Describe("A class for existing buckets", func() {
	It("gives a volume that has the team's Secret, and nothing that leads to a reclaim", func() {
		pv, err := existingVolume(naming("own", "data"))
		Expect(err).NotTo(HaveOccurred())
		Expect(pv.Spec.CSI.VolumeHandle).To(Equal("pvc-1234"))
		Expect(pv.Spec.CSI.NodePublishSecretRef).To(Equal(&corev1.SecretReference{Namespace: "team", Name: "keys"}))
		Expect(pv.Annotations).To(Equal(params{class.AnnotationProvisionedBy: driver}))
		Expect(pv.Finalizers).To(BeEmpty())
		Expect(class.Provisioned(pv, driver)).To(BeFalse())
		Expect(volume.SourceOfPV(pv, spec).Provisioned).To(BeFalse())
		Expect(volume.Parse(volume.SourceOfPV(pv, spec))).To(And(HaveField("Team", "team"), HaveField("Warnings", BeEmpty())))
	})

	DescribeTable("reads annotations as people type them", func(bucket, prefix, wanted string) {
		pv, err := existingVolume(naming(bucket, prefix))
		Expect(err).NotTo(HaveOccurred())
		Expect(volume.Parse(volume.SourceOfPV(pv, spec))).To(And(HaveField("Bucket", "own"), HaveField("Prefix", wanted)))
	},
		EntryDescription("%[1]q and %[2]q"),
		Entry(nil, "own", "", ""),
		Entry(nil, "s3://own/", "/", ""),
		Entry(nil, " own\n", " a/b \n", "a/b/"),
		Entry(nil, "own/", "/a/b/", "a/b/"),
		Entry(nil, "own/a/b", "", "a/b/"),
		Entry(nil, " arn:aws:s3:::own", "a/b", "a/b/"),
		Entry(nil, "S3://own/a/b/", "a/b", "a/b/"),
		Entry(nil, "own", "s3://own/a/b", "a/b/"),
		Entry(nil, "own", "größe 1/${pv.name}", "größe 1/${pv.name}/"),
		Entry(nil, "own", "a,uid=0 --read-only", "a,uid=0 --read-only/"),
	)

	DescribeTable("refuses annotations, and tells their author", func(annotations params, cause string) {
		_, err := existingVolume(annotations)
		Expect(problem.From(err, "")).To(And(HaveField("Cause", ContainSubstring(cause)), HaveField("Fix", Not(BeEmpty())), HaveField("Concerns", problem.User)))
	},
		EntryDescription("%.60[1]q"),
		Entry(nil, params{}, "is missing"),
		Entry(nil, naming("s3://", "a"), "is missing"),
		Entry(nil, naming("https://store.example/own", ""), "cannot choose its store"),
		Entry(nil, naming("store.example:9000/own", ""), "names the bucket"),
		Entry(nil, naming("arn:aws:s3:us-east-1:123456789012:accesspoint/own", ""), "another endpoint"),
		Entry(nil, naming("arn:aws:s3:::own--use1-az4--x-s3", ""), "another endpoint"),
		Entry(nil, naming("own--use1-az4--x-s3", ""), "another endpoint"),
		Entry(nil, naming("own --read-only", ""), "names the bucket"),
		Entry(nil, naming("--own", ""), "names the bucket"),
		Entry(nil, naming("own/a", "b"), "has the prefix"),
		Entry(nil, naming("own", "s3://other/a"), `names the bucket "other"`),
		Entry(nil, naming("own", "a/../b"), "start with a dot"),
		Entry(nil, naming("own/.snapshots", ""), "start with a dot"),
		Entry(nil, naming("own", "a//b"), "two in a row"),
		Entry(nil, naming("own", "a\nuid=0"), "unprintable"),
		Entry(nil, naming("own", strings.Repeat("a", 513)), "the limit is 512"),
		Entry(nil, params{class.AnnotationClaimBucket: "own", "mountpoint-operator.io/Prefx": "a"}, "Prefx is unknown"),
		Entry(nil, params{class.AnnotationClaimBucket: "own", "mountpoint.io/prefix": "a"}, "mountpoint.io/prefix is unknown"),
		Entry(nil, params{"bucket": "own"}, "bucket is unknown"),
	)

	It("lets annotations change the bucket and the prefix, and nothing else", func() {
		parse := func(pv *corev1.PersistentVolume) *volume.Volume {
			parsed, err := volume.Parse(volume.SourceOfPV(pv, spec))
			Expect(err).NotTo(HaveOccurred())
			parsed.Bucket, parsed.Prefix = "", ""
			return parsed
		}
		plain, err := existingVolume(naming("own", ""))
		Expect(err).NotTo(HaveOccurred())
		pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"own", "/", "s3://", ",", " ", "--", "=", "\n", ".", "uid=0", "read-only", "region=x", "arn:", `"`}), 0, 5)
		accepted := 0
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			pv, err := existingVolume(naming("own"+strings.Join(pieces.Draw(t, "bucket"), ""), strings.Join(pieces.Draw(t, "prefix"), "")))
			if err == nil {
				accepted++
				NewWithT(t).Expect(parse(pv)).To(Equal(parse(plain)))
			}
		})
		Expect(accepted).To(BeNumerically(">", 100))
	})

	DescribeTable("is refused", func(parameters params, cause string, options ...string) {
		Expect(class.Validate(storageClass(parameters, options...), spec)).Error().To(MatchError(ContainSubstring(cause)))
	},
		Entry("without an identity", params{"existingBuckets": "true"}, "none is named"),
		Entry("with only a provisioner's Secret", params{"existingBuckets": "true", csi + "provisioner-secret-name": "keys", csi + "provisioner-secret-namespace": "${pvc.namespace}"}, "none is named"),
		Entry("with the driver's identity", existing(params{"Authentication-Source": "Driver"}), "never with the driver's"),
		Entry("with a Secret from elsewhere", existing(params{csi + "secret-namespace": "mountpoint-system"}), "not in the claim's namespace"),
		Entry("with a bucket", existing(params{"bucket": "shared"}), "exclude each other"),
		Entry("with a bucket in another spelling", existing(params{" bucket_name": "s3://shared"}), "exclude each other"),
		Entry("with a prefix", existing(nil), "given twice", "allow-other,prefix=a/"),
		Entry("with another value", existing(params{"existingBuckets": "maybe"}), `use "true" or "false"`),
		Entry("if misspelt", params{"existingBucket": "true"}, `write "existingBuckets"`),
		Entry("if it sets the mark itself", params{volume.AttributeTeam: "team"}, "set for each claim"),
		Entry("if it sets the mark with blanks", params{volume.AttributeTeam + " ": "team"}, "set for each claim"),
	)

	It("takes pod identity, or a Secret that the claim chooses, and can be turned off", func() {
		Expect(class.Validate(storageClass(params{"existingBuckets": " True", "authenticationSource": "pod"}), spec)).To(BeEmpty())
		Expect(class.Validate(storageClass(existing(params{csi + "secret-name": "${pvc.annotations['keys']}"})), spec)).To(BeEmpty())
		Expect(mustVolume(storageClass(params{"existingBuckets": "false"}))).To(Equal(mustVolume(storageClass(nil))))
	})
})
