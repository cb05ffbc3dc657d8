package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
)

// PodOn returns the pod on a node, a ready one if there are several, or nil.
func PodOn(pods []corev1.Pod, node string) *corev1.Pod {
	var found *corev1.Pod
	for i := range pods {
		if pod := &pods[i]; pod.Spec.NodeName == node && (found == nil || mountpod.Ready(pod)) {
			found = pod
		}
	}
	return found
}

// Trouble says why a pod is not ready, in Kubernetes' words, or returns "" if it is ready.
func Trouble(pod *corev1.Pod) string {
	switch scheduled := mountpod.Condition(pod, corev1.PodScheduled); {
	case mountpod.Ready(pod):
		return ""
	case pod.DeletionTimestamp != nil:
		return "it is being deleted"
	case scheduled.Status == corev1.ConditionFalse:
		return words(scheduled.Reason, scheduled.Message)
	case pod.Status.Reason != "":
		return words(pod.Status.Reason, pod.Status.Message)
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch state := container.State; {
		case state.Waiting != nil:
			return words(state.Waiting.Reason, state.Waiting.Message)
		case state.Terminated != nil && state.Terminated.ExitCode != 0:
			return words(state.Terminated.Reason, fmt.Sprintf("exit code %d", state.Terminated.ExitCode))
		case state.Running != nil && !container.Ready:
			return "its readiness probe does not pass"
		}
	}
	return "it is " + string(cmp.Or(pod.Status.Phase, corev1.PodPending))
}

func words(reason, message string) string {
	return strings.Trim(reason+": "+message, ": ")
}
