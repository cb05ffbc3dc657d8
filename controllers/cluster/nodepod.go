package cluster

import (
	"cmp"
	"fmt"
	"path"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

func nodeObject(config Config, spec *v1alpha1.MountpointClusterSpec) *appsv1.DaemonSet {
	settings := &spec.Node
	template := podTemplate(config, spec, operand{
		component: names.ComponentNode, account: names.Node, settings: &settings.PodSettings, nodeSelector: settings.NodeSelector,
		priority: "system-node-critical", tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, scc: "privileged", memory: "40Mi",
	})
	// Workloads need the plugin to unmount, so Cluster Autoscaler must not evict it with them.
	template.Annotations["cluster-autoscaler.kubernetes.io/enable-ds-eviction"] = "false"
	pod := &template.Spec
	pod.Affinity = cmp.Or(settings.Affinity, notOnFargate())
	pod.HostPID = settings.HostPID == nil || *settings.HostPID

	kubeletDir := path.Clean(settings.KubeletDir)
	hostDirectory := func(path string) corev1.VolumeSource {
		return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: new(corev1.HostPathDirectory)}}
	}
	// At the same path as on the node, since the kubelet names targets by their paths there.
	addVolume(pod, corev1.VolumeMount{Name: "kubelet", MountPath: kubeletDir, MountPropagation: new(corev1.MountPropagationBidirectional)}, hostDirectory(kubeletDir))
	addVolume(pod, corev1.VolumeMount{Name: "proc", MountPath: names.HostProc}, hostDirectory("/proc"))
	// The device that a runtime makes in a container has that container's SELinux label, and the kernel
	// would not pass its descriptor on to a mount pod. The path stays the same, since mount-s3 checks it.
	const fuseDevice = "/dev/fuse"
	addVolume(pod, corev1.VolumeMount{Name: "fuse", MountPath: fuseDevice},
		corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: fuseDevice, Type: new(corev1.HostPathCharDev)}})

	const nodeName = "MOUNTPOINT_NODE_NAME"
	main := &pod.Containers[0]
	main.Env = append(main.Env, corev1.EnvVar{Name: nodeName, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}})
	main.Args = append(main.Args, "--driver-name="+spec.DriverName, "--node-name=$("+nodeName+")",
		"--kubelet-dir="+literal(kubeletDir), "--mount-namespace="+spec.MountPods.Namespace)
	// The long grace period is for a node's shutdown, when mounters serve until the plugin exits. A failed liveness probe keeps the short one.
	main.LivenessProbe.TerminationGracePeriodSeconds = pod.TerminationGracePeriodSeconds
	pod.TerminationGracePeriodSeconds = new(int64(5 * 60))
	main.SecurityContext = &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0)), SELinuxOptions: settings.SELinuxOptions}

	return &appsv1.DaemonSet{
		ObjectMeta: objectMeta(names.ComponentNode, config.Namespace, names.Node),
		Spec: appsv1.DaemonSetSpec{
			Selector:             &metav1.LabelSelector{MatchLabels: names.ComponentNode.Labels()},
			Template:             template,
			RevisionHistoryLimit: new(int32(2)),
			// No surge: the kubelet deregisters by driver name, so the old pod's exit would deregister the new one.
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
				Type:          appsv1.RollingUpdateDaemonSetStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromString("10%")), MaxSurge: new(intstr.FromInt32(0))},
			},
		},
	}
}

func notOnFargate() *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "eks.amazonaws.com/compute-type", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"fargate"}}},
		}}},
	}}
}

// ownNodePolicy lets each plugin write the status of its own node's S3Mounts only. RBAC cannot say
// that, but a pod's token names its node.
func ownNodePolicy(namespace string) []client.Object {
	meta := objectMeta(names.ComponentNode, "", names.Node)
	return []client.Object{
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy: new(admissionv1.Fail),
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
				RuleWithOperations: admissionv1.RuleWithOperations{
					Operations: []admissionv1.OperationType{admissionv1.Update},
					Rule: admissionv1.Rule{
						APIGroups: []string{v1alpha1.GroupVersion.Group}, APIVersions: []string{v1alpha1.GroupVersion.Version}, Resources: []string{"s3mounts/status"},
					},
				},
			}}},
			MatchConditions: []admissionv1.MatchCondition{{
				Name: "node-plugin", Expression: fmt.Sprintf("request.userInfo.username == %q", userName(namespace, names.Node)),
			}},
			Validations: []admissionv1.Validation{{
				Expression: "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [oldObject.spec.nodeName]",
				Message:    "a node plugin may report only on the S3Mounts of its own node",
				Reason:     new(metav1.StatusReasonForbidden),
			}},
		}},
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}},
	}
}
