// Package rights declares every right of every role, with its reason. The operands' roles are built
// from it at run time. The operator's own role and docs/rights.md are generated from it: after a
// change to the table, run "go generate ./internal/install/rights".
package rights

//go:generate go run ./generate ../../..

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// Scope is where a right holds.
type Scope string

// The scopes.
const (
	Cluster           Scope = "cluster"
	OperatorNamespace Scope = "operator's namespace"
	MountNamespace    Scope = "mount pods' namespace"
)

// Switch is a setting without which a right is not granted.
type Switch string

// The switches.
const (
	OpenShift             Switch = "on OpenShift"
	OpenShiftHostNetwork  Switch = "on OpenShift, with `spec.mountPods.hostNetwork`"
	OpenShiftSELinux      Switch = "on OpenShift, with `spec.mountPods.seLinuxOptions`"
	SecretsInAnyNamespace Switch = "with `spec.controller.secretsInAnyNamespace`"
)

// Right is a set of verbs on some resources of one API group.
type Right struct {
	Scope Scope
	Group string
	// Resources, Names and Verbs are separated by spaces. Without Names, every object is meant.
	Resources string
	Names     string
	Verbs     string
	Only      Switch
	Reason    string
}

// Of returns the rights that a component uses itself.
func Of(component names.Component) []Right {
	switch component {
	case names.ComponentOperator:
		return operatorRights()
	case names.ComponentController:
		return controllerRights()
	case names.ComponentNode:
		return nodeRights()
	default:
		return mounterRights()
	}
}

// Rules returns an operand's rules in one scope, given the switches that are on.
func Rules(component names.Component, scope Scope, on ...Switch) []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	for _, right := range Of(component) {
		if right.Scope == scope && (right.Only == "" || slices.Contains(on, right.Only)) {
			rules = append(rules, rbacv1.PolicyRule{
				APIGroups:     []string{right.Group},
				Resources:     strings.Fields(right.Resources),
				ResourceNames: slices.Collect(strings.FieldsSeq(right.Names)),
				Verbs:         strings.Fields(right.Verbs),
			})
		}
	}
	return rules
}

// OperatorRules returns the rules of the operator's ClusterRole (Cluster) or Role (OperatorNamespace).
// They are its own rights and all that it grants, since it has neither "escalate" nor "bind". The
// mount pods' namespace is chosen after installation, so rights in it are held cluster-wide.
func OperatorRules(scope Scope) []rbacv1.PolicyRule {
	type target struct{ group, resource, names string }
	verbs := map[target][]string{}
	for _, right := range slices.Concat(operatorRights(), controllerRights(), nodeRights(), mounterRights()) {
		if (right.Scope == OperatorNamespace) != (scope == OperatorNamespace) {
			continue
		}
		for resource := range strings.FieldsSeq(right.Resources) {
			key := target{right.Group, resource, right.Names}
			verbs[key] = append(verbs[key], strings.Fields(right.Verbs)...)
		}
	}
	rules := make([]rbacv1.PolicyRule, 0, len(verbs))
	for key, all := range verbs {
		slices.Sort(all)
		rules = append(rules, rbacv1.PolicyRule{
			APIGroups:     []string{key.group},
			Resources:     []string{key.resource},
			ResourceNames: slices.Collect(strings.FieldsSeq(key.names)),
			Verbs:         slices.Compact(all),
		})
	}
	slices.SortFunc(rules, func(a, b rbacv1.PolicyRule) int {
		return slices.Compare(slices.Concat(a.APIGroups, a.Resources, a.ResourceNames), slices.Concat(b.APIGroups, b.Resources, b.ResourceNames))
	})
	if scope == Cluster {
		rules = append(rules, ReadMetrics())
	}
	return rules
}

// ReadMetrics is the one right of the account with which Prometheus scrapes.
func ReadMetrics() rbacv1.PolicyRule {
	return rbacv1.PolicyRule{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}
}
