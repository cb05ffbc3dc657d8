package cluster

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	prometheus "github.com/mountpoint-operator/mountpoint-operator/internal/telemetry/monitoring"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = Describe("The monitoring unit", func() {
	object := func(kind string) *metav1.PartialObjectMetadata {
		return &metav1.PartialObjectMetadata{
			TypeMeta: metav1.TypeMeta{APIVersion: prometheus.GroupVersion.String(), Kind: kind}, ObjectMeta: named(home, names.Operator),
		}
	}
	arrive := func(crd *apiextensionsv1.CustomResourceDefinition) {
		GinkgoHelper()
		Expect(envtest.InstallCRDs(server.Config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}})).To(HaveLen(1))
		DeferCleanup(func() {
			Expect(admin.Delete(ctx, crd)).To(Succeed())
			Eventually(func() bool { return exists(crd) }).Should(BeFalse())
		})
	}

	It("makes each object once its CRD is there, then rests, and removes all in a teardown", func() {
		crds, token := testenv.MonitoringCRDs(), &corev1.Secret{ObjectMeta: named(home, names.MetricsReader)}
		o := newOperator()
		o.install(v1alpha1.MountpointClusterSpec{Monitoring: v1alpha1.MonitoringSpec{Labels: map[string]string{"release": "a", names.LabelName: "theirs"}}})
		expectCondition("MonitoringReady", metav1.ConditionTrue, "Ready", "CRDs are not installed")

		arrive(crds[1])
		o.reconcile()
		expectCondition("MonitoringReady", metav1.ConditionTrue, "Ready", "Applied: PrometheusRule.")
		Expect(exists(token)).To(BeFalse(), "there is no token without a PodMonitor to use it")

		arrive(crds[0])
		o.reconcile()
		expectCondition("MonitoringReady", metav1.ConditionTrue, "Ready", "Applied: PodMonitor, PrometheusRule.")
		Expect(get(token).Type).To(Equal(corev1.SecretTypeServiceAccountToken))
		Expect(get(object(prometheus.KindPodMonitor)).Labels).To(And(HaveKeyWithValue("release", "a"), HaveKeyWithValue(names.LabelName, names.Binary)))
		o.takeWrites()
		o.reconcile()
		Expect(o.takeWrites()).To(BeEmpty())

		editSpec(func(spec *v1alpha1.MountpointClusterSpec) { spec.Monitoring.Labels = nil })
		o.reconcile()
		Expect(get(object(prometheus.KindRule)).Labels).NotTo(HaveKey("release"))

		Expect(admin.Delete(ctx, theCluster())).To(Succeed())
		o.finishTeardown()
		Expect(exists(object(prometheus.KindPodMonitor))).To(BeFalse())
		Expect(exists(object(prometheus.KindRule))).To(BeFalse())
	})
})
