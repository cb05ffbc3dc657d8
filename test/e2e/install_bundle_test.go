package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// assignedUID is in the range from which OpenShift gives each namespace its own.
const assignedUID int64 = 1000680000

func installAsOLMWould(name string) {
	var csv olm.ClusterServiceVersion
	text, err := os.ReadFile(testenv.RepoPath("bundle", "manifests", "mountpoint-operator.clusterserviceversion.yaml"))
	Expect(err).NotTo(HaveOccurred())
	Expect(yaml.UnmarshalStrict(text, &csv)).To(Succeed())
	namespace := &corev1.Namespace{}
	Expect(json.Unmarshal([]byte(csv.Annotations["operatorframework.io/suggested-namespace-template"]), namespace)).To(Succeed())
	namespace.Name = name
	crds := []string{
		"-f", testenv.RepoPath("bundle", "manifests", "mountpoint-operator.io_mountpointclusters.yaml"),
		"-f", testenv.RepoPath("bundle", "manifests", "mountpoint-operator.io_s3mounts.yaml"),
	}

	openShift := assignUIDsAsOpenShiftDoes()
	f.Kubectl(append([]string{"create"}, crds...)...)
	objects := objectsOf(csv.Spec.InstallStrategy.StrategySpec, name)
	f.Create(namespace)
	f.Create(objects...)
	createDriver(name)
	pod := mountAndWrite()

	By("checking the uid and the Pod Security level of each pod")
	restricted := f.NewNamespace()
	f.Kubectl("label", "namespace", restricted, "pod-security.kubernetes.io/enforce=restricted")
	f.EngineProcess(f.MountPodOf(pod))
	for _, component := range []names.Component{names.ComponentOperator, names.ComponentController, names.ComponentMounter} {
		pods, err := f.ComponentPods(component)
		Expect(err).NotTo(HaveOccurred())
		Expect(pods).NotTo(BeEmpty())
		for _, pod := range pods {
			Expect(admitCopy(&pod, restricted)).To(Succeed())
			f.Process(&pod, names.Binary)
			for _, process := range f.Processes(&pod) {
				Expect(os.ReadFile(process.Path("status"))).To(MatchRegexp(`Uid:(\s+%d){4}`, assignedUID), "%s in %s", process.Name(), pod.Name)
			}
		}
	}
	Expect(admitCopy(f.PluginOn(f.Node1), restricted)).To(MatchError(ContainSubstring("violates PodSecurity")))

	f.Delete(pod)
	runIn("", f.Binary, "uninstall")
	f.Delete(append(objects, namespace)...)
	f.Kubectl(append([]string{"delete"}, crds...)...)
	expectNothingInstalled()
	f.Delete(openShift...)
}

// objectsOf returns what OLM makes of an install strategy in the mode OwnNamespace.
func objectsOf(strategy olm.StrategyDetailsDeployment, namespace string) []client.Object {
	GinkgoHelper()
	Expect([]int{len(strategy.DeploymentSpecs), len(strategy.Permissions), len(strategy.ClusterPermissions)}).To(HaveEach(1))
	deployment, local, global := strategy.DeploymentSpecs[0], strategy.Permissions[0], strategy.ClusterPermissions[0]
	// OLM does not use our names for the roles either.
	const role = "from-csv"
	inNamespace, inCluster := metav1.ObjectMeta{Namespace: namespace, Name: role}, metav1.ObjectMeta{Name: role}
	subjects := func(p olm.StrategyDeploymentPermissions) []rbacv1.Subject {
		return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: p.ServiceAccountName}}
	}
	return []client.Object{
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: local.ServiceAccountName}},
		&rbacv1.Role{ObjectMeta: inNamespace, Rules: local.Rules},
		&rbacv1.RoleBinding{ObjectMeta: inNamespace, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role}, Subjects: subjects(local)},
		&rbacv1.ClusterRole{ObjectMeta: inCluster, Rules: global.Rules},
		&rbacv1.ClusterRoleBinding{ObjectMeta: inCluster, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role}, Subjects: subjects(global)},
		&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: deployment.Name, Labels: deployment.Label}, Spec: deployment.Spec},
	}
}

// admitCopy asks the API server whether a pod like this one could run in a namespace.
func admitCopy(pod *corev1.Pod, namespace string) error {
	spec := pod.Spec.DeepCopy()
	spec.ServiceAccountName, spec.DeprecatedServiceAccount = "", ""
	return f.Client.Create(context.Background(),
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "copy"}, Spec: *spec}, client.DryRunAll)
}

// assignUIDsAsOpenShiftDoes makes the cluster look like OpenShift to the operator, and plays the part
// of the constraint restricted-v2 for every pod of ours but the node plugin's.
func assignUIDsAsOpenShiftDoes() []client.Object {
	GinkgoHelper()
	server := f.StartServer(&admission.Webhook{Handler: admission.HandlerFunc(assignUID)}, testenv.WithTLS())
	objects := []client.Object{&apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "securitycontextconstraints.security.openshift.io"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "security.openshift.io", Scope: apiextensionsv1.ClusterScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "securitycontextconstraints", Kind: "SecurityContextConstraints"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}}}},
		},
	}, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "assign-uids"},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name: "uids.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
			ClientConfig: admissionv1.WebhookClientConfig{URL: &server.URL, CABundle: server.CA},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
			ObjectSelector: &metav1.LabelSelector{
				MatchExpressions: []metav1.LabelSelectorRequirement{
					{Key: names.LabelComponent, Operator: metav1.LabelSelectorOpNotIn, Values: []string{string(names.ComponentNode)}}},
			},
			MatchConditions: []admissionv1.MatchCondition{{Name: "ours", Expression: fmt.Sprintf(
				"request.namespace == 'mountpoint-quickstart' || object.metadata.?labels[?%q].orValue('') == %q", names.LabelName, names.Binary)}},
		}},
	}}
	f.Create(objects...)
	return objects
}

// assignUID refuses a pod that chooses its own uid or fsGroup, and gives the others the namespace's.
func assignUID(_ context.Context, request admission.Request) admission.Response {
	var pod corev1.Pod
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return admission.Denied(err.Error())
	}
	security := pod.Spec.SecurityContext
	choosesUID := func(c corev1.Container) bool { return c.SecurityContext != nil && c.SecurityContext.RunAsUser != nil }
	if security.RunAsUser != nil || security.FSGroup != nil || slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), choosesUID) {
		return admission.Denied(fmt.Sprintf("the uid and fsGroup must be %d", assignedUID))
	}
	security.RunAsUser, security.FSGroup = new(assignedUID), new(assignedUID)
	changed, err := json.Marshal(pod)
	if err != nil {
		return admission.Denied(err.Error())
	}
	return admission.PatchResponseFromRaw(request.Object.Raw, changed)
}
