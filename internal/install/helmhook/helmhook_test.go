package helmhook

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

func TestHelmHook(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Helm hook")
}

var admin client.Client

var _ = BeforeSuite(func() { admin = testenv.StartAPIServer().Client })

var _ = Describe("Applying CRDs", func() {
	It("updates one that another client made", func(ctx context.Context) {
		const file = "mountpoint-operator.io_mountpointclusters.yaml"
		content, err := os.ReadFile(testenv.RepoPath("config", "crd", "bases", file))
		Expect(err).NotTo(HaveOccurred())
		dir := GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(dir, file), []byte(strings.Replace(string(content), "inlineVolumes:", "newField:", 1)), 0o600)).To(Succeed())

		Expect(ApplyCRDs(ctx, admin, dir, io.Discard)).To(Succeed())

		var crd apiextensionsv1.CustomResourceDefinition
		Expect(admin.Get(ctx, client.ObjectKey{Name: "mountpointclusters.mountpoint-operator.io"}, &crd)).To(Succeed())
		Expect(crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties).To(And(HaveKey("newField"), Not(HaveKey("inlineVolumes"))))
	})

	It("fails when there is none", func(ctx context.Context) {
		Expect(ApplyCRDs(ctx, admin, GinkgoT().TempDir(), io.Discard)).To(MatchError(ContainSubstring("holds no .yaml file")))
	})
})

var _ = DescribeTable("Labelling a namespace", func(ctx context.Context, before, after map[string]string) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "release-", Labels: before}}
	Expect(admin.Create(ctx, namespace)).To(Succeed())

	Expect(LabelNamespace(ctx, admin, namespace.Name, io.Discard)).To(Succeed())

	Expect(admin.Get(ctx, client.ObjectKeyFromObject(namespace), namespace)).To(Succeed())
	delete(namespace.Labels, corev1.LabelMetadataName)
	Expect(namespace.Labels).To(Equal(after))
},
	Entry("makes one without a level privileged, and keeps its other labels",
		map[string]string{"pod-security.kubernetes.io/audit": "baseline"},
		map[string]string{
			enforceLabel: "privileged", "pod-security.kubernetes.io/warn": "privileged", "pod-security.kubernetes.io/audit": "baseline",
			"security.openshift.io/scc.podSecurityLabelSync": "false",
		}),
	Entry("leaves a level that someone chose", map[string]string{enforceLabel: "restricted"}, map[string]string{enforceLabel: "restricted"}),
)

var _ = DescribeTable("Opening a namespace to all of OpenShift's nodes", func(ctx context.Context, before map[string]string, selector string) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "release-", Annotations: before}}
	Expect(admin.Create(ctx, namespace)).To(Succeed())

	Expect(LabelNamespace(ctx, admin, namespace.Name, io.Discard)).To(Succeed())

	Expect(admin.Get(ctx, client.ObjectKeyFromObject(namespace), namespace)).To(Succeed())
	Expect(namespace.Annotations).To(HaveKeyWithValue("openshift.io/node-selector", selector))
},
	Entry("gives it an empty selector", nil, ""),
	Entry("leaves a selector that someone chose", map[string]string{"openshift.io/node-selector": "pool=s3"}, "pool=s3"),
)
