package provisioner

import (
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = Describe("The provisioner's credentials", func() {
	var bucket, secretName string
	var perTenant *storagev1.StorageClass
	BeforeEach(func() {
		bucket, secretName = server.NewBucket(), unique("keys")
		perTenant = newClass(params{
			"bucket":                                  bucket,
			class.ParameterProvisionerSecretName:      secretName,
			class.ParameterProvisionerSecretNamespace: "${pvc.namespace}",
		})
	})
	allowTenantSecrets := func() { edit(cluster, func() { cluster.Spec.Controller.SecretsInAnyNamespace = true }) }

	It("come from a tenant's Secret only if allowed, and never fall back to the driver's", func() {
		requests := proxy.Requests()
		claim := newClaim(perTenant.Name)
		expectRefused(claim, "set spec.controller.secretsInAnyNamespace")
		allowTenantSecrets()
		expectRefused(claim, "the Secret tenant-a/"+secretName+" does not exist")
		Expect(proxy.Requests()).To(Equal(requests))

		secret := create(keysSecret(tenantA, secretName, server.AccessKey, "wrong-secret-key"))
		expectRefused(claim, "SignatureDoesNotMatch")
		Expect(strings.Join(events.on(claim), "")).NotTo(ContainSubstring("wrong-secret-key"))
		edit(secret, func() { secret.Data["access_key"] = []byte(server.SecretKey) })
		filled(claim)
	})

	It("outlive the class; without the Secret the volume says so and keeps its data", func() {
		allowTenantSecrets()
		secret := create(keysSecret(tenantA, secretName, server.AccessKey, server.SecretKey))
		pv := filled(newClaim(perTenant.Name))
		remove(perTenant)
		remove(secret)
		expectKept(release(pv), bucket, "the Secret tenant-a/"+secretName+" does not exist")
		Expect(class.HeldForReclaim(volumeNamed(pv.Name), driverName)).To(BeTrue())

		By("pointing the volume to another Secret")
		edit(pv, func() {
			pv.Annotations[class.AnnotationSecretNamespace], pv.Annotations[class.AnnotationSecretName] = system, "driver"
		})
		expectReclaimed(pv)
	})

	It("are not the driver's at a store that the class reaches with other keys", func() {
		other := testenv.StartProxy("127.0.0.1", server.Endpoint)
		for _, identity := range []params{
			{class.ParameterNodePublishSecretName: "keys", class.ParameterNodePublishSecretNamespace: tenantA},
			{"authenticationSource": "pod"},
		} {
			identity["bucket"] = bucket
			filled(newClaim(newClass(identity).Name))
			source := newClass(identity, func(s *storagev1.StorageClass) { s.MountOptions = []string{"endpoint-url=" + other.URL} })
			expectRefused(newClaim(source.Name), "the driver's credentials are not sent there")
		}
		Expect(other.Requests()).To(BeZero())
	})

	It("are not sent after a redirect", func() {
		var strays atomic.Int32
		elsewhere := testenv.StartServer("127.0.0.1", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			w.Header().Set("Location", elsewhere.URL+r.URL.RequestURI())
			testenv.WriteS3Error(w, http.StatusTemporaryRedirect, "TemporaryRedirect")
		})
		expectRefused(newClaim(newClass(params{"bucket": bucket}).Name), "TemporaryRedirect")
		Expect(strays.Load()).To(BeZero())
	})

	It("go to the class's endpoint, whose private CA must be trusted", func() {
		secure := testenv.StartProxy("127.0.0.1", server.Endpoint, testenv.WithTLS())
		requests := proxy.Requests()
		claim := newClaim(newClass(params{"bucket": bucket}, func(s *storagev1.StorageClass) { s.MountOptions = []string{"endpoint-url " + secure.URL} }).Name)
		edit(cluster, func() { cluster.Spec.S3.CABundle = &v1alpha1.CABundleReference{Name: "ca"} })
		expectRefused(claim, "which spec.s3.caBundle names, is missing")
		create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: system, Name: "ca"}, Data: params{"ca.crt": string(secure.CA)}})
		expectReclaimed(release(filled(claim)))
		Expect(proxy.Requests()).To(Equal(requests))
	})
})
