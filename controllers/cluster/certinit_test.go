package cluster

import (
	"context"
	"net"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/certgen"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/admission"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/certs"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/volumehandles"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

func theRegistration() *admissionv1.ValidatingWebhookConfiguration {
	return &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: named("", names.Webhook)}
}

func registeredCA() []byte {
	GinkgoHelper()
	return get(theRegistration()).Webhooks[0].ClientConfig.CABundle
}

func selfSigned() *corev1.Secret { return &corev1.Secret{ObjectMeta: named(home, names.WebhookSecret)} }

func issued(dnsName string, at time.Time) map[string][]byte {
	GinkgoHelper()
	data, _, err := certs.Renew(nil, dnsName, at)
	Expect(err).NotTo(HaveOccurred())
	return data
}

// controllerClient waits until the controller's rights have taken effect.
func controllerClient() client.Client {
	GinkgoHelper()
	c := clientFor(as(names.Controller))
	Eventually(func(g Gomega) {
		g.Expect(c.Get(ctx, client.ObjectKeyFromObject(selfSigned()), selfSigned())).To(Succeed())
		g.Expect(c.Get(ctx, client.ObjectKeyFromObject(theCluster()), theCluster())).To(Succeed())
	}).Should(Succeed())
	return c
}

type warnings struct {
	mutex sync.Mutex
	text  []string
}

func (w *warnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.text = append(w.text, text)
}

func (w *warnings) take() string {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	text := strings.Join(w.text, "\n")
	w.text = nil
	return text
}

var _ = Describe("The certificate", func() {
	var o *operator
	dnsName := certs.DNSName(home)
	BeforeEach(func() { o = newOperator() })

	It("is made once by replicas that start together, then renewed for years, the CA too", func() {
		o.install(v1alpha1.MountpointClusterSpec{})
		expectCondition("CertInitReady", metav1.ConditionFalse, reasonProgressing, "certgen")
		controller := controllerClient()
		seen := make(chan []byte, 5)
		for range cap(seen) {
			go func() {
				defer GinkgoRecover()
				Expect(certgen.Ensure(ctx, controller, home)).To(Succeed())
				seen <- get(selfSigned()).Data[corev1.TLSCertKey]
			}()
		}
		first := <-seen
		for range cap(seen) - 1 {
			Expect(<-seen).To(Equal(first))
		}
		o.reconcile()
		expectCondition("CertInitReady", metav1.ConditionTrue, "Ready", names.WebhookSecret)
		Expect(get(selfSigned()).Data[corev1.TLSCertKey]).To(Equal(first))

		firstCA, template := registeredCA(), get(theController()).Spec.Template
		for range 16 {
			o.clock.Step(4 * 30 * 24 * time.Hour)
			served, err := certs.Load(get(selfSigned()).Data, dnsName, o.clock.Now())
			Expect(err).NotTo(HaveOccurred())
			trusted := registeredCA()
			Expect(o.reconcile().RequeueAfter).To(BeNumerically("<=", certificateRecheck))
			renewed, err := certs.Load(get(selfSigned()).Data, dnsName, o.clock.Now())
			Expect(err).NotTo(HaveOccurred())
			Expect(certs.Verify(served, registeredCA(), o.clock.Now())).Error().NotTo(HaveOccurred(), "for a replica that lags")
			Expect(certs.Verify(renewed, trusted, o.clock.Now())).Error().NotTo(HaveOccurred(), "for an API server that lags")
			o.clock.Step(time.Hour)
			o.reconcile()
		}
		Expect(registeredCA()).NotTo(Equal(firstCA))
		Expect(get(theController()).Spec.Template).To(Equal(template), "no restart")
	})

	It("is the user's while that is good and ours while it is not, with a trusted one served throughout", func() {
		given := create(&corev1.Secret{ObjectMeta: named(home, "given"), Data: issued(dnsName, time.Now())})
		o.install(v1alpha1.MountpointClusterSpec{Certificates: v1alpha1.CertificatesSpec{SecretName: given.Name}})
		controller := controllerClient()
		Expect(certgen.Ensure(ctx, controller, home)).To(Succeed())
		rollOut()
		o.reconcile()
		Expect(get(selfSigned()).Data).To(BeEmpty())

		// change alters a Secret, and checks what is served before and after the operator has seen it.
		change := func(alter func(), served *corev1.Secret) {
			GinkgoHelper()
			source := certs.NewSource(controller, home)
			Expect(source.Current(ctx)).NotTo(BeNil())
			alter()
			Expect(certs.Verify(source.Current(ctx), registeredCA(), time.Now())).Error().NotTo(HaveOccurred())
			for range 2 {
				lagging := registeredCA()
				o.reconcile()
				for _, trusted := range [][]byte{lagging, registeredCA()} {
					Expect(certs.Verify(source.Current(ctx), trusted, time.Now())).Error().NotTo(HaveOccurred())
				}
				o.clock.Step(caOverlap)
			}
			Expect(registeredCA()).To(Equal(get(served).Data[certs.KeyCA]))
			expectCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, "Ready")
		}
		set := func(secret *corev1.Secret, data map[string][]byte) func() {
			return func() { edit(secret, func(secret *corev1.Secret) { secret.Data = data }) }
		}
		with := func(key string, value []byte) map[string][]byte {
			data := issued(dnsName, time.Now())
			data[key] = value
			return data
		}
		bad := map[string]map[string][]byte{
			"not a certificate and its key": with(corev1.TLSCertKey, []byte("junk")),
			"expired":                       issued(dnsName, time.Now().AddDate(-2, 0, 0)),
			"must be for " + dnsName:        issued("other.test", time.Now()),
			"ca.crt is missing":             with(certs.KeyCA, nil),
			"does not vouch":                with(certs.KeyCA, issued(dnsName, time.Now())[certs.KeyCA]),
		}
		for says, data := range bad {
			change(set(given, issued(dnsName, time.Now())), given)
			expectNoCondition(v1alpha1.ConditionCertificateFallback)
			change(set(given, data), selfSigned())
			expectCondition(v1alpha1.ConditionCertificateFallback, metav1.ConditionTrue, "CertificateInvalid", home+"/given", says)
		}
		change(func() { discard(given) }, selfSigned())
		expectCondition(v1alpha1.ConditionCertificateFallback, metav1.ConditionTrue, "SecretMissing", home+"/given")
		Expect(matching(o.takeWrites(), "/secrets/given")).To(BeEmpty())

		By("replacing our own when it is bad or deleted")
		change(set(selfSigned(), bad["not a certificate and its key"]), selfSigned())
		change(func() { discard(selfSigned()) }, selfSigned())

		By("keeping no CA that someone else registered")
		edit(theRegistration(), func(registration *admissionv1.ValidatingWebhookConfiguration) {
			registration.Webhooks[0].ClientConfig.CABundle = issued(dnsName, time.Now())[certs.KeyCA]
		})
		o.reconcile()
		Expect(registeredCA()).To(Equal(get(selfSigned()).Data[certs.KeyCA]))
	})

	It("leaves the CA to OpenShift's injector when the user's Secret has none", func() {
		data := issued(dnsName, time.Now())
		serviceCA := data[certs.KeyCA]
		delete(data, certs.KeyCA)
		create(&corev1.Secret{ObjectMeta: named(home, "given"), Data: data})
		create(&corev1.ConfigMap{ObjectMeta: named(home, "openshift-service-ca.crt"), Data: map[string]string{"service-ca.crt": string(serviceCA)}})
		o.Config.OpenShift = true
		o.install(v1alpha1.MountpointClusterSpec{Certificates: v1alpha1.CertificatesSpec{SecretName: "given"}})
		Expect(get(theRegistration()).Annotations).To(HaveKeyWithValue("service.beta.openshift.io/inject-cabundle", "true"))
		edit(theRegistration(), func(registration *admissionv1.ValidatingWebhookConfiguration) {
			for i := range registration.Webhooks {
				registration.Webhooks[i].ClientConfig.CABundle = serviceCA
			}
		})
		o.takeWrites()
		o.reconcile()
		Expect(matching(o.takeWrites(), "validatingwebhookconfigurations")).To(BeEmpty())
		Expect(registeredCA()).To(Equal(serviceCA))
	})

	It("serves a webhook that refuses and warns, for this driver alone", func() {
		o.install(v1alpha1.MountpointClusterSpec{})
		rollOut()
		o.reconcile()
		controllerClient()
		config, warned := rest.CopyConfig(server.Config), &warnings{}
		config.WarningHandlerWithContext = warned
		user := clientFor(config)
		volume := func(name, driver string, options ...string) *corev1.PersistentVolume {
			volume := buildVolume(name, driver)
			volume.Spec.MountOptions = options
			return volume
		}

		By("failing open while nothing serves it")
		broken := create(volume("broken", driverName, "uid=nobody"))

		// With no Service network here, a copy of the registration points at loopback.
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Expect(err).NotTo(HaveOccurred())
		port := listener.Addr().(*net.TCPAddr).Port
		Expect(listener.Close()).To(Succeed())
		startManager(as(names.Controller), cache.Options{}, func(mgr manager.Manager) error {
			Expect(volumehandles.Index(ctx, mgr.GetFieldIndexer())).To(Succeed())
			return admission.Setup(mgr, admission.Options{Namespace: home, Host: "127.0.0.1", Port: port})
		})
		edit(webhookService(home), func(service *corev1.Service) {
			service.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "127.0.0.1"}
		})
		local := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: named("", "local"), Webhooks: get(theRegistration()).Webhooks}
		for i := range local.Webhooks {
			Expect(local.Webhooks[i].FailurePolicy).To(HaveValue(Equal(admissionv1.Ignore)))
			local.Webhooks[i].ClientConfig.Service.Port = new(int32(port))
			local.Webhooks[i].FailurePolicy = new(admissionv1.Fail) // So that a faulty match condition shows.
		}
		edit(theRegistration(), func(registration *admissionv1.ValidatingWebhookConfiguration) {
			registration.Webhooks = registration.Webhooks[:1]
			registration.Webhooks[0].Rules = nil
		})
		create(local)
		try := func(object client.Object) error { return user.Create(ctx, object, client.DryRunAll) }

		Eventually(func() error { return try(volume("bad", driverName, "uid=nobody")) }).Should(MatchError(And(ContainSubstring("cannot be mounted"), ContainSubstring("nobody"))))
		block := volume("block", driverName)
		block.Spec.VolumeMode = new(corev1.PersistentVolumeBlock)
		Expect(try(block)).To(MatchError(ContainSubstring("volumeMode")))
		warned.take()
		Expect(try(volume("good", driverName, "allow-delete"))).To(Succeed())
		Expect(warned.take()).To(BeEmpty())
		doubtful := volume("doubtful", driverName, "alow-delete")
		doubtful.Spec.CSI.VolumeHandle, doubtful.Spec.CSI.VolumeAttributes["bucketname2"] = "broken", "x"
		Expect(try(doubtful)).To(Succeed())
		Expect(warned.take()).To(And(ContainSubstring("allow-delete"), ContainSubstring("bucketName"), ContainSubstring("PersistentVolume broken")))
		storageClass := func(provisioner string) *storagev1.StorageClass {
			return &storagev1.StorageClass{ObjectMeta: named("", "class"), Provisioner: provisioner, MountOptions: []string{"uid=nobody"}}
		}
		Expect(try(storageClass(driverName))).To(MatchError(ContainSubstring("nobody")))

		By("only warning of an edit")
		get(broken).Spec.MountOptions = []string{"gid=nobody"}
		Expect(user.Update(ctx, broken)).To(Succeed())
		Expect(warned.take()).To(ContainSubstring("cannot be mounted"))

		By("being called for nothing else, as shown with the server out of reach")
		edit(local, func(local *admissionv1.ValidatingWebhookConfiguration) {
			for i := range local.Webhooks {
				local.Webhooks[i].ClientConfig.Service.Name = "absent"
			}
		})
		Eventually(func() error { return try(volume("good", driverName)) }).Should(MatchError(ContainSubstring("failed calling webhook")))
		nfs := volume("nfs", "")
		nfs.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "nfs.test", Path: "/"}}
		for _, object := range []client.Object{nfs, volume("theirs", "other.test"), storageClass("other.test")} {
			Expect(try(object)).To(Succeed())
		}
		edit(broken, func(volume *corev1.PersistentVolume) { volume.Spec.ClaimRef = nil })
		discard(broken)
		Expect(exists(broken)).To(BeFalse())

		discard(local)
		Eventually(func() error { return try(volume("good", driverName)) }).Should(Succeed())
	})
})
