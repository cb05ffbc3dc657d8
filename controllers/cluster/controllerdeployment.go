package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/provisioner"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// ControllerMemoryRequest is the default. The scale benchmark holds the controller to it at 100 nodes.
const ControllerMemoryRequest = "128Mi"

// controllerDeployment runs the controller.
type controllerDeployment struct{}

func (controllerDeployment) getName() string { return "controllerDeployment" }

func (controllerDeployment) ensureCreated(ctx context.Context, p *pass) (outcome, error) {
	nodes, err := p.nodes(ctx)
	if err != nil {
		return outcome{}, err
	}
	deployment := controllerObject(p.Config, &p.cluster.Spec)
	if _, err := p.applyOperand(ctx, p.controllerSupport(), deployment, &deployment.Spec.Template); err != nil {
		return outcome{}, err
	}
	if err := p.apply(ctx, disruptionBudget(ctx, deployment, nodes)); err != nil {
		return outcome{}, err
	}

	wanted, status := *deployment.Spec.Replicas, deployment.Status
	if status.ObservedGeneration >= deployment.Generation && status.Replicas == wanted && status.UpdatedReplicas == wanted && status.AvailableReplicas == wanted {
		return done("%d of %[1]d controller pods are ready.", wanted), nil
	}
	for _, condition := range status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return p.refused(condition.Message), nil
		}
	}
	pods, err := p.operandPods(ctx, names.ComponentController)
	return diagnose(pods, waiting(reasonProgressing, "%d of %d controller pods are ready, %d up to date.", status.AvailableReplicas, wanted, status.UpdatedReplicas)), err
}

func (controllerDeployment) ensureDeleted(ctx context.Context, p *pass) (outcome, error) {
	meta := objectMeta(names.ComponentController, p.Namespace, names.Controller)
	support := p.controllerSupport()
	slices.Reverse(support)
	return p.inOrder(ctx,
		awaitUndoing,
		removing(&policyv1.PodDisruptionBudget{ObjectMeta: meta}, &appsv1.Deployment{ObjectMeta: meta}),
		removingPods(p.Namespace, names.ComponentController),
		releaseVolumes,
		removing(support...),
		removeControllerLease)
}

// awaitUndoing keeps the controller until it has taken back the provisionings that the teardown cut short.
func awaitUndoing(ctx context.Context, p *pass) (outcome, error) {
	if p.forced() || p.foreignDriver {
		return deleted(), nil
	}
	records, err := provisioner.Unfinished(ctx, p.live, p.Namespace)
	if err != nil || len(records) == 0 {
		return deleted(), err
	}
	controller, err := fetch(ctx, p.live, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: names.Controller}})
	if controller == nil || !ours(controller) || !controller.GetDeletionTimestamp().IsZero() {
		return deleted(), err // Nothing would undo them before the next installation.
	}
	return waiting(reasonDeleting, "Waiting for the controller to undo the unfinished provisioning that these ConfigMaps in %s record: %s. "+
		"If it cannot, their events say why. Deleting one leaves its bucket, proof or copied objects in the store.", p.Namespace, some(records)), nil
}

// releaseVolumes takes the provisioner's finalizer off the volumes that stay, if the controller was
// stopped before it could. Nothing would remove it later.
func releaseVolumes(ctx context.Context, p *pass) (outcome, error) {
	volumes := &corev1.PersistentVolumeList{}
	if err := p.client.List(ctx, volumes); err != nil {
		return outcome{}, fmt.Errorf("listing volumes: %w", err)
	}
	// A strategic patch, which leaves other finalizers alone however stale the cache is.
	patch := client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil, `{"metadata":{"$deleteFromPrimitiveList/finalizers":[%q]}}`, class.Finalizer))
	for i := range volumes.Items {
		if volume := &volumes.Items[i]; slices.Contains(volume.Finalizers, class.Finalizer) {
			if err := p.client.Patch(ctx, volume, patch); client.IgnoreNotFound(err) != nil {
				return outcome{}, fmt.Errorf("releasing %s: %w", p.describe(volume), err)
			}
		}
	}
	return deleted(), nil
}

// The controller makes its lease itself, without our label.
func removeControllerLease(ctx context.Context, p *pass) (outcome, error) {
	lease, err := fetch(ctx, p.live, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: names.Controller}})
	if lease != nil {
		err = p.deleteExactly(ctx, lease)
	}
	if err != nil {
		return outcome{}, fmt.Errorf("deleting the controller's lease: %w", err)
	}
	return deleted(), nil
}

// controllerSupport returns what must be there before the controller's pods, and until they are gone.
func (p *pass) controllerSupport() []client.Object {
	objects := p.access(names.ComponentController, names.Controller, &p.cluster.Spec.Controller.PodSettings)
	if p.OpenShift {
		// The node plugin mounts it too. Its data is OpenShift's to write.
		trusted := &corev1.ConfigMap{ObjectMeta: objectMeta(names.ComponentController, p.Namespace, trustedCAConfigMap)}
		trusted.Labels["config.openshift.io/inject-trusted-cabundle"] = "true"
		objects = append(objects, trusted)
	}
	return objects
}

func controllerObject(config Config, spec *v1alpha1.MountpointClusterSpec) *appsv1.Deployment {
	settings := &spec.Controller
	selector := &metav1.LabelSelector{MatchLabels: names.ComponentController.Labels()}
	template := podTemplate(config, spec, operand{
		component: names.ComponentController, account: names.Controller, settings: &settings.PodSettings,
		nodeSelector: settings.NodeSelector, priority: "system-cluster-critical", scc: "restricted-v2", memory: ControllerMemoryRequest,
	})
	pod := &template.Spec
	pod.Affinity = settings.Affinity
	// No uid: the image names one, and OpenShift assigns its own.
	pod.SecurityContext = &corev1.PodSecurityContext{
		RunAsNonRoot:   new(true),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	// None for zones: the scheduler spreads nothing over nodes that lack one of the keys.
	pod.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector: selector, MatchLabelKeys: []string{appsv1.DefaultDeploymentUniqueLabelKey},
	}}

	main := &pod.Containers[0]
	main.Args = append(main.Args, "--namespace="+config.Namespace, "--mounter-image="+config.Image)
	if config.OpenShift {
		main.Args = append(main.Args, "--openshift")
	}
	main.Ports = append(main.Ports, port("webhook", names.WebhookPort))
	main.SecurityContext = &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SELinuxOptions:           settings.SELinuxOptions,
	}
	pod.InitContainers = []corev1.Container{{
		Name:                     "certgen",
		Image:                    cmp.Or(spec.Certificates.InitImage, main.Image),
		ImagePullPolicy:          main.ImagePullPolicy,
		Command:                  []string{names.Binary, "certgen"},
		Args:                     []string{"--namespace=" + config.Namespace},
		Resources:                main.Resources,
		SecurityContext:          main.SecurityContext,
		TerminationMessagePolicy: main.TerminationMessagePolicy,
	}}
	return &appsv1.Deployment{
		ObjectMeta: objectMeta(names.ComponentController, config.Namespace, names.Controller),
		Spec: appsv1.DeploymentSpec{
			Replicas: cmp.Or(settings.Replicas, new(int32(2))), Selector: selector, Template: template, RevisionHistoryLimit: new(int32(2)),
		},
	}
}

// disruptionBudget keeps one controller up, but only while two nodes can take it. It would block
// the drain of the last node for ever, and by then the operator may be evicted and unable to relax it.
func disruptionBudget(ctx context.Context, deployment *appsv1.Deployment, nodes []corev1.Node) *policyv1.PodDisruptionBudget {
	pod := &corev1.Pod{Spec: deployment.Spec.Template.Spec}
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	repels := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	var open int
	for i := range nodes {
		node := &nodes[i]
		_, barred := schedulinghelpers.FindMatchingUntoleratedTaint(log.FromContext(ctx), node.Spec.Taints, pod.Spec.Tolerations, repels, true)
		if matches, err := affinity.Match(node); err == nil && matches && !barred && !node.Spec.Unschedulable && mountpod.NodeReady(node) {
			open++
		}
	}
	unavailable := intstr.FromString("100%")
	if open > 1 {
		unavailable = intstr.FromInt32(1)
	}
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: objectMeta(names.ComponentController, deployment.Namespace, names.Controller),
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: deployment.Spec.Selector, MaxUnavailable: &unavailable, UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}
