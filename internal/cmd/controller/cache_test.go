package controller

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

func TestController(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Controller role")
}

var _ = Describe("The cache", func() {
	bulk := strings.Repeat("x", 5000)
	meta := metav1.ObjectMeta{Name: "name", Annotations: map[string]string{"bulk": bulk}}
	podWith := func(source corev1.VolumeSource, command ...string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Command: command, Env: []corev1.EnvVar{{Name: "BULK", Value: bulk}}}},
			Volumes:    []corev1.Volume{{Name: "volume", VolumeSource: source}},
		}}
	}
	emptyDir := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}

	It("holds nothing of a pod that cannot have a volume of ours", func() {
		Expect(trim(podWith(emptyDir))).To(BeFalse())
	})

	It("holds a pod of ours that has lost its labels", func() {
		Expect(trim(podWith(emptyDir, names.Binary, "mounter"))).To(BeTrue())
	})

	It("holds a node's cordon and provider", func() {
		spec := corev1.NodeSpec{Unschedulable: true, ProviderID: "aws:///zone/instance"}
		node := &corev1.Node{Spec: spec}
		trim(node)
		Expect(node.Spec).To(Equal(spec))
	})

	It("holds little of a pod with a claim, a node or a service account", func() {
		pod := podWith(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "claim"}})
		node := &corev1.Node{ObjectMeta: meta, Status: corev1.NodeStatus{Images: []corev1.ContainerImage{{Names: []string{bulk}}}}}
		account := &corev1.ServiceAccount{ObjectMeta: meta}
		Expect([]bool{trim(pod), trim(node), trim(account)}).To(HaveEach(BeTrue()))
		Expect([]int{pod.Size(), node.Size(), account.Size()}).To(HaveEach(BeNumerically("<", 200)))
	})
})

var _ = It("refuses to start without the mount pods' image", func() {
	command := Command()
	command.SetArgs([]string{})
	command.SilenceErrors, command.SilenceUsage = true, true
	Expect(command.Execute()).To(MatchError(ContainSubstring("--mounter-image is required")))
})
