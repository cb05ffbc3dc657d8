package controller

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/leancache"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// cacheOptions describes the controller's cache. Its Pods, Nodes, CSINodes and ServiceAccounts are
// partial, so they may be patched but never updated. Other kinds lose only their managed fields.
func cacheOptions(namespace string) cache.Options {
	own := cache.ByObject{Namespaces: map[string]cache.Config{namespace: {}}}
	return cache.Options{
		NewInformer: leancache.NewInformer(trim),
		ByObject:    map[client.Object]cache.ByObject{&appsv1.DaemonSet{}: own},
	}
}

func trim(object runtime.Object) bool {
	switch object := object.(type) {
	case *corev1.Pod:
		return trimPod(object)
	case *corev1.Node:
		trimNode(object)
	case *storagev1.CSINode:
		object.ObjectMeta = identity(&object.ObjectMeta)
	case *corev1.ServiceAccount:
		role := object.Annotations[names.AnnotationRoleARN]
		*object = corev1.ServiceAccount{ObjectMeta: identity(&object.ObjectMeta)}
		if role != "" {
			object.Annotations = map[string]string{names.AnnotationRoleARN: role}
		}
	}
	return true
}

func identity(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion,
		CreationTimestamp: meta.CreationTimestamp, DeletionTimestamp: meta.DeletionTimestamp,
	}
}

func trimNode(node *corev1.Node) {
	trimmed := corev1.Node{ObjectMeta: identity(&node.ObjectMeta), Spec: corev1.NodeSpec{Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable, ProviderID: node.Spec.ProviderID}}
	trimmed.Labels, trimmed.Status.NodeInfo.KubeletVersion = node.Labels, node.Status.NodeInfo.KubeletVersion
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			trimmed.Status.Conditions = []corev1.NodeCondition{{Type: condition.Type, Status: condition.Status}}
		}
	}
	*node = trimmed
}

// trimPod keeps our own pods and those that could have a volume of ours.
func trimPod(pod *corev1.Pod) bool {
	trimmed := corev1.Pod{ObjectMeta: identity(&pod.ObjectMeta)}
	trimmed.OwnerReferences = pod.OwnerReferences
	trimmed.Spec = workloadSpec(&pod.Spec)
	trimmed.Status = corev1.PodStatus{Phase: pod.Status.Phase}
	switch {
	case isOurs(pod):
		trimmed.Labels, trimmed.Annotations = pod.Labels, pod.Annotations
		trimmed.Status.Reason, trimmed.Status.Message = pod.Status.Reason, pod.Status.Message
		trimmed.Status.Conditions = conditions(pod, corev1.PodReadyToStartContainers, corev1.PodReady, corev1.PodScheduled, corev1.DisruptionTarget)
		trimmed.Status.InitContainerStatuses, trimmed.Status.ContainerStatuses = states(pod.Status.InitContainerStatuses), states(pod.Status.ContainerStatuses)
	case len(trimmed.Spec.Volumes) > 0:
		trimmed.Status.Conditions = conditions(pod, corev1.PodReadyToStartContainers)
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if status.User != nil && status.User.Linux != nil && status.User.Linux.UID != 0 {
				trimmed.Status.ContainerStatuses = append(trimmed.Status.ContainerStatuses, corev1.ContainerStatus{Name: status.Name, User: status.User})
			}
		}
	default:
		return false
	}
	*pod = trimmed
	return true
}

func states(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	var kept []corev1.ContainerStatus
	for _, status := range statuses {
		kept = append(kept, corev1.ContainerStatus{
			Name: status.Name, Ready: status.Ready, State: status.State, LastTerminationState: status.LastTerminationState, RestartCount: status.RestartCount,
		})
	}
	return kept
}

// isOurs also looks at the command, which unlike a label cannot be taken off a pod.
func isOurs(pod *corev1.Pod) bool {
	return pod.Labels[names.LabelName] == names.Binary || slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return len(c.Command) > 0 && c.Command[0] == names.Binary
	})
}

func conditions(pod *corev1.Pod, types ...corev1.PodConditionType) []corev1.PodCondition {
	var kept []corev1.PodCondition
	for _, condition := range pod.Status.Conditions {
		if slices.Contains(types, condition.Type) {
			kept = append(kept, condition)
		}
	}
	return kept
}

// workloadSpec keeps what decides a pod's mounts. Containers of all kinds end up in one list.
func workloadSpec(spec *corev1.PodSpec) corev1.PodSpec {
	kept := corev1.PodSpec{NodeName: spec.NodeName}
	for _, volume := range spec.Volumes {
		if volume.Ephemeral != nil {
			volume.Ephemeral = &corev1.EphemeralVolumeSource{}
		}
		if volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil || volume.CSI != nil {
			kept.Volumes = append(kept.Volumes, volume)
		}
	}
	if len(kept.Volumes) == 0 {
		return kept
	}
	kept.ServiceAccountName, kept.SchedulingGates = spec.ServiceAccountName, spec.SchedulingGates
	if s := spec.SecurityContext; s != nil && (s.FSGroup != nil || s.RunAsUser != nil || s.RunAsNonRoot != nil) {
		kept.SecurityContext = &corev1.PodSecurityContext{FSGroup: s.FSGroup, RunAsUser: s.RunAsUser, RunAsNonRoot: s.RunAsNonRoot}
	}
	add := func(name string, mounts []corev1.VolumeMount, s *corev1.SecurityContext) {
		container := corev1.Container{Name: name, VolumeMounts: mounts}
		if s != nil && (s.RunAsUser != nil || s.RunAsNonRoot != nil) {
			container.SecurityContext = &corev1.SecurityContext{RunAsUser: s.RunAsUser, RunAsNonRoot: s.RunAsNonRoot}
		}
		kept.Containers = append(kept.Containers, container)
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		add(container.Name, container.VolumeMounts, container.SecurityContext)
	}
	for _, container := range spec.EphemeralContainers {
		add(container.Name, container.VolumeMounts, container.SecurityContext)
	}
	return kept
}
