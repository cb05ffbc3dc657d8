package e2e

import (
	"encoding/json"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/explain"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// injectFailingInit adds an init container to new mount pods, as a service mesh does. The level "restricted" forbids it.
func injectFailingInit(ctx SpecContext) {
	patch := `[{"op":"add","path":"/spec/initContainers","value":[{"name":"mesh","image":"` + framework.WorkloadImage + `","command":["sh","-c","exit 3"]}]}]`
	injector := f.StartServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, Patch: []byte(patch), PatchType: new(admissionv1.PatchTypeJSONPatch)}
			_ = json.NewEncoder(w).Encode(review)
		}
	}), testenv.WithTLS())
	f.Create(&registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "mesh"}, Webhooks: []registrationv1.MutatingWebhook{{
		Name: "mesh.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
		ClientConfig:   registrationv1.WebhookClientConfig{URL: &injector.URL, CABundle: injector.CA},
		ObjectSelector: &metav1.LabelSelector{MatchLabels: names.ComponentMounter.Labels()},
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
	}}})
	Eventually(func() ([]corev1.Container, error) {
		trial := f.BuildPod("trial")
		trial.Labels = names.ComponentMounter.Labels()
		err := f.Client.Create(ctx, trial, client.DryRunAll)
		return trial.Spec.InitContainers, err
	}).ShouldNot(BeEmpty())
}

var _ = Describe("Mistakes that people make", Ordered, ContinueOnFailure, framework.Long, func() {
	const memoryLimit = "mountpointContainerResourcesLimitsMemory"
	var typed *corev1.Pod

	BeforeAll(func() {
		f.DiscardCluster()
		admitTenant()
		shared, closed := f.NewVolume(), f.NewVolume(framework.WithOnlyOptions("read-only"))
		f.S3.Put(shared.Bucket, "dir/check.txt", []byte("text"))
		node := framework.OnNode(f.Node1)
		f.CreatePod("twice", node, framework.Mount(shared), framework.MountSource(corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: shared.Claim.Name, ReadOnly: true},
		}, corev1.VolumeMount{MountPath: "/again"}))
		f.CreatePod("half-a-byte", node, framework.Mount(f.NewVolume(framework.WithAttribute(memoryLimit, "512m"))))
		f.CreatePod("no-sub-path", node, framework.MountAt(closed, corev1.VolumeMount{MountPath: "/data", SubPath: "absent"}))
		stranger := f.CreatePod("stranger", node, framework.NonRoot(), framework.Mount(closed))

		class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "typed"}, Provisioner: framework.DriverName,
			Parameters: map[string]string{"bucket-name": f.S3.NewBucket() + " \n", "mountpointContainerResourcesRequestsCpu": "0"}}
		claim := f.BuildVolume(framework.WithBucket("unused")).Claim
		claim.Spec.VolumeName, claim.Spec.StorageClassName = "", &class.Name
		f.Create(class, claim)
		typed = f.StartPod("typed", node, framework.NonRoot(), framework.MountClaim(claim.Name), framework.Container("second"), framework.NonRoot(),
			framework.MountAt(shared, corev1.VolumeMount{MountPath: "/check.txt", SubPath: "dir/check.txt"}), func(pod *corev1.Pod) {
				first := *pod.Spec.Containers[0].DeepCopy()
				first.Name, first.Command = "first", []string{"sh", "-ec", "echo -n new >/data/file"}
				pod.Spec.InitContainers = []corev1.Container{first}
			})
		f.WaitRunning(stranger)
		Expect(f.TrySh(stranger, "ls /data/")).Error().To(MatchError(ContainSubstring("Permission denied")))
	})

	It("do no harm in a class's bucket-name, in a request of 0, in an init container or with one file as a subPath", func() {
		Expect(f.Sh(typed, "cat /data/file")).To(Equal("new"))
		Expect(f.MountPods()).To(ContainElement(Satisfy(func(pod corev1.Pod) bool { return pod.Spec.Containers[0].Resources.Requests.Cpu().IsZero() })))
		Expect(f.Exec(typed, "second", "cat", "/check.txt")).To(Equal("text"))
		Expect(f.CLI("explain", "pod/typed", "-n", f.Namespace)).To(HaveField("ExitCode", 0))
	})

	It("are refused in a new volume", func(ctx SpecContext) {
		for _, option := range []string{"prefix=a/../b/", "prefix=a/,read-olny"} {
			pv := f.BuildVolume(framework.WithBucket("unused"), framework.WithOptions(option)).PV
			Eventually(func() error { return f.Client.Create(ctx, pv.DeepCopy(), client.DryRunAll) }).Should(MatchError(ContainSubstring("files that the volume already has do not move")))
		}
	})

	DescribeTable("are named to an admin and to a tenant, for", func(object string, want wantedCause) {
		expectDiagnosis(object, want, asAdmin, asTenant)
	},
		Entry("one claim in two volumes", "pod/twice", wantedCause{explain.LinkVolume, names.ReasonClaimListedTwice, "the same claim", "list the claim once"}),
		Entry("a user who is kept out", "pod/stranger", wantedCause{explain.LinkContainers, names.ReasonNoAccess, "uid 1000.*allow-other", "fsGroup"}),
		Entry("a missing subPath", "pod/no-sub-path", wantedCause{explain.LinkContainers, "SubPathFailed", "subPath", "exists in the bucket"}),
		Entry("a memory limit of 512m", "pod/half-a-byte", wantedCause{explain.LinkMountPod, names.ReasonMountPodProblem, "FailedCreatePodSandBox", memoryLimit}),
	)

	It("are mended under a running pod by new resources, with upgrade: Live", func() {
		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.MountPods.Upgrade = v1alpha1.UpgradeLive
			spec.MountPods.Resources = &corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("600Mi")}}
		})
		f.WaitForEvent(typed, names.ReasonMountMoved)
		Expect(f.Sh(typed, "cat /data/file")).To(Equal("new"))
	})

	It("are named when an injector makes them, first by Pod Security and then by the container", func(ctx SpecContext) {
		injectFailingInit(ctx)
		// A volume with resources of its own takes no spare.
		f.CreatePod("meshed", framework.Mount(f.NewVolume(framework.WithAttribute(memoryLimit, "600Mi"))))
		expectDiagnosis("pod/meshed", wantedCause{explain.LinkMountPod, names.ReasonMountPodProblem, "violates PodSecurity", "podSecurityLevel"}, asAdmin, asTenant)
		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.PodSecurityLevel = "baseline" })
		expectDiagnosis("pod/meshed", wantedCause{explain.LinkMountPod, names.ReasonMountPodProblem, `init container "mesh".*exit code 3`, "injector"}, asAdmin, asTenant)
	})
})
