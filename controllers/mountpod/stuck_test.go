package mountpod

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

var _ = It("words a failing init container in one way, whether it has ended, waits or runs again", func() {
	exit := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 3}}
	pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
		Name: "mounter", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "PodInitializing"}},
	}}}}
	pod.Name = "mp"
	for _, state := range []corev1.ContainerState{
		exit, {Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "back-off 20s"}}, {Running: &corev1.ContainerStateRunning{}},
	} {
		pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "mesh", State: state, LastTerminationState: exit}}
		Expect(waiting(pod).problem.Cause).To(Equal(`mount pod mp cannot start: its init container "mesh", which admission has added, fails (Error, exit code 3)`))
	}
	pod.Status.InitContainerStatuses[0].Ready = true
	Expect(waiting(pod)).To(BeZero())
})
