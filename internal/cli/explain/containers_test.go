package explain

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

func (s *scene) waitsWith(reason, message string) *scene {
	s.pod.Status = corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{
		Name: "app", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
	}}}
	return s
}

func (s *scene) listedTwiceOn(kubelet string) *scene {
	s.addVolume("again").Storage = s.Storage
	s.host.Node.Value.Status.NodeInfo.KubeletVersion = kubelet
	return s.waitsWith("ContainerCreating", "")
}

var _ = Describe("A pod whose volume is mounted", func() {
	DescribeTable("is not healthy with", func(reason, cause string, spoil func(*scene)) {
		s := newScene()
		spoil(s)
		report := s.diagnose()
		Expect(report.Verdict).To(Equal(Problem))
		Expect(report.Volumes[0].Problem).To(And(HaveField("Reason", reason), HaveField("Cause", ContainSubstring(cause)), HaveField("Fix", Not(BeEmpty()))))
	},
		Entry("one claim in two volumes", names.ReasonClaimListedTwice, `"data" and "again"`, func(s *scene) { s.listedTwiceOn("v1.34.3-eks-1") }),
		Entry("the same, to a tenant", names.ReasonClaimListedTwice, "same claim", func(s *scene) {
			s.listedTwiceOn("").tenant().told(time.Minute, names.ReasonClaimListedTwice, "data-pv", problem.New(names.ReasonClaimListedTwice, "same claim"))
		}),
		Entry("a missing image", reasonContainerFailed, "ErrImagePull", func(s *scene) { s.waitsWith("ErrImagePull", "not found") }),
		Entry("a subPath that cannot be made", reasonSubPathFailed, "subPath", func(s *scene) {
			s.waitsWith("CreateContainerConfigError", `failed to create subPath directory for volumeMount "data" of container "app"`)
		}),
		Entry("a crash loop", reasonContainerFailed, "exit code 3", func(s *scene) {
			s.waitsWith("CrashLoopBackOff", "").pod.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 3}
		}),
		Entry("no sandbox", "SandboxFailed", "no address", func(s *scene) {
			s.waitsWith("ContainerCreating", "").event(time.Minute, "FailedCreatePodSandBox", "no address")
		}),
		Entry("an image whose user is kept out", names.ReasonNoAccess, "uid 1000", func(s *scene) {
			s.pod.Status.ContainerStatuses[0].User = &corev1.ContainerUser{Linux: &corev1.LinuxContainerUser{UID: 1000}}
		}),
		Entry("the same, to a tenant", names.ReasonNoAccess, "kept out", func(s *scene) {
			s.tenant().told(time.Minute, names.ReasonNoAccess, "data-pv", problem.New(names.ReasonNoAccess, "kept out"))
		}),
	)

	It("is not blamed for a claim in two volumes where the kubelet can mount that", func() {
		Expect(newScene().listedTwiceOn("v1.35.0").diagnose().Verdict).To(Equal(Unknown))
	})

	It("leaves its claim healthy when its image is missing", func() {
		s := newScene().waitsWith("ErrImagePull", "not found")
		s.Claim = s.Storage
		Expect(s.diagnose().Verdict).To(Equal(Healthy))
	})
})
