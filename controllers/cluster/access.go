package cluster

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/install/rights"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const annotationAccount = names.Prefix + "service-account"

func serviceAccount(component names.Component, namespace, name string, settings *v1alpha1.PodSettings) *corev1.ServiceAccount {
	account := &corev1.ServiceAccount{ObjectMeta: objectMeta(component, namespace, name)}
	account.Annotations = settings.ServiceAccountAnnotations
	return account
}

// access returns an operand's service account, and its roles and their bindings outside the mount
// pods' namespace. They are the operator's own work, not its installer's, so they outlive it.
func (p *pass) access(component names.Component, name string, settings *v1alpha1.PodSettings) []client.Object {
	meta := objectMeta(component, "", name)
	objects := []client.Object{
		serviceAccount(component, p.Namespace, name, settings),
		&rbacv1.ClusterRole{ObjectMeta: meta, Rules: p.rules(component, rights.Cluster)},
		&rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: roleRef("ClusterRole", name), Subjects: subjects(p.Namespace, name)},
	}
	if len(p.rules(component, rights.OperatorNamespace)) == 0 {
		return objects
	}
	return append(objects, p.role(component, objectMeta(component, p.Namespace, name), p.Namespace, name, rights.OperatorNamespace)...)
}

// applyOperand applies what an operand needs, and then its workload, whose template is given. The
// template names the account's UID and IAM role, so that the pods roll when either changes: their
// tokens die with the account, and they are given a role only when they are created.
// It returns the account as the API server has it.
func (p *pass) applyOperand(ctx context.Context, support []client.Object, workload client.Object, template *corev1.PodTemplateSpec) (account *corev1.ServiceAccount, err error) {
	if err := p.apply(ctx, support...); err != nil {
		return nil, err
	}
	for _, object := range support {
		if found, ok := object.(*corev1.ServiceAccount); ok {
			account = found
			template.Annotations[annotationAccount] = strings.TrimSpace(string(account.UID) + " " + account.Annotations[names.AnnotationRoleARN])
		}
	}
	return account, p.apply(ctx, workload)
}

// role returns the Role and RoleBinding that give an operand's account its rights in one namespace.
func (p *pass) role(component names.Component, meta metav1.ObjectMeta, accountNamespace, account string, scope rights.Scope) []client.Object {
	return []client.Object{
		&rbacv1.Role{ObjectMeta: meta, Rules: p.rules(component, scope)},
		&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: roleRef("Role", meta.Name), Subjects: subjects(accountNamespace, account)},
	}
}

func (p *pass) rules(component names.Component, scope rights.Scope) []rbacv1.PolicyRule {
	spec := &p.cluster.Spec
	var on []rights.Switch
	for name, set := range map[rights.Switch]bool{
		rights.OpenShift:             p.OpenShift,
		rights.OpenShiftHostNetwork:  p.OpenShift && spec.MountPods.HostNetwork,
		rights.OpenShiftSELinux:      p.OpenShift && spec.MountPods.SELinuxOptions != nil,
		rights.SecretsInAnyNamespace: spec.Controller.SecretsInAnyNamespace,
	} {
		if set {
			on = append(on, name)
		}
	}
	return rights.Rules(component, scope, on...)
}

func subjects(namespace, account string) []rbacv1.Subject {
	return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: account}}
}

func roleRef(kind, name string) rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
}
