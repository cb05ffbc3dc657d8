package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// PodSettings are the settings that the node plugin, the controller and mount pods all have.
type PodSettings struct {
	// Image replaces the operator's own image for these pods.
	// +optional
	Image string `json:"image,omitempty"`

	// ImagePullPolicy says when the image is pulled. The default is IfNotPresent.
	// +optional
	// +kubebuilder:validation:Enum=Always;IfNotPresent;Never
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`

	// ImagePullSecrets name Secrets in the namespace in which these pods run.
	// +optional
	// +listType=atomic
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// Resources replaces the container's default requests and limits.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`

	// Tolerations replace the default ones: every taint for the node plugin and mount pods, none
	// for the controller. The driver's own taints are always tolerated.
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// PriorityClassName replaces the default priority class.
	// +optional
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// Labels are added to the pods. They cannot replace the operator's own.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// Annotations are added to the pods. They cannot replace the operator's own.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`

	// ServiceAccountAnnotations are added to the pods' service account, such as eks.amazonaws.com/role-arn.
	// +optional
	ServiceAccountAnnotations map[string]string `json:"serviceAccountAnnotations,omitempty"`

	// SELinuxOptions are set on the container. By default the runtime or the namespace chooses.
	// +optional
	SELinuxOptions *corev1.SELinuxOptions `json:"seLinuxOptions,omitempty"`

	// Env is added to the container's environment, such as AWS_REGION.
	// +optional
	// +listType=map
	// +listMapKey=name
	Env []EnvVar `json:"env,omitempty"`

	// LogLevel is error, info (the default) or debug.
	// +optional
	// +kubebuilder:validation:Enum=error;info;debug
	LogLevel string `json:"logLevel,omitempty"`
}

// EnvVar is an environment variable with a literal value. Keep keys in a Secret, not here.
type EnvVar struct {
	// Name is the variable's name.
	// +required
	// +kubebuilder:validation:Pattern=`^[A-Za-z_][A-Za-z0-9_]*$`
	Name string `json:"name"`

	// Value is the variable's value.
	// +optional
	Value string `json:"value,omitempty"`
}

// NodeSpec configures the node plugin.
type NodeSpec struct {
	PodSettings `json:",inline"`

	// NodeSelector limits the nodes on which volumes can be mounted. Spares follow it.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Affinity limits the nodes further, and replaces the default, which leaves out Fargate nodes.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// KubeletDir is the kubelet's root directory on the nodes. It cannot be changed.
	// +optional
	// +kubebuilder:default="/var/lib/kubelet"
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self.matches('^(/[^/]+)+/?$') && !self.matches('/[.][.]?(/|$)')",message="kubeletDir must be an absolute path without '.' or '..', such as /var/lib/kubelet"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="kubeletDir cannot be changed, as mounts live under it; delete the MountpointCluster and create it again"
	KubeletDir string `json:"kubeletDir,omitempty"`

	// HostPID runs the plugin in the node's PID namespace. Without it, a writer that starts a
	// child process ends its upload early, so turning it off raises a condition.
	// +optional
	// +kubebuilder:default=true
	HostPID *bool `json:"hostPID,omitempty"`
}

// ControllerSpec configures the controller.
type ControllerSpec struct {
	PodSettings `json:",inline"`

	// NodeSelector limits the nodes on which the controller runs.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Affinity is the controller pods' affinity. They are spread over nodes in any case.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// Replicas is the number of controller pods. One leads; all serve the webhook.
	// +optional
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=1
	Replicas *int32 `json:"replicas,omitempty"`

	// SecretsInAnyNamespace lets the provisioner read, by name, the Secrets that StorageClasses
	// refer to outside the operator's namespace. Off by default.
	// +optional
	SecretsInAnyNamespace bool `json:"secretsInAnyNamespace,omitempty"`
}

// NodeFullPolicy says what happens to a workload whose mount pod does not fit on its node.
// +kubebuilder:validation:Enum=Wait;Reschedule
type NodeFullPolicy string

// The policies for a full node.
const (
	NodeFullWait       NodeFullPolicy = "Wait"
	NodeFullReschedule NodeFullPolicy = "Reschedule"
)

// UpgradePolicy says when running workloads move to a new mount pod image.
// +kubebuilder:validation:Enum=OnNextMount;Live
type UpgradePolicy string

// The upgrade policies.
const (
	UpgradeOnNextMount UpgradePolicy = "OnNextMount"
	UpgradeLive        UpgradePolicy = "Live"
)

// MountPodsSpec configures mount pods. Each runs on its workloads' node.
type MountPodsSpec struct {
	PodSettings `json:",inline"`

	// Namespace is made by the operator to hold the mount pods. It cannot be changed.
	// +optional
	// +kubebuilder:default="mountpoint-mounts"
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="mountPods.namespace cannot be changed, as live mounts run in it; delete the MountpointCluster and create it again"
	Namespace string `json:"namespace,omitempty"`

	// Spare keeps an idle mount pod on each node, which makes a first mount fast and holds a
	// pod slot for it.
	// +optional
	// +kubebuilder:default=true
	Spare *bool `json:"spare,omitempty"`

	// WhenNodeFull is Wait, or Reschedule to evict a workload that has not started, and that a
	// controller will recreate, when its mount pod does not fit.
	// +optional
	// +kubebuilder:default=Wait
	WhenNodeFull NodeFullPolicy `json:"whenNodeFull,omitempty"`

	// Upgrade is OnNextMount, where only new mounts get a new image or new settings, or Live, which
	// also moves running workloads to them, a few at a time.
	// +optional
	// +kubebuilder:default=OnNextMount
	Upgrade UpgradePolicy `json:"upgrade,omitempty"`

	// HostNetwork runs mount pods in the node's network, for stores or instance metadata that
	// pods cannot reach. It makes their namespace privileged. Off by default.
	// +optional
	HostNetwork bool `json:"hostNetwork,omitempty"`

	// PodSecurityLevel loosens the Pod Security level of the mount pods' namespace, for containers
	// that an injector adds. The default is the strictest level that admits the mount pods.
	// +optional
	// +kubebuilder:validation:Enum=restricted;baseline;privileged
	PodSecurityLevel string `json:"podSecurityLevel,omitempty"`
}

// NodeProtectionSpec configures the taint for nodes that cannot serve volumes.
type NodeProtectionSpec struct {
	// Enabled turns the taint on. Turning it off removes it from every node.
	// +optional
	// +kubebuilder:default=true
	Enabled *bool `json:"enabled,omitempty"`

	// GracePeriod is how long a node's plugin may be down before the node is tainted.
	// +optional
	// +kubebuilder:default="30s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}(\\\\.[0-9]+)?(ms|s|m|h))+$')",message="gracePeriod must be a duration with a unit, such as 30s or 2m"
	GracePeriod *metav1.Duration `json:"gracePeriod,omitempty"`

	// MaxTainted is the most nodes that are tainted at once: a number, or a percentage that is
	// rounded up. One node is always left.
	// +optional
	// +kubebuilder:default="30%"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 100000 : self.matches('^(100|[1-9]?[0-9])%$')",message="maxTainted must be a number of nodes, or a percentage from 0% to 100%"
	MaxTainted *intstr.IntOrString `json:"maxTainted,omitempty"`
}

// CertificatesSpec configures the webhook's serving certificate.
type CertificatesSpec struct {
	// SecretName names a TLS Secret in the operator's namespace to serve, which is never written.
	// While it is unset, missing or invalid, a self-signed certificate is served.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$`
	// +kubebuilder:validation:XValidation:rule="self != 'mountpoint-webhook-self-signed'",message="that is the operator's own Secret; leave secretName empty to use it"
	SecretName string `json:"secretName,omitempty"`

	// InitImage replaces the image of the controller's certgen init container. It must hold the
	// mountpoint-operator binary.
	// +optional
	InitImage string `json:"initImage,omitempty"`
}

// MonitoringSpec configures optional metrics.
type MonitoringSpec struct {
	// ClaimUsage exports the bytes and objects of each provisioned claim as metrics of the controller, and has
	// a claim counted even while no pod mounts it. Stores may charge for the listings. Off by default.
	// +optional
	ClaimUsage bool `json:"claimUsage,omitempty"`

	// Labels are added to the monitors and the PrometheusRule, for a Prometheus that selects by label.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
}
