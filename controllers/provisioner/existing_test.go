package provisioner

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

func naming(uri string) func(*corev1.PersistentVolumeClaim) {
	return func(claim *corev1.PersistentVolumeClaim) { claim.Annotations[class.AnnotationClaimBucket] = uri }
}

var _ = Describe("A claim on an existing bucket", func() {
	var (
		bucket, secretName string
		existing           *storagev1.StorageClass
	)
	bound := func(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
		GinkgoHelper()
		Expect(p.tryClaim(claim)).To(Succeed())
		return bind(claim)
	}
	BeforeEach(func() {
		bucket, secretName = server.NewBucket(), unique("keys")
		put(bucket, "data/file")
		existing = newClass(params{
			class.ParameterExistingBuckets:       "true",
			class.ParameterNodePublishSecretName: secretName, class.ParameterNodePublishSecretNamespace: "${pvc.namespace}",
			class.ParameterProvisionerSecretName: "driver", class.ParameterProvisionerSecretNamespace: system,
		})
	})

	It("is tried with its team's Secret alone, and can be corrected until it is bound", func() {
		edit(cluster, func() { cluster.Spec.Controller.SecretsInAnyNamespace = true })
		var foreign atomic.Int32
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if isWrite(r) || !strings.Contains(r.Header.Get("Authorization"), "Credential=team/") {
				foreign.Add(1)
			}
			next.ServeHTTP(w, r)
		})
		claim := newClaim(existing.Name)
		expectRefused(claim, "annotation mountpoint-operator.io/bucket is missing")
		edit(claim, func() { naming("no-such-bucket")(claim) })
		expectRefused(claim, "the Secret tenant-a/"+secretName+" does not exist")
		secret := create(keysSecret(tenantA, secretName, "team", "unknown-to-the-store"))
		expectRefused(claim, "InvalidAccessKeyId")
		Expect(foreign.Load()).To(BeZero())

		edit(secret, func() {
			secret.Data["key_id"], secret.Data["access_key"] = []byte(server.AccessKey), []byte(server.SecretKey)
		})
		expectRefused(claim, `the bucket "no-such-bucket" does not exist; create it, or correct the claim's annotation`)
		edit(claim, func() { naming("s3://" + bucket + "/data")(claim) })
		Expect(bound(claim).Spec.CSI.VolumeAttributes).To(HaveKeyWithValue("bucketName", "s3://"+bucket+"/data/"))
		Expect(server.List(bucket, "")).To(ConsistOf("data/file"))
	})

	It("is bound, and loses its PersistentVolume under Delete, without one request to the store", func() {
		requests := proxy.Requests()
		first, second := bound(newClaim(existing.Name, naming(bucket+"/data"))), bound(newClaim(existing.Name, naming(bucket+"/data")))
		Expect(first.Spec.CSI.VolumeHandle).NotTo(Equal(second.Spec.CSI.VolumeHandle))
		Expect(expectUntouched(first, bucket).Finalizers).To(BeEmpty())

		By("putting a class that makes volumes in the place of the first, and dressing the volume as one of those")
		remove(existing)
		newClass(params{"bucket": bucket}, named(existing.Name))
		edit(first, func() {
			first.Annotations[class.AnnotationBucket], first.Annotations[class.AnnotationPrefix] = bucket, "data/"
		})
		Expect(p.open(context.Background(), first, &cluster.Spec)).Error().To(MatchError(ContainSubstring("reached only with a Secret of the namespace")))
		mount := newMount(volume.SourceOfPV(first, &cluster.Spec))
		expectUntouched(release(first), bucket)
		remove(mount)
		Expect(p.tryVolume(first)).To(Succeed())
		Expect(volumeNamed(first.Name)).To(BeNil())

		edit(second, func() { second.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain })
		expectUntouched(release(second), bucket)
		Expect(server.List(bucket, "")).To(ConsistOf("data/file"))
		Expect(proxy.Requests()).To(Equal(requests))
	})

	It("keeps its PersistentVolume for a restored claim that names it", func() {
		claim := newClaim(existing.Name, naming(bucket))
		pv := release(bound(claim))
		newClaim(existing.Name, called(tenantA, claim.Name), func(again *corev1.PersistentVolumeClaim) { again.Spec.VolumeName = pv.Name })
		expectUntouched(pv, bucket)
	})

	It("is neither the source nor the target of a copy, even if an admin vouches for it", func() {
		plain := newClass(params{"bucket": bucket}).Name
		other, source := newSource(plain), newClaim(existing.Name, naming(bucket+"/data"))
		pv := bound(source)
		edit(pv, func() { pv.Annotations[class.AnnotationAllowCopies] = "true" })
		requests := proxy.Requests()
		expectRefused(newClaim(plain, cloneOf(source.Name)), "only its team's identity may read")
		expectRefused(newClaim(existing.Name, naming(bucket+"/data"), cloneOf(other.Name)), "nothing is copied into an existing bucket")
		Expect(proxy.Requests()).To(Equal(requests))
	})

	It("is told when its own prefix is at fault", func() {
		scoped := newClass(params{class.ParameterExistingBuckets: "true", "authenticationSource": "pod", "scopeCredentials": "true"})
		claim := newClaim(scoped.Name, naming(bucket+"/data/*"))
		expectRefused(claim, "with the claim's s3://"+bucket+"/data/*/ cannot be used")
		edit(claim, func() { naming(bucket + "/data")(claim) })
		bound(claim)

		claim = newClaim(existing.Name, naming(bucket+"/data/*"))
		bound(claim)
		Expect(events.on(claim)).To(warning(ReasonProvisioningWarning, "with the claim's s3://"+bucket+"/data/*/: prefix"))
	})

	It("needs no annotations to be bound again to its volume", func() {
		claim := newClaim(existing.Name, naming(bucket))
		pv := bound(claim)
		newMount(volume.SourceOfPV(pv, &cluster.Spec))
		edit(claim, func() { delete(claim.Annotations, class.AnnotationClaimBucket) })
		Expect(p.reconcileExisting(context.Background(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(claim)})).To(BeZero())
		Expect(events.on(claim)).NotTo(warning(ReasonAnnotationIgnored, ""))
	})

	It("gets no empty volume from a class that makes them", func() {
		expectRefused(newClaim(newClass(params{"bucket": bucket}).Name, naming(bucket)), "gives only new, empty volumes")
	})

	It("holds up no other team's provisioning or reclaim, but keeps what its own team would delete", func() {
		shared := newClass(params{"bucket": bucket, "prefixTemplate": "${pvc.namespace}/${pvc.name}"}).Name
		for _, prefix := range []string{tenantA, tenantA + "/one", tenantA + "/one/deep"} {
			pv := bound(newClaim(existing.Name, called(tenantB, unique("claim")), naming(bucket+"/"+prefix)))
			newMount(volume.SourceOfPV(pv, &cluster.Spec))
		}
		pv := filled(newClaim(shared, called(tenantA, "one")))
		own := bound(newClaim(existing.Name, naming(bucket+"/"+tenantA+"/one")))
		expectKept(release(pv), bucket, own.Name+`" points into`)
		Expect(p.tryVolume(release(own))).To(Succeed())
		expectReclaimed(pv)
	})

	It("is told of a missing Secret, a failed mount and an annotation that is changed too late", func() {
		claim := newClaim(existing.Name, naming(bucket))
		pv := bound(claim)
		pod := v1alpha1.Workload{UID: "uid", Namespace: tenantA, Name: "app"}
		mount := newMount(volume.SourceOfPV(pv, &cluster.Spec))
		edit(mount, func() { mount.Spec.Workloads = []v1alpha1.Workload{pod} })
		startManager()
		create(&corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: tenantA, Name: unique("event")}, Reason: "FailedMount",
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: tenantA, Name: pod.Name, UID: pod.UID},
			Message:        `MountVolume.SetUp failed for volume "` + pv.Name + `" : failed to find the secret keys in the namespace tenant-a`,
		})
		Eventually(events.on, patience).WithArguments(claim).Should(warning(ReasonSecretMissing, "create the Secret tenant-a/"+secretName))

		editStatus(mount, func() { mount.Status.Phase, mount.Status.Message = v1alpha1.MountFailed, "the bucket does not exist" })
		Eventually(events.on, patience).WithArguments(claim).Should(warning(names.ReasonMountFailed, "the bucket does not exist"))
		Expect(events.on(claim)).NotTo(warning(ReasonAnnotationIgnored, ""))

		edit(claim, func() { naming("other")(claim) })
		Eventually(events.on, patience).WithArguments(claim).Should(warning(ReasonAnnotationIgnored, "stays bound to s3://"+bucket+"/"))
	})
})
