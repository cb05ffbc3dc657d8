package e2e

import (
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// applyTeamsExample applies a manifest of docs/teams.md in a namespace, or as it is for "", with each old text replaced by the new.
func applyTeamsExample(name, namespace string, oldAndNew ...string) {
	GinkgoHelper()
	manifests, err := os.ReadFile(testenv.RepoPath("examples", "teams", name))
	Expect(err).NotTo(HaveOccurred())
	f.Apply(strings.NewReplacer(oldAndNew...).Replace(string(manifests)), "--namespace="+namespace)
}

// setUpTeams does the admin's part of the guide, and returns the teams' namespaces.
func setUpTeams(bucket string) (a, b string) {
	GinkgoHelper()
	a, b = f.Namespace, f.NewNamespace()
	if volume.Traits(framework.Engine()).QueuesWrites {
		bucket += "\n  engine: s3fs"
	}
	applyTeamsExample("classes.yaml", "", "my-teams", bucket)
	applyTeamsExample("teams.yaml", "", "team-a", a, "team-b", b)
	for _, team := range []string{a, b} {
		quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: "s3"}}
		Eventually(func() bool { return f.Refresh(quota) == nil && len(quota.Status.Used) == len(quota.Spec.Hard) }).Should(BeTrue())
	}
	return a, b
}

func claimIn(namespace, name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

var _ = Describe("The guide in docs/teams.md", func() {
	It("gives two teams volumes in one bucket, within their quotas", framework.Long, func(ctx SpecContext) {
		store := testenv.StartMinIO() // It has STS.
		f.Create(f.KeySecret(framework.OperatorNamespace, "minio", store.AccessKey, store.SecretKey))
		endpoint := f.StartProxyTo(store.Endpoint).URL
		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.S3.Endpoint, spec.S3.CredentialsSecret = endpoint, "minio"
		})
		bucket := store.NewBucket()
		a, b := setUpTeams(bucket)
		for _, team := range []string{a, b} {
			applyTeamsExample("workload.yaml", team)
		}
		for _, team := range []string{a, b} {
			pv := provisionedVolume(claimIn(team, "data"))
			Eventually(store.Get).WithArguments(bucket, team+"/"+pv.Name+"/hello").Should(BeEquivalentTo("hello\n"))
		}
		Eventually(f.Mounts).Should(HaveEach(HaveField("Status.Identity", ContainSubstring("scoped to the volume"))))

		By("asking for more than the quota")
		more := dynamicClaim("more", "s3-teams", corev1.ReadWriteMany)
		more.Namespace, more.Spec.Resources.Requests[corev1.ResourceStorage] = b, resource.MustParse("10Gi")
		Expect(f.Client.Create(ctx, more)).To(MatchError(ContainSubstring("exceeded quota")))

		By("writing more than a claim's size")
		more.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("1Mi")
		f.Create(more)
		filler := f.StartPod("filler", framework.Shell(provisioningIdle), framework.MountClaim(more.Name), framework.InNamespace(b))
		// s3fs would stop one file that is larger than the claim.
		f.Sh(filler, "for file in a b; do dd if=/dev/zero of=/data/$file bs=768k count=1 conv=fsync || exit; done")
		Eventually(f.Sh).WithArguments(filler, "echo text | dd of=/data/small conv=fsync 2>/dev/null || echo refused").Should(ContainSubstring("refused"))
		f.WaitForEvent(more, "VolumeFull")

		By("deleting the claims, while MinIO still runs")
		for _, team := range []string{a, b} {
			f.Kubectl("delete", "pods,pvc", "--all", "-n", team)
		}
		Eventually(store.List).WithArguments(bucket, "").Should(BeEmpty())
	})

	It("lets a team mount its own bucket with its own keys, tells it of mistakes, and deletes nothing", func() {
		shared, own := f.S3.NewBucket(), f.S3.NewBucket()
		const prefix = "reports 1,uid=7/"
		f.S3.Put(own, prefix+"old", []byte("old\n"))
		a, b := setUpTeams(shared)
		keys := framework.Keys{ID: "key-of-" + a, Secret: "secret-of-" + a}
		f.SetS3User(a, own, keys)
		f.Create(f.KeySecret(a, "s3-keys", keys.ID, keys.Secret))
		for _, team := range []string{a, b} {
			applyTeamsExample("existing.yaml", team, "my-archive", own, "reports/", strings.TrimSuffix(prefix, "/"))
		}
		// The driver's keys could mount this one.
		applyTeamsExample("existing.yaml", a, "my-archive", shared, "name: archive", "name: shared")
		archive, denied, keyless := claimIn(a, "archive"), claimIn(a, "shared"), claimIn(b, "archive")
		pv := provisionedVolume(archive)
		f.WaitBound(denied)
		f.WaitBound(keyless)
		writer := f.CreatePod("writer", framework.Shell("cp /data/old /data/new"), framework.MountClaim(archive.Name), framework.NonRoot(), framework.Once())
		f.CreatePod("denied", framework.Shell(provisioningIdle), framework.MountClaim(denied.Name))
		f.CreatePod("keyless", framework.Shell(provisioningIdle), framework.MountClaim(keyless.Name), framework.InNamespace(b))
		f.WaitSucceeded(writer)
		Eventually(f.EventText).WithArguments(denied).Should(MatchRegexp("MountFailed: .*AccessDenied"))
		Eventually(f.EventText).WithArguments(keyless).Should(MatchRegexp("SecretMissing: .*create the Secret " + b + "/s3-keys"))

		Expect(pv.Spec.PersistentVolumeReclaimPolicy).To(Equal(corev1.PersistentVolumeReclaimDelete))
		Expect(pv.Finalizers).NotTo(ContainElement(class.Finalizer))
		f.Delete(writer, archive)
		Eventually(f.Gone).WithArguments(pv).Should(BeTrue())
		Expect(f.S3.Get(own, prefix+"old")).To(BeEquivalentTo("old\n"))
		Expect(f.S3.Get(own, prefix+"new")).To(BeEquivalentTo("old\n"))
	})
})

var _ = Describe("A claim on an existing bucket", func() {
	It("is mounted as each pod's own service account, and never as another's or the driver", framework.Long, func() {
		bucket, keys := seededBucket()
		exchange, _ := reviewingExchange(keys, readerRole, names.AudienceSTS, f.Namespace, "web")
		existing := dynamicClass(f.Namespace, map[string]string{
			class.ParameterExistingBuckets: "true", "authenticationSource": "pod", "stsEndpoint": f.StartServer(exchange).URL,
		})
		claim := dynamicClaim("own", existing.Name, corev1.ReadWriteMany)
		claim.Annotations = map[string]string{class.AnnotationClaimBucket: bucket}
		role := map[string]string{names.AnnotationRoleARN: readerRole}
		f.Create(existing, claim,
			&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: role}},
			&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "untrusted", Annotations: role}})
		pv := provisionedVolume(claim)
		options := []framework.PodOption{framework.OnNode(f.Node1), framework.Shell(provisioningIdle), framework.MountClaim(claim.Name)}
		trusted := f.StartPod("trusted", append(options, asAccount("web"))...)
		f.Sh(trusted, "cp /data/file /data/copy")
		expectObjectText(bucket, "copy", "text")
		Expect(f.MountOf(trusted).Status.Identity).To(ContainSubstring("service account " + f.Namespace + "/web"))

		untrusted := f.CreatePod("untrusted", append(options, asAccount("untrusted"))...)
		Eventually(f.EventText).WithArguments(claim).Should(MatchRegexp("MountFailed: .*:untrusted is not trusted"))
		Expect(f.Refresh(untrusted)).To(Succeed())
		Expect(untrusted.Status.Phase).To(Equal(corev1.PodPending))

		f.Delete(trusted, untrusted, claim)
		Eventually(f.Gone).WithArguments(pv).Should(BeTrue())
		Expect(f.S3.List(bucket, "")).To(ConsistOf("file", "copy"))
	})
})
