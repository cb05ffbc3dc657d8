package cluster

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// startManager runs a manager until the spec ends.
func startManager(restConfig *rest.Config, cacheOptions cache.Options, setUp func(manager.Manager) error) manager.Manager {
	GinkgoHelper()
	mgr, err := manager.New(restConfig, manager.Options{
		Scheme: server.Scheme, Cache: cacheOptions, Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	Expect(err).NotTo(HaveOccurred())
	Expect(setUp(mgr)).To(Succeed())
	running, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(running) }()
	DeferCleanup(func() {
		stop()
		Expect(<-ended).To(Succeed())
	})
	return mgr
}

// watch runs the operator as the role does: from a cache, and driven by its watches.
func (o *operator) watch() client.Reader {
	GinkgoHelper()
	options, err := CacheOptions(home)
	Expect(err).NotTo(HaveOccurred())
	return startManager(o.config, options, func(mgr manager.Manager) error {
		o.Client = mgr.GetClient()
		return o.SetupWithManager(mgr)
	}).GetCache()
}

var _ = Describe("Applying", func() {
	var o *operator
	BeforeEach(func() { o = newOperator() })

	DescribeTable("writes nothing in a pass that changes nothing, even after a restart",
		func(spec v1alpha1.MountpointClusterSpec, openShift bool) {
			o.Config.OpenShift = openShift
			o.install(spec)
			rollOut()
			o.reconcile()
			Expect(o.takeWrites()).NotTo(BeEmpty())

			restarted := newOperator()
			restarted.Config = o.Config
			restarted.reconcile()
			Expect(restarted.takeWrites()).To(BeEmpty())
			Expect(restarted.takeEvents()).To(BeEmpty())
		},
		Entry("an empty spec", v1alpha1.MountpointClusterSpec{}, false),
		Entry("a full spec on OpenShift", fullSpec(), true))

	It("takes a field off the object when it leaves the spec", func() {
		o.install(v1alpha1.MountpointClusterSpec{})
		plain := []corev1.PodTemplateSpec{get(theController()).Spec.Template, get(thePlugin()).Spec.Template, get(theSpares()).Spec.Template}
		editSpec(func(spec *v1alpha1.MountpointClusterSpec) {
			*spec = fullSpec()
			spec.Node.KubeletDir = ""
		})
		o.reconcile()
		account := &corev1.ServiceAccount{ObjectMeta: named(home, names.Node)}
		Expect(get(account).Annotations).To(HaveKey("eks.amazonaws.com/role-arn"))
		Expect(get(thePlugin()).Spec.Template).NotTo(Equal(plain[1]))

		editSpec(func(spec *v1alpha1.MountpointClusterSpec) { *spec = v1alpha1.MountpointClusterSpec{} })
		o.reconcile()
		Expect([]corev1.PodTemplateSpec{get(theController()).Spec.Template, get(thePlugin()).Spec.Template, get(theSpares()).Spec.Template}).To(BeComparableTo(plain))
		Expect(get(account).Annotations).NotTo(HaveKey("eks.amazonaws.com/role-arn"))
		Expect(exists(&storagev1.StorageClass{ObjectMeta: named("", "shared")})).To(BeFalse())
	})

	It("undoes a change to its own fields, and keeps other people's", func() {
		o.install(v1alpha1.MountpointClusterSpec{})
		edit(theController(), func(deployment *appsv1.Deployment) {
			deployment.Annotations["theirs"] = "stays"
			pod := &deployment.Spec.Template.Spec
			pod.Containers[0].Env = append(pod.Containers[0].Env, corev1.EnvVar{Name: "THEIRS", Value: "stays"})
			pod.Containers = append([]corev1.Container{{Name: "sidecar", Image: "sidecar"}}, pod.Containers...)
		})
		o.takeWrites()
		o.reconcile()
		Expect(matching(o.takeWrites(), "/deployments/")).To(BeEmpty())

		wanted := get(theController())
		for what, change := range map[string]func(*appsv1.Deployment, *corev1.Container){
			"a value":                  func(_ *appsv1.Deployment, c *corev1.Container) { c.Image = "other" },
			"a removed field":          func(_ *appsv1.Deployment, c *corev1.Container) { c.LivenessProbe = nil },
			"an item of a merged list": func(_ *appsv1.Deployment, c *corev1.Container) { c.Ports = c.Ports[:len(c.Ports)-1] },
			"an added argument":        func(_ *appsv1.Deployment, c *corev1.Container) { c.Args = append(c.Args, "--more") },
			"an added selector":        func(d *appsv1.Deployment, _ *corev1.Container) { d.Spec.Template.Spec.NodeSelector["more"] = "x" },
			"a narrowed toleration": func(d *appsv1.Deployment, _ *corev1.Container) {
				d.Spec.Template.Spec.Tolerations[0].Effect = "NoExecute"
			},
			"the replicas": func(d *appsv1.Deployment, _ *corev1.Container) { d.Spec.Replicas = new(int32(0)) },
			"the labels":   func(d *appsv1.Deployment, _ *corev1.Container) { d.Labels = nil },
		} {
			edit(theController(), func(d *appsv1.Deployment) { change(d, &d.Spec.Template.Spec.Containers[1]) })
			o.reconcile()
			repaired := get(theController())
			Expect(repaired.Spec).To(BeComparableTo(wanted.Spec), what)
			Expect(repaired.Labels).To(Equal(wanted.Labels), what)
			Expect(repaired.Annotations).To(HaveKeyWithValue("theirs", "stays"), what)
		}
	})

	It("brings back each object through its watches, then rests, and caches no one else's pods", func() {
		o.Config.OpenShift = true
		o.install(v1alpha1.MountpointClusterSpec{StorageClasses: []v1alpha1.StorageClassSpec{{Name: "s3"}}})
		rollOut()
		register("a")
		createPod(named(home, "neighbour"), "a", running())
		createPod(named("default", "stranger"), "a", running())
		o.reconcile()
		// Once it is ready the operator polls for nothing, so only a watch can bring an object back.
		expectCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, "Ready")
		cached := o.watch()

		var workloads []client.Object
		restored := func(object client.Object) {
			uid := object.GetUID()
			Expect(admin.Delete(ctx, object)).To(Succeed())
			Eventually(func() bool {
				finalizeNamespace()
				return exists(object) && object.GetUID() != uid
			}).Should(BeTrue(), "%T %s", object, object.GetName())
		}
		seen := map[string]bool{}
		for _, object := range madeObjects() {
			kind := fmt.Sprintf("%T", object)
			if kind == "*v1.Deployment" || kind == "*v1.DaemonSet" {
				workloads = append(workloads, object)
			} else if !seen[kind] {
				restored(object)
			}
			seen[kind] = true
		}
		Expect(seen).To(HaveLen(19))

		role := &rbacv1.ClusterRole{ObjectMeta: named("", names.Node)}
		rules := get(role).Rules
		edit(role, func(role *rbacv1.ClusterRole) { role.Rules[0].Verbs = append(role.Rules[0].Verbs, "delete") })
		Eventually(func() []rbacv1.PolicyRule { return get(role).Rules }).Should(Equal(rules))
		for _, object := range workloads {
			restored(object)
		}
		Eventually(func(g Gomega) {
			o.takeWrites()
			g.Consistently(o.takeWrites, "500ms").Should(BeEmpty())
		}).Should(Succeed())

		pods := &corev1.PodList{}
		Expect(cached.List(ctx, pods)).To(Succeed())
		Expect(pods.Items).To(ConsistOf(HaveField("Name", "controller-a"), HaveField("Name", "node-a")))
	})

	It("recreates an object whose immutable field must change, but never for one that is invalid", func() {
		o.install(v1alpha1.MountpointClusterSpec{StorageClasses: []v1alpha1.StorageClassSpec{{Name: "s3", Bucket: "first"}}})
		editSpec(func(spec *v1alpha1.MountpointClusterSpec) { spec.StorageClasses[0].Bucket = "second" })
		o.reconcile()
		Expect(get(&storagev1.StorageClass{ObjectMeta: named("", "s3")}).Parameters).To(HaveKeyWithValue("bucket", "second"))

		before := get(thePlugin())
		editSpec(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.Node.Labels = map[string]string{"team": "not a label"}
		})
		o.reconcile()
		Expect(get(thePlugin()).ResourceVersion).To(Equal(before.ResourceVersion))
		expectCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, "InvalidSpec", "not a label")
	})

	It("recreates a binding and a priority class that an earlier release made differently", func() {
		made := metav1.ObjectMeta{Name: names.Node, Labels: map[string]string{names.LabelUnit: "any"}}
		binding := &rbacv1.ClusterRoleBinding{ObjectMeta: *made.DeepCopy(), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "old"}}
		made.Name = names.PriorityClassMount
		priority := &schedulingv1.PriorityClass{ObjectMeta: made, Value: 1}
		Expect(admin.Create(ctx, binding)).To(Succeed())
		Expect(admin.Create(ctx, priority)).To(Succeed())
		o.install(v1alpha1.MountpointClusterSpec{})
		Expect(get(binding).RoleRef.Name).To(Equal(names.Node))
		Expect(get(priority).Value).To(BeNumerically(">", 1))
	})

	It("keeps a workload whose update clashes with somebody else's field", func() {
		o.install(v1alpha1.MountpointClusterSpec{})
		memory := func(amount string) corev1.ResourceList {
			return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(amount)}
		}
		edit(thePlugin(), func(plugin *appsv1.DaemonSet) {
			plugin.Spec.Template.Spec.Containers[0].Resources.Limits = memory("1Gi")
		})
		before := get(thePlugin())
		editSpec(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.Node.Resources = &corev1.ResourceRequirements{Requests: memory("2Gi")}
		})
		o.reconcile()
		Expect(get(thePlugin()).UID).To(Equal(before.UID))
		expectCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, "InvalidSpec", "memory limit")
	})

	It("does not take a policy's denial for an immutable field", func() {
		denial := apierrors.NewInvalid(schema.GroupKind{Kind: "StorageClass"}, "s3", nil)
		denial.ErrStatus.Details.Causes = []metav1.StatusCause{{Message: "ValidatingAdmissionPolicy 'freeze' denied request: you cannot change this"}}
		Expect(blamesImmutableField(denial, "StorageClass")).To(BeFalse())
	})

	It("replaces a workload whose selector an earlier release chose differently", func() {
		old := nodeObject(o.Config, &v1alpha1.MountpointClusterSpec{DriverName: driverName, Node: v1alpha1.NodeSpec{KubeletDir: "/k"}})
		old.Labels[names.LabelUnit] = "nodeDaemonSet"
		delete(old.Spec.Selector.MatchLabels, names.LabelName)
		Expect(admin.Create(ctx, old)).To(Succeed())
		o.install(v1alpha1.MountpointClusterSpec{})
		Expect(get(thePlugin()).Spec.Selector.MatchLabels).To(Equal(names.ComponentNode.Labels()))
	})

	It("shows in the status that a class drops the default mount options", func() {
		o.install(v1alpha1.MountpointClusterSpec{StorageClasses: []v1alpha1.StorageClassSpec{{Name: "regional", MountOptions: []string{"region=eu-west-1"}}}})
		expectCondition("StorageClassesReady", metav1.ConditionTrue, "Ready", "Class regional", "allow-other", "defaultMountOptions")
	})

	It("never changes or deletes an object of the same name that it did not make", func() {
		class := create(&storagev1.StorageClass{ObjectMeta: named("", "theirs"), Provisioner: "other.test"})
		copied := create(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "copied", Labels: map[string]string{names.LabelUnit: "storageClasses"}}, Provisioner: driverName})
		account := create(&corev1.ServiceAccount{ObjectMeta: named(home, names.Node)})
		namespace := &corev1.Namespace{ObjectMeta: named("", mountsHome)}
		DeferCleanup(finalizeNamespace)
		create(namespace)
		o.install(v1alpha1.MountpointClusterSpec{StorageClasses: []v1alpha1.StorageClassSpec{
			{Name: "theirs"}, {Name: "bad", MountOptions: []string{"uid=nobody"}}, {Name: "good"},
		}})
		expectCondition("StorageClassesReady", metav1.ConditionFalse, "InvalidClass", "StorageClass theirs exists", "class bad", "nobody")
		Expect(exists(&storagev1.StorageClass{ObjectMeta: named("", "good")})).To(BeTrue())
		Expect(exists(thePlugin())).To(BeTrue(), "an account that was made beforehand is used as it is")
		expectCondition("MountPodReconcilerReady", metav1.ConditionFalse, "NameTaken", "kubectl label namespace "+mountsHome+" "+names.LabelShared+"=true")
		Expect(exists(theSpares())).To(BeFalse())

		edit(namespace, func(namespace *corev1.Namespace) { namespace.Labels[names.LabelShared] = "true" })
		o.reconcile()
		Expect(exists(theSpares())).To(BeTrue())

		Expect(admin.Delete(ctx, theCluster())).To(Succeed())
		o.finishTeardown()
		for _, object := range []client.Object{class, copied, account, namespace} {
			version := object.GetResourceVersion()
			Expect(get(object).GetResourceVersion()).To(Equal(version))
		}
		discard(copied)
	})

	It("starts nothing beside a foreign driver of the same name, and waits for nothing on deletion", func() {
		foreign := create(&storagev1.CSIDriver{ObjectMeta: named("", driverName)})
		createNode("a", corev1.ConditionTrue)
		register("a")
		create(buildVolume("theirs", driverName))
		createPod(named("default", "their-user"), "a", running(), claimVolume("theirs"))
		o.install(v1alpha1.MountpointClusterSpec{})
		expectCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, "ForeignDriver", "spec.driverName")
		Expect(madeObjects()).To(BeEmpty())

		Expect(admin.Delete(ctx, theCluster())).To(Succeed())
		o.reconcile()
		Expect(exists(theCluster())).To(BeFalse())
		version := foreign.ResourceVersion
		Expect(get(foreign).ResourceVersion).To(Equal(version))
	})

	It("leaves alone a driver that an operator in another namespace runs", func() {
		o.install(v1alpha1.MountpointClusterSpec{})
		second := newOperator()
		second.Config.Namespace = "elsewhere"
		second.reconcile()
		Expect(second.takeWrites()).To(BeEmpty())
		Expect(second.takeEvents()).To(ConsistOf(ContainSubstring("the driver runs in namespace " + home)))
	})
})
