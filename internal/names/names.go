// Package names holds the names, labels, paths and ports on which the roles agree.
package names

// Binary is the name of the program, and of the project in labels.
const Binary = "mountpoint-operator"

// DefaultNamespace is where the operator is installed unless told otherwise.
const DefaultNamespace = "mountpoint-system"

// DefaultDriver is the CSI driver's name unless spec.driverName gives another.
const DefaultDriver = "s3.csi.aws.com"

// Prefix starts every label, annotation and finalizer of the project.
const Prefix = "mountpoint-operator.io/"

// Labels.
const (
	LabelName      = "app.kubernetes.io/name"
	LabelComponent = "app.kubernetes.io/component"
	// LabelSpare is "true" on a pod of the spare DaemonSet, whose selector has it.
	LabelSpare = Prefix + "spare"
	// LabelMount holds the name of the S3Mount that a mount pod serves.
	LabelMount = Prefix + "mount"
)

// Component is a value of LabelComponent.
type Component string

// The components.
const (
	ComponentOperator   Component = "operator"
	ComponentController Component = "controller"
	ComponentNode       Component = "node"
	ComponentMounter    Component = "mounter"
)

// Labels returns the labels that every object of the component has.
func (c Component) Labels() map[string]string {
	return map[string]string{LabelName: Binary, LabelComponent: string(c)}
}

// Names of workloads, and of their service accounts.
const (
	Operator   = "mountpoint-operator"
	Controller = "mountpoint-controller"
	Node       = "mountpoint-node"
	// Mounter is the mount pods' default service account.
	Mounter = "mountpoint-mounter"
	// Spare is the DaemonSet of idle mount pods.
	Spare = "mountpoint-spare"
	// MetricsReader is the role that may read metrics, and the account and token with which Prometheus does.
	MetricsReader = "mountpoint-metrics-reader"
)

// Priority classes of mount pods.
const (
	PriorityClassMount = "mountpoint-mount"
	PriorityClassSpare = "mountpoint-spare"
)

// TaintNotReady marks a node whose plugin is down. Its prefix keeps Cluster Autoscaler from
// copying it to new nodes.
const TaintNotReady = "status-taint.cluster-autoscaler.kubernetes.io/mountpoint-driver-not-ready"

// StartupTaint is the taint that admins put on new nodes, and that goes once the node can serve.
func StartupTaint(driverName string) string { return driverName + "/agent-not-ready" }

// Ports of the operator, the controller and the node plugin.
const (
	HealthPort  = 8081
	MetricsPort = 8443
	WebhookPort = 9443
)

// Paths in a mount pod.
const (
	// SocketVolume is the memory emptyDir in which the mounter listens.
	SocketVolume = "comm"
	SocketDir    = "/comm"
	SocketFile   = "mounter.sock"
	// ScratchVolume is a disk emptyDir that every mount pod has. It holds the engine's write cache.
	ScratchVolume = "scratch"
	ScratchDir    = "/scratch"
	// CacheDir is there only when the volume asks for a cache.
	CacheDir = "/local-cache"
)

// Paths in the node plugin's pod. The volumes behind the last three are optional.
const (
	HostProc = "/host/proc"
	// SecretsDir has a directory named after spec.s3.credentialsSecret, with the Secret's keys.
	SecretsDir = "/etc/mountpoint-operator/secrets"
	// CAFile is spec.s3.caBundle.
	CAFile = "/etc/mountpoint-operator/ca/ca.crt"
	// TrustedCAFile is OpenShift's injected bundle.
	TrustedCAFile = "/etc/mountpoint-operator/trusted-ca/ca-bundle.crt"
)

// Audiences of the workload tokens that the CSIDriver asks the kubelet for.
const (
	AudienceSTS         = "sts.amazonaws.com"
	AudiencePodIdentity = "pods.eks.amazonaws.com"
)

// AnnotationRoleARN on a service account names the IAM role that it assumes by web identity.
const AnnotationRoleARN = "eks.amazonaws.com/role-arn"

// AnnotationNodeSelector on a namespace limits its pods to some of OpenShift's nodes. Without it, the
// cluster's default selector does. Only an empty value allows every node.
const AnnotationNodeSelector = "openshift.io/node-selector"

// EnvHomeRegion tells the node plugin, and through it the mounters, the cluster's AWS region.
// Unlike AWS_REGION it is only a first guess, so buckets elsewhere are still found.
const EnvHomeRegion = "MOUNTPOINT_HOME_REGION"

// EnvStackMounts set to "true" makes the node plugin repair as it does on a kernel without MOVE_MOUNT_BENEATH.
const EnvStackMounts = "MOUNTPOINT_STACK_MOUNTS"
