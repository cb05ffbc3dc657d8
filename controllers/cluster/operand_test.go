package cluster

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

func allowed(namespace, account string, request authorizationv1.ResourceAttributes) func() bool {
	return func() bool {
		GinkgoHelper()
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: userName(namespace, account), ResourceAttributes: &request}}
		Expect(admin.Create(ctx, review)).To(Succeed())
		return review.Status.Allowed
	}
}

var _ = Describe("The operands", func() {
	var o *operator
	BeforeEach(func() { o = newOperator() })

	It("are right for AWS with an empty spec", func() {
		o.install(v1alpha1.MountpointClusterSpec{})
		for _, object := range madeObjects() {
			Expect(object.GetLabels()).To(And(HaveKeyWithValue(names.LabelName, names.Binary), HaveKey(names.LabelComponent)))
			Expect(object.GetOwnerReferences()).To(BeEmpty(), "the garbage collector must not choose the order")
		}
		driver := get(&storagev1.CSIDriver{ObjectMeta: named("", driverName)})
		Expect(driver.Spec.VolumeLifecycleModes).To(ContainElement(storagev1.VolumeLifecycleEphemeral))
		Expect(driver.Spec.TokenRequests).To(HaveLen(2))

		plugin := get(thePlugin())
		pod := plugin.Spec.Template.Spec
		Expect(pod.HostPID).To(BeTrue())
		Expect(pod.HostNetwork).To(BeFalse())
		Expect(pod.Containers[0].Image).To(Equal(ownImage))
		Expect(pod.Containers[0].SecurityContext.SELinuxOptions).To(BeNil(), "no type exists on every OS")
		Expect(pod.Containers[0].Resources.Limits).To(BeEmpty())
		Expect(plugin.Spec.UpdateStrategy.RollingUpdate.MaxSurge.IntValue()).To(BeZero())
		// An upgrade fails for ever under OLM if a selector changes.
		Expect(plugin.Spec.Selector.MatchLabels).To(Equal(map[string]string{"app.kubernetes.io/name": "mountpoint-operator", "app.kubernetes.io/component": "node"}))
		Expect(get(theController()).Spec.Selector.MatchLabels).To(Equal(map[string]string{"app.kubernetes.io/name": "mountpoint-operator", "app.kubernetes.io/component": "controller"}))
		Expect(get(theController()).Spec.Replicas).To(HaveValue(BeEquivalentTo(2)))

		mount := get(&schedulingv1.PriorityClass{ObjectMeta: named("", names.PriorityClassMount)})
		spare := get(&schedulingv1.PriorityClass{ObjectMeta: named("", names.PriorityClassSpare)})
		Expect(spare.Value).To(BeNumerically("<", mount.Value))
		Expect([]corev1.PreemptionPolicy{*mount.PreemptionPolicy, *spare.PreemptionPolicy}).To(HaveEach(corev1.PreemptNever))
		policy := get(&networkingv1.NetworkPolicy{ObjectMeta: named(mountsHome, names.Mounter)})
		Expect(policy.Spec.PolicyTypes).To(ConsistOf(networkingv1.PolicyTypeIngress))
		Expect(policy.Spec.Ingress).To(BeEmpty())

		By("passing the restricted level with no uid of their own, all but the node plugin")
		admit := func(template corev1.PodTemplateSpec) error {
			template.Spec.PriorityClassName = ""
			return admin.Create(ctx, &corev1.Pod{ObjectMeta: named(mountsHome, "trial"), Spec: template.Spec}, client.DryRunAll)
		}
		Eventually(func() error { return admit(plugin.Spec.Template) }).Should(MatchError(ContainSubstring(`violates PodSecurity "restricted`)))
		Expect(admit(get(theSpares()).Spec.Template)).To(Succeed())
		for _, name := range []string{names.Operator, names.Controller} {
			template := get(&appsv1.Deployment{ObjectMeta: named(home, name)}).Spec.Template
			Expect(admit(template)).To(Succeed())
			Expect(template.Spec.SecurityContext.RunAsUser).To(BeNil())
			Expect(template.Spec.Tolerations).To(ContainElements(
				corev1.Toleration{Key: names.TaintNotReady, Operator: corev1.TolerationOpExists},
				corev1.Toleration{Key: names.StartupTaint(driverName), Operator: corev1.TolerationOpExists}))
		}

		By("rolling the pods when their account is made anew, or gets an IAM role")
		discard(&corev1.ServiceAccount{ObjectMeta: named(home, names.Node)})
		editSpec(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.Controller.ServiceAccountAnnotations = map[string]string{names.AnnotationRoleARN: "arn:aws:iam::1:role/r"}
		})
		o.reconcile()
		Expect([]int64{get(thePlugin()).Generation, get(theController()).Generation}).To(HaveEach(int64(2)))

		By("turning spares and hostPID off")
		editSpec(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.MountPods.Spare, spec.Node.HostPID = new(false), new(false)
		})
		o.reconcile()
		Expect(exists(theSpares())).To(BeFalse())
		Expect(get(thePlugin()).Spec.Template.Spec.HostPID).To(BeFalse())
		expectCondition(v1alpha1.ConditionHostPIDDisabled, metav1.ConditionTrue, "HostPIDDisabled", "ends its upload early")
	})

	It("follow the spec's settings and the operator's proxy", func() {
		proxy := corev1.EnvVar{Name: "HTTPS_PROXY", Value: "http://proxy.test:3128"}
		o.Config.Proxy = []corev1.EnvVar{proxy}
		o.install(fullSpec())
		controller, plugin := get(theController()).Spec.Template, get(thePlugin()).Spec.Template
		for component, template := range map[string]corev1.PodTemplateSpec{"controller": controller, "node": plugin} {
			main := template.Spec.Containers[0]
			Expect(template.Labels).To(And(HaveKeyWithValue("team", "storage"), HaveKeyWithValue(names.LabelComponent, component)))
			Expect(template.Annotations).To(HaveKeyWithValue("note", "hello"))
			Expect(template.Spec.NodeSelector).To(HaveKey("pool"))
			Expect(template.Spec.PriorityClassName).To(Equal("important"))
			Expect(template.Spec.ImagePullSecrets).To(ConsistOf(HaveField("Name", "pull")))
			Expect(template.Spec.Tolerations).To(HaveExactElements(HaveField("Key", "dedicated"), HaveField("Key", names.TaintNotReady), HaveField("Key", names.StartupTaint(driverName))))
			Expect(main.Image).To(Equal("registry.test/other:2"))
			Expect(main.Resources.Limits.Memory().String()).To(Equal("1Gi"))
			Expect(main.Args).To(ContainElement("--log-level=debug"))
			Expect(main.Env).To(ContainElements(proxy, corev1.EnvVar{Name: "TEXT", Value: "$$(HOME)"}))
			Expect(main.SecurityContext.SELinuxOptions.Level).To(Equal("s0:c1,c2"))
			Expect(main.VolumeMounts).To(ContainElement(HaveField("MountPath", names.SecretsDir+"/keys")))
			Expect(template.Spec.Volumes[0].Secret.Optional).To(HaveValue(BeTrue()))
			Expect(template.Spec.Volumes[1].ConfigMap.Items).To(ConsistOf(corev1.KeyToPath{Key: "roots.pem", Path: "ca.crt"}))
		}
		Expect(controller.Spec.InitContainers[0].Image).To(Equal("registry.test/init:3"))
		const dir = "/var/snap/k8s/common/kubelet"
		Expect(plugin.Spec.Containers[0].Args).To(ContainElement("--kubelet-dir=" + dir))
		Expect(plugin.Spec.Containers[0].VolumeMounts).To(ContainElement(corev1.VolumeMount{Name: "kubelet", MountPath: dir, MountPropagation: new(corev1.MountPropagationBidirectional)}))
		Expect(plugin.Spec.Volumes[2].HostPath.Path).To(Equal(dir))
		Expect(plugin.Spec.Volumes).To(ContainElement(HaveField("HostPath", Equal(&corev1.HostPathVolumeSource{Path: "/dev/fuse", Type: new(corev1.HostPathCharDev)}))))
		Expect(plugin.Spec.Containers[0].VolumeMounts).To(ContainElement(corev1.VolumeMount{Name: "fuse", MountPath: "/dev/fuse"}))
		Expect(get(theSpares()).Spec.Template.Spec.NodeSelector).To(HaveKeyWithValue("pool", "s3"))
		Expect(get(&corev1.Namespace{ObjectMeta: named("", mountsHome)}).Labels).To(HaveKeyWithValue("pod-security.kubernetes.io/enforce", "privileged"))

		By("letting the controller read other namespaces' Secrets only while the spec says so")
		readsSecrets := allowed(home, names.Controller, authorizationv1.ResourceAttributes{Namespace: "default", Resource: "secrets", Verb: "get"})
		Eventually(readsSecrets).Should(BeTrue())
		editSpec(func(spec *v1alpha1.MountpointClusterSpec) { spec.Controller.SecretsInAnyNamespace = false })
		o.reconcile()
		Eventually(readsSecrets).Should(BeFalse())
	})

	It("fit OpenShift", func() {
		o.Config.OpenShift, o.Config.RoleARN = true, "arn:aws:iam::1:role/driver"
		o.install(v1alpha1.MountpointClusterSpec{InlineVolumes: true})
		use := func(namespace, scc string) authorizationv1.ResourceAttributes {
			return authorizationv1.ResourceAttributes{Namespace: namespace, Group: "security.openshift.io", Resource: "securitycontextconstraints", Name: scc, Verb: "use"}
		}
		Eventually(allowed(home, names.Node, use(home, "privileged"))).Should(BeTrue())
		Expect(allowed(home, names.Controller, use(home, "privileged"))()).To(BeFalse())
		Expect(allowed(mountsHome, names.Mounter, use(mountsHome, "hostnetwork-v2"))()).To(BeFalse())
		Expect(get(theController()).Spec.Template.Annotations).To(HaveKeyWithValue(annotationRequiredSCC, "restricted-v2"))
		Expect(get(theController()).Spec.Template.Spec.Containers[0].Args).To(ContainElement("--openshift"))
		Expect(get(theSpares()).Spec.Template.Spec.SecurityContext.RunAsUser).To(BeNil())
		Expect(get(&storagev1.CSIDriver{ObjectMeta: named("", driverName)}).Labels).To(HaveKeyWithValue(labelInlineVolumeProfile, "restricted"))
		for _, pod := range []corev1.PodSpec{get(theController()).Spec.Template.Spec, get(thePlugin()).Spec.Template.Spec} {
			Expect(pod.Containers[0].Env).To(ContainElement(corev1.EnvVar{Name: "AWS_ROLE_ARN", Value: o.Config.RoleARN}))
			Expect(pod.Volumes[0].ConfigMap.Name).To(Equal(trustedCAConfigMap))
			Expect(pod.Volumes[1].Projected.Sources[0].ServiceAccountToken.Audience).To(Equal("openshift"))
		}

		trusted := &corev1.ConfigMap{ObjectMeta: named(home, trustedCAConfigMap)}
		edit(trusted, func(trusted *corev1.ConfigMap) { trusted.Data = map[string]string{"ca-bundle.crt": "injected"} })
		editSpec(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.HostNetwork = true })
		o.reconcile()
		Expect(get(trusted).Data).To(HaveKeyWithValue("ca-bundle.crt", "injected"))
		Eventually(allowed(mountsHome, names.Mounter, use(mountsHome, "hostnetwork-v2"))).Should(BeTrue())
	})

	It("hold each plugin to its own node's S3Mounts", func() {
		o.install(v1alpha1.MountpointClusterSpec{})
		config := as(names.Node)
		config.Impersonate.Extra = map[string][]string{"authentication.kubernetes.io/node-name": {"a"}}
		plugin := clientFor(config)
		own, other := createMount("own", "a", v1alpha1.S3MountStatus{}), createMount("other", "b", v1alpha1.S3MountStatus{})
		Eventually(func() error { return plugin.Status().Update(ctx, get(other)) }).Should(MatchError(ContainSubstring("its own node")))
		Expect(plugin.Status().Update(ctx, own)).To(Succeed())
		Expect(plugin.Update(ctx, own)).To(MatchError(ContainSubstring("forbidden")))
		Expect(plugin.Get(ctx, client.ObjectKey{Namespace: home, Name: names.WebhookSecret}, &corev1.Secret{})).To(MatchError(ContainSubstring("forbidden")))
		Expect(allowed(home, names.Node, authorizationv1.ResourceAttributes{Namespace: mountsHome, Resource: "pods", Verb: "create"})()).To(BeFalse())
	})

	DescribeTable("have a disruption budget that blocks no drain for ever",
		func(wanted string, specs ...corev1.NodeSpec) {
			var nodes []corev1.Node
			for i, spec := range specs {
				node := corev1.Node{ObjectMeta: named("", fmt.Sprint(i)), Spec: spec}
				node.Labels = map[string]string{corev1.LabelOSStable: "linux"}
				node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
				nodes = append(nodes, node)
			}
			budget := disruptionBudget(ctx, controllerObject(o.Config, &v1alpha1.MountpointClusterSpec{}), nodes)
			Expect(budget.Spec.MaxUnavailable.String()).To(Equal(wanted))
			Expect(budget.Spec.UnhealthyPodEvictionPolicy).To(HaveValue(Equal(policyv1.AlwaysAllow)))
		},
		Entry("one node", "100%", corev1.NodeSpec{}),
		Entry("two nodes", "1", corev1.NodeSpec{}, corev1.NodeSpec{}),
		Entry("one of three cordoned", "1", corev1.NodeSpec{}, corev1.NodeSpec{}, corev1.NodeSpec{Unschedulable: true}),
		Entry("one of two cordoned", "100%", corev1.NodeSpec{}, corev1.NodeSpec{Unschedulable: true}),
		Entry("one worker and a control plane", "100%", corev1.NodeSpec{}, corev1.NodeSpec{Taints: []corev1.Taint{{Key: "control-plane", Effect: "NoSchedule"}}}))
})
