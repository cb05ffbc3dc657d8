package cluster

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

var _ = Describe("On OpenShift", func() {
	var o *operator
	BeforeEach(func() {
		o = newOperator()
		o.Config.OpenShift = true
	})
	annotateHome := func(annotations map[string]string) {
		GinkgoHelper()
		edit(&corev1.Namespace{ObjectMeta: named("", home)}, func(namespace *corev1.Namespace) { namespace.Annotations = annotations })
	}
	everyNode := map[string]string{names.AnnotationNodeSelector: ""}

	DescribeTable("a namespace that may keep the plugin off a node is reported, and no node is tainted for it", func(annotations map[string]string, reason string) {
		DeferCleanup(annotateHome, everyNode)
		annotateHome(annotations)
		o.install(v1alpha1.MountpointClusterSpec{NodeProtection: v1alpha1.NodeProtectionSpec{GracePeriod: &metav1.Duration{}}})
		rollOut()
		register("a")
		createNode("control-plane", corev1.ConditionTrue)
		Expect(o.reconcile().RequeueAfter).To(BeNumerically(">", 0), "nothing watches the namespace")
		expectCondition(v1alpha1.ConditionNamespaceLimitsNodes, metav1.ConditionTrue, reason, "kubectl annotate --overwrite namespace "+home+" openshift.io/node-selector=")
		expectCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, "Ready")
		Expect(condition("NodeProtectionReady").Message).To(Equal("No node is tainted."))

		By("waking the DaemonSet's controller, without a rollout, once the namespace is open")
		before := get(thePlugin())
		annotateHome(everyNode)
		o.reconcile()
		o.reconcile()
		expectNoCondition(v1alpha1.ConditionNamespaceLimitsNodes)
		Expect(get(thePlugin())).To(And(HaveField("ResourceVersion", Not(Equal(before.ResourceVersion))), HaveField("Spec", before.Spec)))
		Expect(condition("NodeProtectionReady").Message).To(ContainSubstring("yet to taint control-plane"))
	},
		Entry("without the annotation", nil, "DefaultNodeSelector"),
		Entry("with a selector of its own", map[string]string{names.AnnotationNodeSelector: "pool=s3"}, "NamespaceNodeSelector"))

	It("a missing identity is named with its fix, until there is one", func() {
		o.install(v1alpha1.MountpointClusterSpec{})
		expectNoCondition(v1alpha1.ConditionNamespaceLimitsNodes)
		expectCondition(v1alpha1.ConditionDriverIdentityMissing, metav1.ConditionTrue, "NoIdentity", "spec.s3.credentialsSecret", "ROLEARN")
		Expect(o.takeEvents()).To(ContainElement(HavePrefix("Warning NoIdentity")))

		for what, spec := range map[string]v1alpha1.MountpointClusterSpec{
			"keys":                {S3: v1alpha1.S3Spec{CredentialsSecret: "keys"}},
			"another store":       {S3: v1alpha1.S3Spec{Endpoint: "https://s3.test"}},
			"the node's network":  {MountPods: v1alpha1.MountPodsSpec{HostNetwork: true}},
			"a role's annotation": {Node: v1alpha1.NodeSpec{PodSettings: v1alpha1.PodSettings{ServiceAccountAnnotations: map[string]string{names.AnnotationRoleARN: "arn"}}}},
		} {
			By(what)
			editSpec(func(current *v1alpha1.MountpointClusterSpec) { *current = spec })
			o.reconcile()
			expectNoCondition(v1alpha1.ConditionDriverIdentityMissing)
		}

		By("the Subscription's role")
		editSpec(func(spec *v1alpha1.MountpointClusterSpec) { *spec = v1alpha1.MountpointClusterSpec{} })
		o.Config.RoleARN = "arn:aws:iam::1:role/driver"
		o.reconcile()
		expectNoCondition(v1alpha1.ConditionDriverIdentityMissing)
	})

	It("mount pods get a constraint that takes their SELinux options, only while they have some, and stay restricted", func() {
		mayUsePrivileged := allowed(mountsHome, names.Mounter, authorizationv1.ResourceAttributes{
			Namespace: mountsHome, Group: "security.openshift.io", Resource: "securitycontextconstraints", Name: "privileged", Verb: "use",
		})
		o.install(v1alpha1.MountpointClusterSpec{MountPods: v1alpha1.MountPodsSpec{PodSettings: v1alpha1.PodSettings{SELinuxOptions: &corev1.SELinuxOptions{Level: "s0:c1,c2"}}}})
		Eventually(mayUsePrivileged).Should(BeTrue())
		spare := get(theSpares()).Spec.Template
		Expect(spare.Annotations).To(HaveKeyWithValue(annotationRequiredSCC, "privileged"))
		Expect(spare.Spec.SecurityContext.RunAsUser).To(HaveValue(BeNumerically(">", 0)), "that constraint assigns no uid")
		Expect(get(&corev1.Namespace{ObjectMeta: named("", mountsHome)}).Labels).To(HaveKeyWithValue("pod-security.kubernetes.io/enforce", "restricted"))

		editSpec(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.SELinuxOptions = nil })
		o.reconcile()
		Eventually(mayUsePrivileged).Should(BeFalse())
		Expect(get(theSpares()).Spec.Template.Annotations).To(HaveKeyWithValue(annotationRequiredSCC, "restricted-v2"))
	})
})

var _ = Describe("On any cluster", func() {
	var o *operator
	BeforeEach(func() { o = newOperator() })

	It("both namespaces allow every node, and Cluster Autoscaler leaves the plugin until last", func() {
		o.install(v1alpha1.MountpointClusterSpec{})
		for _, name := range []string{home, mountsHome} {
			Expect(get(&corev1.Namespace{ObjectMeta: named("", name)}).Annotations).To(HaveKeyWithValue("openshift.io/node-selector", ""), name)
		}
		Expect(get(thePlugin()).Spec.Template.Annotations).To(HaveKeyWithValue("cluster-autoscaler.kubernetes.io/enable-ds-eviction", "false"))
		expectNoCondition(v1alpha1.ConditionDriverIdentityMissing)
	})

	It("the mount pods' namespace has the Pod Security level of the spec, unless they need more", func() {
		level := func() string {
			return get(&corev1.Namespace{ObjectMeta: named("", mountsHome)}).Labels["pod-security.kubernetes.io/enforce"]
		}
		o.install(v1alpha1.MountpointClusterSpec{MountPods: v1alpha1.MountPodsSpec{PodSecurityLevel: "baseline"}})
		Expect(level()).To(Equal("baseline"))
		editSpec(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.HostNetwork = true })
		o.reconcile()
		Expect(level()).To(Equal("privileged"))
	})

	It("the plugin learns the region of the AWS nodes, from a cache too", func() {
		addNode := func(name, providerID, region string) {
			node := &corev1.Node{ObjectMeta: named("", name), Spec: corev1.NodeSpec{ProviderID: providerID}}
			node.Labels = map[string]string{corev1.LabelTopologyRegion: region}
			create(node)
		}
		env := func() []corev1.EnvVar { return get(thePlugin()).Spec.Template.Spec.Containers[0].Env }
		addNode("a", "gce://project/zone/a", "us-central1")
		o.install(v1alpha1.MountpointClusterSpec{})
		Expect(env()).NotTo(ContainElement(HaveField("Name", names.EnvHomeRegion)))

		o.watch()
		addNode("b", "aws:///us-gov-west-1a/i-1", "us-gov-west-1")
		Eventually(env).Should(ContainElement(corev1.EnvVar{Name: names.EnvHomeRegion, Value: "us-gov-west-1"}))
	})

	It("the CSIDriver asks for tokens among the secrets only where the API has that field", func() {
		Expect(OffersTokensInSecrets(ctx, keepingEveryField{})).To(BeTrue())
		newer := &pass{Config: Config{TokensInSecrets: true}, cluster: theCluster()}
		Expect(newer.csiDriverObject().Spec.ServiceAccountTokenInSecrets).To(HaveValue(BeTrue()))

		By("applying what this API server has, whichever its version")
		o.Config.TokensInSecrets = OffersTokensInSecrets(ctx, o.Client)
		o.install(v1alpha1.MountpointClusterSpec{})
		drivers := &storagev1.CSIDriverList{}
		Expect(admin.List(ctx, drivers)).To(Succeed())
		Expect(drivers.Items).To(ConsistOf(HaveField("Name", driverName)))
		Expect(drivers.Items[0].Spec.ServiceAccountTokenInSecrets != nil).To(Equal(o.Config.TokensInSecrets))
	})
})

// keepingEveryField stands for an API server of Kubernetes 1.35 or later, which echoes the whole object.
type keepingEveryField struct{ client.Writer }

func (keepingEveryField) Create(context.Context, client.Object, ...client.CreateOption) error {
	return nil
}
