package mountpod_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
)

var _ = Describe("A mount pod that runs on after its deletion", func() {
	onTwoNodes()

	It("is ended if that came as it started, and it serves no mount", func() {
		newVolume("data")
		abandoned := newPod("abandoned", node1, "data")
		orphan := runMountPod(mountOf(abandoned))
		_, serving := serve(newPod("served", node2, "data"))
		controller.Stop()
		k8s.Remove(abandoned)
		spare, oldSpare := k8s.NewSpare(cluster, node1), k8s.NewSpare(cluster, node1)
		for pod, age := range map[*corev1.Pod]time.Duration{orphan: 5 * time.Second, spare: 5 * time.Second, serving: 5 * time.Second, oldSpare: time.Hour} {
			status := sim.Running()
			status.ContainerStatuses = []corev1.ContainerStatus{{
				Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(-age))}},
			}}
			k8s.SetStatus(pod, status)
			Expect(k8s.Delete(ctx, pod)).To(Succeed())
		}
		startController()

		grace := func(pod *corev1.Pod) (time.Duration, error) {
			err := k8s.Refresh(pod)
			return time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second, err
		}
		for _, pod := range []*corev1.Pod{orphan, spare} {
			Eventually(grace).WithArguments(pod).Should(Equal(time.Second))
		}
		for _, pod := range []*corev1.Pod{serving, oldSpare} {
			Consistently(grace).WithArguments(pod).Should(Equal(24 * time.Hour))
		}
	})
})
