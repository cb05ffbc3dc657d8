package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

const (
	// annotationNamespaceOpen is on the plugin's DaemonSet while its namespace allows every node.
	// OpenShift's DaemonSet controller does not watch namespaces; this change makes it look again.
	annotationNamespaceOpen = names.Prefix + "namespace-allows-every-node"
	// openShiftPoll is how often a warning is checked, as the objects that end it are not watched.
	openShiftPoll = 15 * time.Second
)

// checkNodeSelector warns if OpenShift may keep the plugin's pods off some nodes. Node protection
// reads the condition, and then taints no node for lacking a pod.
func (p *pass) checkNodeSelector(ctx context.Context, plugin *appsv1.DaemonSet) error {
	if !p.OpenShift {
		return nil
	}
	namespace := &corev1.Namespace{}
	if err := p.live.Get(ctx, client.ObjectKey{Name: p.Namespace}, namespace); err != nil {
		return fmt.Errorf("reading the node selector of namespace %s: %w", p.Namespace, err)
	}
	var limit problem.Problem
	switch selector, set := namespace.Annotations[names.AnnotationNodeSelector]; {
	case !set:
		limit = problem.New("DefaultNodeSelector", "the cluster's default node selector, if it has one, applies to namespace %s", p.Namespace)
	case selector != "":
		limit = problem.New("NamespaceNodeSelector", "namespace %s has the node selector %q", p.Namespace, selector)
	default:
		metav1.SetMetaDataAnnotation(&plugin.ObjectMeta, annotationNamespaceOpen, "true")
		return nil
	}
	limit.Cause += ", so nodes outside it get no plugin and cannot mount volumes, and no node is tainted for lacking a plugin pod"
	p.warn(v1alpha1.ConditionNamespaceLimitsNodes,
		limit.WithFix(problem.Admin, "run: kubectl annotate --overwrite namespace %s %s=", p.Namespace, names.AnnotationNodeSelector))
	p.recheckIn(openShiftPoll)
	return nil
}

// checkIdentity warns if the driver has only the node's role for Amazon S3. OpenShift's network keeps
// pods from the instance metadata service, which hands that role out.
func (p *pass) checkIdentity(plugin *corev1.PodTemplateSpec, account *corev1.ServiceAccount) {
	spec := &p.cluster.Spec
	hasRole := account.Annotations[names.AnnotationRoleARN] != "" || slices.ContainsFunc(plugin.Spec.Containers[0].Env, func(variable corev1.EnvVar) bool {
		return variable.Name == "AWS_ROLE_ARN" || variable.Name == "AWS_CONTAINER_CREDENTIALS_FULL_URI"
	})
	if !p.OpenShift || hasRole || spec.S3.Endpoint != "" || spec.S3.CredentialsSecret != "" || spec.MountPods.HostNetwork {
		return
	}
	p.warn(v1alpha1.ConditionDriverIdentityMissing, problem.New("NoIdentity",
		"the driver has no keys and no role for Amazon S3, and pods on OpenShift cannot use the node's role, so only volumes with credentials of their own can mount",
	).WithFix(problem.Admin, "set spec.s3.credentialsSecret to a Secret in namespace %s, or on a cluster that uses STS set ROLEARN in the Subscription's spec.config.env", p.Namespace))
	p.recheckIn(openShiftPoll)
}
