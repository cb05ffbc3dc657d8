package operator

import (
	"errors"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestOperator(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Operator role")
}

type unreachableMapper struct{ meta.RESTMapper }

func (unreachableMapper) RESTMapping(schema.GroupKind, ...string) (*meta.RESTMapping, error) {
	return nil, errors.New("connection refused")
}

var _ = Describe("Discovering the installation", func() {
	var reader client.Reader
	var mapper *meta.DefaultRESTMapper
	BeforeEach(func() {
		mapper = meta.NewDefaultRESTMapper(nil)
		reader = fake.NewClientBuilder().WithObjects(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "self"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "sidecar", Image: "mesh"}, {Name: "operator", Image: "own"}}},
		}).Build()
		GinkgoT().Setenv(envPodName, "self")
	})

	It("takes the image that it is given, or else that of its own container", func(ctx SpecContext) {
		Expect(options{namespace: "ns", image: "given"}.discover(ctx, reader, mapper)).To(HaveField("Image", "given"))
		Expect(options{namespace: "ns"}.discover(ctx, reader, mapper)).To(HaveField("Image", "own"))
		GinkgoT().Setenv(envPodName, "")
		Expect(options{namespace: "ns"}.discover(ctx, reader, mapper)).Error().To(MatchError(ContainSubstring(envImage)))
	})

	It("knows OpenShift by its API, with the proxy and role that OLM sets, and does not guess", func(ctx SpecContext) {
		o := options{namespace: "ns"}
		Expect(o.discover(ctx, reader, mapper)).To(HaveField("OpenShift", false))
		mapper.Add(schema.GroupVersionKind{Group: "security.openshift.io", Version: "v1", Kind: "SecurityContextConstraints"}, meta.RESTScopeRoot)
		GinkgoT().Setenv("HTTPS_PROXY", "http://proxy.test")
		GinkgoT().Setenv(envRoleARN, "arn:aws:iam::1:role/r")
		Expect(o.discover(ctx, reader, mapper)).To(And(HaveField("OpenShift", true), HaveField("RoleARN", "arn:aws:iam::1:role/r"),
			HaveField("Proxy", ContainElement(corev1.EnvVar{Name: "HTTPS_PROXY", Value: "http://proxy.test"}))))
		Expect(o.discover(ctx, reader, unreachableMapper{})).Error().To(MatchError(ContainSubstring("connection refused")))
	})
})
