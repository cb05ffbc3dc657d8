package mountpod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Condition returns the pod's condition of the given type, whose status is empty if there is none.
func Condition(pod *corev1.Pod, conditionType corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == conditionType {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// Ready reports whether the pod is Ready and not being deleted.
func Ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// NodeReady reports whether the node is Ready.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}
