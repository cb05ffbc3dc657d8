package framework

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// MountPodLogs returns what every mount pod of the cluster has printed, those that have gone too.
func (f *Framework) MountPodLogs() string {
	var text strings.Builder
	for _, file := range f.recorder.podLogs(MountNamespace + "_*") {
		text.WriteString(containerOutput(file))
	}
	return text.String()
}

// Evict evicts a pod as a drain does, and does not wait.
func (f *Framework) Evict(pod *corev1.Pod) error {
	return f.Client.SubResource("eviction").Create(background, pod, &policyv1.Eviction{})
}
