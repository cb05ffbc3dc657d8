package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/install/rights"
	"github.com/mountpoint-operator/mountpoint-operator/internal/install/usage"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// highestUserPriority is the most that a class other than Kubernetes' own can have.
const highestUserPriority = 1_000_000_000

// mountPodReconciler makes what the controller's reconciler of that name needs, and the spares.
// Its deletion also removes that reconciler's work: the mounts and their pods.
type mountPodReconciler struct{}

func (mountPodReconciler) getName() string { return "mountPodReconciler" }

func (mountPodReconciler) ensureCreated(ctx context.Context, p *pass) (outcome, error) {
	if result, err := p.ensureMountNamespace(ctx); err != nil || result.state != stateDone {
		return result, err
	}
	if err := p.apply(ctx, p.mountPodSupport()...); err != nil {
		return outcome{}, err
	}
	unwanted := p.constraintRole()
	var err error
	if len(p.rules(names.ComponentMounter, rights.MountNamespace)) > 0 {
		unwanted, err = nil, p.apply(ctx, unwanted...)
	}
	if spare := p.cluster.Spec.MountPods.Spare; spare != nil && !*spare {
		unwanted = append(unwanted, p.spares())
	} else if err == nil {
		// Their readiness is not the unit's: on a full node a spare stays pending.
		err = p.apply(ctx, p.spares())
	}
	if err != nil {
		return outcome{}, err
	}
	if result, err := p.remove(ctx, unwanted...); err != nil || result.state != stateDone {
		return result, err
	}
	return done("Mount pods run in namespace %s.", p.cluster.Spec.MountPods.Namespace), p.warnOfBlockedUpgrades(ctx)
}

func (mountPodReconciler) ensureDeleted(ctx context.Context, p *pass) (outcome, error) {
	namespace := p.mountNamespace()
	support := append(p.mountPodSupport(), p.constraintRole()...)
	slices.Reverse(support)
	return p.inOrder(ctx,
		removing(p.spares()),
		removeMounts,
		removingPods(namespace.Name, names.ComponentMounter),
		removing(append(support, namespace)...))
}

// ensureMountNamespace uses someone else's namespace only with an admin's consent: whoever controls
// it can read the credentials of every mount, and on some clusters any user can make a namespace.
func (p *pass) ensureMountNamespace(ctx context.Context) (outcome, error) {
	err := p.apply(ctx, p.mountNamespace())
	if _, taken := errors.AsType[*takenError](err); !taken {
		return outcome{}, err
	}
	current, err := fetch(ctx, p.live, p.mountNamespace())
	if err != nil || current != nil && current.GetLabels()[names.LabelShared] == "true" {
		return outcome{}, err
	}
	return stalled("NameTaken", "Namespace %s exists, but the operator did not make it. Delete it; or, if only admins control it, let mount pods run in it as it is: "+
		"kubectl label namespace %[1]s %s=true", p.cluster.Spec.MountPods.Namespace, names.LabelShared), nil
}

func (p *pass) mountNamespace() *corev1.Namespace {
	settings := &p.cluster.Spec.MountPods
	level := cmp.Or(settings.PodSecurityLevel, "restricted")
	if settings.HostNetwork || !restrictedSELinux(settings.SELinuxOptions) {
		level = "privileged"
	}
	namespace := &corev1.Namespace{ObjectMeta: objectMeta(names.ComponentMounter, "", settings.Namespace)}
	for _, mode := range []string{"enforce", "audit", "warn"} {
		namespace.Labels["pod-security.kubernetes.io/"+mode] = level
	}
	if p.OpenShift {
		namespace.Labels["security.openshift.io/scc.podSecurityLabelSync"] = "false"
	}
	namespace.Annotations = map[string]string{names.AnnotationNodeSelector: ""}
	return namespace
}

// restrictedSELinux reports whether the Pod Security level "restricted" allows the options.
func restrictedSELinux(options *corev1.SELinuxOptions) bool {
	return options == nil || options.User == "" && options.Role == "" &&
		slices.Contains([]string{"", "container_t", "container_init_t", "container_kvm_t", "container_engine_t"}, options.Type)
}

// mountPodSupport returns what must be there before mount pods, and until they are gone.
func (p *pass) mountPodSupport() []client.Object {
	settings := &p.cluster.Spec.MountPods
	meta := func(name string) metav1.ObjectMeta {
		return objectMeta(names.ComponentMounter, settings.Namespace, name)
	}
	account := serviceAccount(names.ComponentMounter, settings.Namespace, names.Mounter, &settings.PodSettings)
	account.AutomountServiceAccountToken = new(false)
	return slices.Concat(
		[]client.Object{
			account,
			priorityClass(names.PriorityClassMount, highestUserPriority, "Mount pods made for a volume. They never preempt."),
			priorityClass(names.PriorityClassSpare, highestUserPriority-1000, "Idle mount pods. They never preempt."),
			&networkingv1.NetworkPolicy{ObjectMeta: meta(names.Mounter), Spec: networkingv1.NetworkPolicySpec{
				PodSelector: metav1.LabelSelector{MatchLabels: names.ComponentMounter.Labels()},
				PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			}},
		},
		// The suffix keeps these apart from the operands' own roles if the two namespaces are one.
		p.role(names.ComponentNode, meta(names.Node+"-mounts"), p.Namespace, names.Node, rights.MountNamespace),
		p.role(names.ComponentController, meta(names.Controller+"-mounts"), p.Namespace, names.Controller, rights.MountNamespace))
}

// constraintRole lets mount pods use a wider constraint than OpenShift's default, if their settings need one.
func (p *pass) constraintRole() []client.Object {
	if !p.OpenShift {
		return nil
	}
	namespace := p.cluster.Spec.MountPods.Namespace
	return p.role(names.ComponentMounter, objectMeta(names.ComponentMounter, namespace, names.Mounter), namespace, names.Mounter, rights.MountNamespace)
}

func priorityClass(name string, value int32, description string) *schedulingv1.PriorityClass {
	return &schedulingv1.PriorityClass{
		ObjectMeta: objectMeta(names.ComponentMounter, "", name), Value: value, PreemptionPolicy: new(corev1.PreemptNever), Description: description,
	}
}

func (p *pass) spares() *appsv1.DaemonSet {
	spec := &p.cluster.Spec
	builder := mountpod.Builder{Cluster: spec, DefaultImage: p.Image, OpenShift: p.OpenShift}
	return &appsv1.DaemonSet{
		ObjectMeta: objectMeta(names.ComponentMounter, spec.MountPods.Namespace, names.Spare),
		Spec: appsv1.DaemonSetSpec{
			Selector:             &metav1.LabelSelector{MatchLabels: mountpod.SpareSelector()},
			Template:             builder.SpareTemplate(&nodeObject(p.Config, spec).Spec.Template.Spec),
			RevisionHistoryLimit: new(int32(2)),
			// All at once: one that is pending must not stall the rest. One that was taken a moment ago ends as if evicted.
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
				Type:          appsv1.RollingUpdateDaemonSetStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromString("100%"))},
			},
		},
	}
}

func (p *pass) warnOfBlockedUpgrades(ctx context.Context) error {
	if p.cluster.Spec.MountPods.Upgrade != v1alpha1.UpgradeLive {
		return nil
	}
	mounts := &v1alpha1.S3MountList{}
	if err := p.client.List(ctx, mounts, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing mounts: %w", err)
	}
	var blocked []string
	for i := range mounts.Items {
		if mount := &mounts.Items[i]; mount.Status.LiveUpgradeBlocker != "" {
			blocked = append(blocked, fmt.Sprintf("%s of volume %s (%s)", mount.Name, mount.Spec.Source.VolumeName, mount.Status.LiveUpgradeBlocker))
		}
	}
	if len(blocked) > 0 {
		p.warn(v1alpha1.ConditionLiveUpgradeFallback, problem.New("MountsCannotMove",
			"these mounts cannot be upgraded live, so their workloads keep the old mount pod until the cause ends or they restart: %s", some(blocked)))
	}
	return nil
}

// removeMounts deletes each S3Mount that is no longer needed, even one that reports a loss.
func removeMounts(ctx context.Context, p *pass) (outcome, error) {
	mounts := &v1alpha1.S3MountList{}
	if err := p.live.List(ctx, mounts); err != nil {
		return outcome{}, fmt.Errorf("listing mounts: %w", err)
	}
	nodes, err := p.nodes(ctx)
	if err != nil {
		return outcome{}, err
	}
	byName := map[string]*corev1.Node{}
	for i := range nodes {
		byName[nodes[i].Name] = &nodes[i]
	}
	var held []string
	for i := range mounts.Items {
		mount := &mounts.Items[i]
		if usage.StillNeeded(mount, byName[mount.Spec.NodeName]) && !p.impatient() {
			held = append(held, mount.Name+" on "+mount.Spec.NodeName)
		} else if err := p.deleteExactly(ctx, mount); err != nil {
			return outcome{}, fmt.Errorf("deleting %s: %w", p.describe(mount), err)
		}
	}
	if len(held) > 0 {
		return waiting(reasonDeleting, "Waiting for the plugin to unmount %s. %s", some(held), forceHint), nil
	}
	return deleted(), nil
}
