// Package monitoring says how the Prometheus operator scrapes the driver, and what it alerts on.
package monitoring

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/config/prometheus"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// GroupVersion is the Prometheus operator's API.
var GroupVersion = schema.GroupVersion{Group: "monitoring.coreos.com", Version: "v1"}

// Its kinds that the driver uses.
const (
	KindPodMonitor = "PodMonitor"
	KindRule       = "PrometheusRule"
)

// PodMonitor returns the spec that scrapes the operator, the controller and the node plugin.
func PodMonitor() PodMonitorSpec {
	roles := []string{string(names.ComponentController), string(names.ComponentNode), string(names.ComponentOperator)}
	return PodMonitorSpec{
		Selector: metav1.LabelSelector{
			MatchLabels:      map[string]string{names.LabelName: names.Binary},
			MatchExpressions: []metav1.LabelSelectorRequirement{{Key: names.LabelComponent, Operator: metav1.LabelSelectorOpIn, Values: roles}},
		},
		Endpoints: []Endpoint{{
			Port:   "metrics",
			Scheme: "https",
			// The metrics of a claim have the claim's namespace, not the controller's.
			HonorLabels: true,
			// The pods' certificates are self-signed, so they get a token that is good for nothing but
			// metrics, and never Prometheus's own.
			TLSConfig: TLSConfig{InsecureSkipVerify: true},
			Authorization: Authorization{Credentials: corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: names.MetricsReader}, Key: corev1.ServiceAccountTokenKey,
			}},
			// The rules and the dashboard rely on these two labels.
			Relabelings: []Relabeling{
				{Action: "replace", SourceLabels: []string{"__meta_kubernetes_pod_label_app_kubernetes_io_component"}, TargetLabel: "job", Replacement: "mountpoint-$1"},
				{Action: "replace", SourceLabels: []string{"__meta_kubernetes_pod_node_name"}, TargetLabel: "node"},
			},
		}},
	}
}

// Rules returns the alerts.
func Rules() (RuleSpec, error) {
	var spec RuleSpec
	if err := yaml.UnmarshalStrict([]byte(prometheus.Rules), &spec); err != nil {
		return spec, fmt.Errorf("reading the built-in alert rules: %w", err)
	}
	return spec, nil
}
