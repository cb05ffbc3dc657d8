package monitoring

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These are the few fields of the Prometheus operator's API that the driver sets.

// PodMonitorSpec says which pods Prometheus scrapes, and how.
type PodMonitorSpec struct {
	Selector  metav1.LabelSelector `json:"selector"`
	Endpoints []Endpoint           `json:"podMetricsEndpoints"`
}

// Endpoint is a port of those pods.
type Endpoint struct {
	Port          string        `json:"port"`
	Scheme        string        `json:"scheme"`
	HonorLabels   bool          `json:"honorLabels"`
	Authorization Authorization `json:"authorization"`
	TLSConfig     TLSConfig     `json:"tlsConfig"`
	Relabelings   []Relabeling  `json:"relabelings"`
}

// Authorization names the bearer token of a scrape.
type Authorization struct {
	Credentials corev1.SecretKeySelector `json:"credentials"`
}

// TLSConfig says how a pod's certificate is checked.
type TLSConfig struct {
	InsecureSkipVerify bool `json:"insecureSkipVerify"`
}

// Relabeling sets a label of a target from others.
type Relabeling struct {
	Action       string   `json:"action"`
	SourceLabels []string `json:"sourceLabels"`
	TargetLabel  string   `json:"targetLabel"`
	Replacement  string   `json:"replacement,omitempty"`
}

// RuleSpec is a PrometheusRule's spec, and also a rule file.
type RuleSpec struct {
	Groups []RuleGroup `json:"groups"`
}

// RuleGroup is a set of rules that are evaluated together.
type RuleGroup struct {
	Name  string `json:"name"`
	Rules []Rule `json:"rules"`
}

// Rule is an alert.
type Rule struct {
	Alert       string            `json:"alert"`
	Expr        string            `json:"expr"`
	For         string            `json:"for,omitempty"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}
