package mountpod

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/ephemeral"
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

// AWSRegion returns the region of a node that is AWS's, or "". Other clouds use the label too, some
// with names that AWS also has.
func AWSRegion(node *corev1.Node) string {
	if !strings.HasPrefix(node.Spec.ProviderID, "aws:") {
		return ""
	}
	return node.Labels[corev1.LabelTopologyRegion]
}

// Finished reports whether the pod has ended for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// ClaimName returns the name of the claim behind a pod's volume, or "" if it has none.
func ClaimName(pod *corev1.Pod, volume *corev1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, volume)
	}
	return ""
}

// Registered reports whether a node's kubelet knows the driver. csiNode may be nil.
func Registered(csiNode *storagev1.CSINode, driverName string) bool {
	return csiNode != nil && slices.ContainsFunc(csiNode.Spec.Drivers, func(driver storagev1.CSINodeDriver) bool {
		return driver.Name == driverName
	})
}
