package mountpod_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

var _ = Describe("Builder", func() {
	var builder mountpod.Builder
	var settings *v1alpha1.MountPodsSpec
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", UID: "node-uid"}}
	mount := &v1alpha1.S3Mount{ObjectMeta: metav1.ObjectMeta{Name: "mount"}}
	plain := func() *corev1.Pod { return builder.Pod(mount, node, mountpod.Needs{}) }
	spare := func(plugin corev1.PodSpec) *corev1.Pod {
		template := builder.SpareTemplate(&plugin)
		return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	}
	memory := func(quantity string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(quantity)}
	}
	tolerating := func(key string) corev1.Toleration {
		return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists}
	}

	BeforeEach(func() {
		builder = mountpod.Builder{Cluster: &v1alpha1.MountpointClusterSpec{DriverName: "driver"}, DefaultImage: "operator"}
		settings = &builder.Cluster.MountPods
	})

	DescribeTable("meets the restricted level, without an API token", func(openShift bool) {
		builder.OpenShift = openShift
		evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
		Expect(err).NotTo(HaveOccurred())
		cached := builder.Pod(mount, node, mountpod.Needs{Cache: mountpod.EphemeralCache("fast", resource.MustParse("1Gi"))})
		for _, pod := range []*corev1.Pod{plain(), cached, spare(corev1.PodSpec{})} {
			results := evaluator.EvaluatePod(psa.LevelVersion{Level: psa.LevelRestricted, Version: psa.LatestVersion()}, &pod.ObjectMeta, &pod.Spec)
			Expect(results).To(HaveEach(HaveField("Allowed", true)))
			Expect(pod.Spec.AutomountServiceAccountToken).To(HaveValue(BeFalse()))
			Expect(pod.Spec.ShareProcessNamespace).To(BeNil())
			Expect(pod.Spec.Containers[0].Lifecycle.PreStop.Sleep.Seconds).To(BeNumerically(">", 0))
			security := pod.Spec.SecurityContext
			Expect([]bool{security.RunAsUser == nil, security.RunAsGroup == nil, security.FSGroup == nil}).To(HaveEach(openShift))
			Expect(pod.Spec.Containers[0].SecurityContext.SELinuxOptions).To(BeNil())
		}
	}, Entry("on Kubernetes", false), Entry("on OpenShift, which picks the ids", true))

	It("leaves placement to the scheduler, priority to the class, and the way clear for drains and autoscalers", func() {
		pod := plain()
		Expect(pod.Spec).To(And(
			HaveField("NodeName", ""), HaveField("NodeSelector", HaveKeyWithValue(corev1.LabelOSStable, "linux")),
			HaveField("PriorityClassName", names.PriorityClassMount), HaveField("Priority", BeNil()), HaveField("PreemptionPolicy", BeNil()),
			HaveField("RestartPolicy", corev1.RestartPolicyOnFailure), HaveField("TerminationGracePeriodSeconds", HaveValue(BeEquivalentTo(86400)))))
		Expect(pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values).To(ConsistOf("node"))
		Expect(pod.Spec.Containers[0].Resources.Limits).To(BeEmpty())
		Expect(pod.OwnerReferences).To(ConsistOf(metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: "node", UID: "node-uid", Controller: new(true)}))
		Expect(pod.Labels).To(HaveKeyWithValue("cluster.x-k8s.io/drain", "skip"))
		Expect(pod.Annotations).To(And(
			HaveKeyWithValue("cluster-autoscaler.kubernetes.io/daemonset-pod", "true"),
			HaveKeyWithValue("cluster-autoscaler.kubernetes.io/enable-ds-eviction", "false")))
	})

	It("tolerates everything by default, and otherwise the given taints, ours and a cordon", func() {
		Expect(plain().Spec.Tolerations).To(ConsistOf(tolerating("")))
		settings.Tolerations = []corev1.Toleration{tolerating("gpu")}
		for _, pod := range []*corev1.Pod{plain(), spare(corev1.PodSpec{})} {
			Expect(pod.Spec.Tolerations).To(And(Not(ContainElement(tolerating(""))), ContainElements(
				tolerating("gpu"), tolerating(names.TaintNotReady), tolerating("driver/agent-not-ready"), tolerating(corev1.TaintNodeUnschedulable))))
		}
	})

	It("places spares like the node plugin", func() {
		affinity := &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{}}
		pod := spare(corev1.PodSpec{
			NodeSelector: map[string]string{"pool": "s3"}, Affinity: &corev1.Affinity{NodeAffinity: affinity}, Tolerations: []corev1.Toleration{tolerating("pool")},
		})
		Expect(pod.Spec.NodeSelector).To(HaveKeyWithValue("pool", "s3"))
		Expect(pod.Spec.Affinity.NodeAffinity).To(Equal(affinity))
		Expect(pod.Spec.Tolerations).To(And(ContainElement(tolerating("pool")), Not(ContainElement(tolerating("")))))
		Expect(pod.Spec.PriorityClassName).To(Equal(names.PriorityClassSpare))
	})

	It("applies the settings as text, and keeps its own labels", func() {
		settings.Image, settings.PriorityClassName, settings.LogLevel, settings.HostNetwork = "custom", "urgent", "debug", true
		settings.Labels = map[string]string{"team": "a", names.LabelComponent: "other", names.LabelSpare: "true"}
		settings.Env = []v1alpha1.EnvVar{{Name: "A", Value: "$(HOME)$$"}}
		pod := builder.Pod(mount, node, mountpod.Needs{ServiceAccountName: "own"})
		Expect(pod.Labels).To(And(HaveKeyWithValue("team", "a"), HaveKeyWithValue(names.LabelComponent, "mounter"), Not(HaveKey(names.LabelSpare))))
		Expect(pod.Spec).To(And(HaveField("PriorityClassName", "urgent"), HaveField("ServiceAccountName", "own"),
			HaveField("HostNetwork", true), HaveField("DNSPolicy", corev1.DNSClusterFirstWithHostNet)))
		Expect(pod.Spec.Containers[0]).To(And(HaveField("Image", "custom"), HaveField("Args", ConsistOf("--log-level=debug")),
			HaveField("Env", ConsistOf(corev1.EnvVar{Name: "A", Value: "$$(HOME)$$$$"}))))
	})

	DescribeTable("lets a volume's resources win without a request above its limit", func(own corev1.ResourceRequirements, request, limit string) {
		settings.Resources = &corev1.ResourceRequirements{Requests: memory("1Gi"), Limits: memory("2Gi")}
		got := builder.Pod(mount, node, mountpod.Needs{Resources: own}).Spec.Containers[0].Resources
		Expect([]string{got.Requests.Memory().String(), got.Limits.Memory().String()}).To(Equal([]string{request, limit}))
		Expect(settings.Resources.Requests).To(Equal(memory("1Gi")))
	},
		Entry("none of its own", corev1.ResourceRequirements{}, "1Gi", "2Gi"),
		Entry("a small limit", corev1.ResourceRequirements{Limits: memory("512Mi")}, "512Mi", "512Mi"),
		Entry("a large request", corev1.ResourceRequirements{Requests: memory("4Gi")}, "4Gi", "4Gi"),
	)

	It("knows a pod that is out of date, even if admission rewrote its image", func() {
		pod := spare(corev1.PodSpec{})
		pod.Spec.Containers[0].Image = "mirror/operator"
		settings.Upgrade, settings.WhenNodeFull = v1alpha1.UpgradeLive, v1alpha1.NodeFullReschedule
		Expect(builder.Current(pod)).To(BeTrue())
		settings.HostNetwork = true
		Expect(builder.Current(pod)).To(BeFalse())
		settings.HostNetwork, builder.DefaultImage = false, "next"
		Expect(builder.Current(pod)).To(BeFalse())
	})
})
