package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/explain"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// uploadScene is an unprivileged workload on node1, whose volume reaches the store through a proxy.
type uploadScene struct {
	proxy         *testenv.Proxy
	volume        *framework.Volume
	pod, mountPod *corev1.Pod
	mount         *v1alpha1.S3Mount
	// counted is the count of losses before the spec.
	counted int
}

func newUploadScene() *uploadScene {
	GinkgoHelper()
	s := &uploadScene{proxy: f.StartProxy()}
	s.volume = f.NewVolume(framework.WithEndpoint(s.proxy.URL))
	s.pod = f.StartPod("writer", framework.OnNode(f.Node1), framework.Mount(s.volume), framework.NonRoot())
	s.mount, s.mountPod = f.MountOf(s.pod), f.MountPodOf(s.pod)
	Eventually(func() (err error) {
		s.counted, err = countedLosses()
		return err
	}).Should(Succeed())
	return s
}

// withUnsentFiles returns a scene in which five files are closed and not stored, and the store is down.
func withUnsentFiles() *uploadScene {
	GinkgoHelper()
	s := newUploadScene()
	s.proxy.RefuseUploads()
	f.Sh(s.pod, "workload write a=1000 b=20000 c=300000 d=9000000 empty=0")
	s.proxy.Cut()
	Expect(f.S3.List(s.volume.Bucket, "")).To(BeEmpty())
	return s
}

// countedLosses adds up the counters of the node plugins.
func countedLosses() (int, error) {
	text, err := f.Metrics()
	sum := 0
	for _, match := range regexp.MustCompile(`(?m)^mountpoint_upload_losses_total\S* (\d+)$`).FindAllStringSubmatch(text, -1) {
		count, _ := strconv.Atoi(match[1]) // The pattern admits only digits.
		sum += count
	}
	return sum, err
}

func (s *uploadScene) status() (v1alpha1.S3MountStatus, error) {
	err := f.Refresh(s.mount)
	return s.mount.Status, err
}

// awaitSuccessor waits until another mount pod is ready to take over.
func (s *uploadScene) awaitSuccessor() {
	GinkgoHelper()
	Eventually(f.MountPodOf).WithArguments(s.pod).ShouldNot(HaveField("UID", s.mountPod.UID))
	f.WaitRunning(f.MountPodOf(s.pod))
}

// awaitHold ends the workload, and waits until the mount pod is kept for its files alone.
func (s *uploadScene) awaitHold() {
	GinkgoHelper()
	f.Delete(s.pod)
	Eventually(s.status).Should(And(
		HaveField("Reason", names.ReasonUploadsPending), HaveField("HeldPods", ConsistOf(HaveField("UID", s.mountPod.UID)))))
}

// expectAllStored brings the store back. Every file must arrive, and no loss may keep the S3Mount.
func (s *uploadScene) expectAllStored() {
	GinkgoHelper()
	s.proxy.Restore()
	for name, size := range map[string]int64{"a": 1000, "b": 20000, "c": 300000, "d": 9000000, "empty": 0} {
		Eventually(f.Whole).WithArguments(s.volume.Bucket, name, size).Should(Succeed())
	}
}

func (s *uploadScene) expectNoLoss() {
	GinkgoHelper()
	expectNothingMounted(s.pod)
	Eventually(f.Mounts).Should(BeEmpty(), "an S3Mount stays while it has a loss to report")
	Expect(f.EventText(s.pod)).NotTo(ContainSubstring(names.ReasonUploadsLost))
}

// expectLoss checks each place in which a loss shows once its workload has gone, and then marks it as seen.
func (s *uploadScene) expectLoss(cause string) {
	GinkgoHelper()
	s.proxy.Restore()
	f.Delete(s.pod)
	Eventually(f.MountPods).Should(BeEmpty())
	Eventually(s.status).Should(And(HaveField("Phase", v1alpha1.MountReleased), HaveField("HeldPods", BeEmpty()),
		HaveField("Losses", ConsistOf(HaveField("Message", And(ContainSubstring(s.mountPod.Name), ContainSubstring(cause)))))))
	Expect(countedLosses()).To(Equal(s.counted + 1))
	Expect(f.CLI("status")).To(And(HaveField("ExitCode", 1), HaveField("Stdout", ContainSubstring(s.mountPod.Name))))
	claim := "pvc/" + s.volume.Claim.Name
	explained := f.CLI("explain", claim, "-n", f.Namespace, "-o", "json")
	Expect(explained).To(And(HaveField("ExitCode", 1), HaveField("Stdout", And(ContainSubstring(names.ReasonUploadsLost), ContainSubstring(cause)))))

	By("marking the loss as seen")
	runAdvice(explained.Stdout, v1alpha1.AnnotationLossesSeen)
	Eventually(f.Mounts).Should(BeEmpty())
	Eventually(f.CLI).WithArguments("status").Should(HaveField("ExitCode", 0))
}

// runAdvice runs the kubectl command in text that sets an annotation.
func runAdvice(text, annotation string) {
	GinkgoHelper()
	command := regexp.MustCompile(`kubectl (annotate s3mount \S+( --overwrite)? ` + annotation + `=[\w:-]+( --overwrite)?)`).FindStringSubmatch(text)
	Expect(command).NotTo(BeEmpty(), "no command sets %s in: %s", annotation, text)
	f.Kubectl(strings.Fields(command[1])...)
}

func evict(mountPod *corev1.Pod) {
	GinkgoHelper()
	Expect(f.Evict(mountPod)).To(Succeed())
}

func reboot(node *framework.Node, whileDown func()) {
	GinkgoHelper()
	f.Stop(node.Machine())
	whileDown()
	f.Start(node.Machine())
	node.WaitForKubelet()
}

var _ = Describe("A mount pod with unsent files", framework.RcloneOnly, func() {
	It("keeps its workload while its engine is frozen, so that no append is lost", func() {
		s := newUploadScene()
		s.proxy.RefuseUploads()
		f.Sh(s.pod, "echo one >>/data/log")
		engine := f.EngineProcess(s.mountPod)
		engine.Signal(syscall.SIGSTOP)
		s.proxy.Restore()
		evict(s.mountPod)
		Eventually(f.EventText).WithArguments(s.pod).Should(MatchRegexp(names.ReasonMoveDelayed + "|" + names.ReasonMountMoved))

		// On the frozen engine the append waits. On another it would be stored by the time that this one goes on.
		time.AfterFunc(3*time.Second, func() { _ = engine.TrySignal(syscall.SIGCONT) })
		f.Sh(s.pod, "echo two >>/data/log")
		Eventually(f.Gone).WithArguments(s.mountPod).Should(BeTrue())
		f.Sh(s.pod, "echo three >>/data/log")
		s.expectNoLoss()
		Expect(f.S3.Get(s.volume.Bucket, "log")).To(WithTransform(func(log []byte) string { return string(log) }, Equal("one\ntwo\nthree\n")))
	})

	It("is kept when it crashes again and again", func() {
		s := withUnsentFiles()
		for crashes := 1; crashes <= 2; crashes++ {
			killMounter(s.mountPod)
			Eventually(func() (int, error) {
				restarts, err := f.Restarts(s.mountPod)
				if err == nil && s.mountPod.DeletionTimestamp == nil {
					return restarts, nil
				}
				return restarts, StopTrying(fmt.Sprint("the mount pod was given up after crash ", crashes)).Wrap(err)
			}).Should(Equal(crashes))
		}
		s.expectAllStored()
		s.expectNoLoss()
	})

	DescribeTable("gets the next engine, and hands over only once the files are stored", func(replace func(mountPod *corev1.Pod)) {
		s := withUnsentFiles()
		replace(s.mountPod)
		s.awaitSuccessor()
		killEngine(s.mountPod)
		// An engine starts only if it can list the bucket, and a failed start is no reason to try the other pod.
		f.WaitForEvent(s.pod, names.ReasonRepairFailed)
		s.proxy.RefuseUploads()
		f.WaitForEvent(s.pod, names.ReasonMountRepaired)
		Expect(f.Sh(s.pod, "ls /data")).To(Equal("a\nb\nc\nd\nempty\n"))
		Consistently(s.status, 2*time.Second).Should(HaveField("ServingPod", s.mountPod.UID))

		s.expectAllStored()
		f.WaitForEvent(s.pod, names.ReasonMountMoved)
		Eventually(f.Gone).WithArguments(s.mountPod).Should(BeTrue())
		s.expectNoLoss()
	},
		Entry("after an eviction", evict),
		Entry("in a live upgrade", func(*corev1.Pod) { f.EditCluster(upgradeLive) }),
	)

	It("sends them after a reboot that its workload did not outlast", func() {
		s := withUnsentFiles()
		Expect(f.Client.Delete(context.Background(), s.pod)).To(Succeed())
		reboot(f.Node1, s.proxy.Restore)
		s.expectAllStored()
		s.expectNoLoss()
	})

	It("outlasts its workload, says so, and sends them after a reboot", framework.Long, func() {
		s := withUnsentFiles()
		s.awaitHold()
		expectDiagnosis("pvc/"+s.volume.Claim.Name, wantedCause{explain.LinkUploads, names.ReasonUploadsPending, s.mountPod.Name, v1alpha1.AnnotationDiscardUploads}, asAdmin)
		reboot(f.Node1, func() {})
		Eventually(f.Restarts).WithArguments(s.mountPod).ShouldNot(BeZero())
		s.expectAllStored()
		s.expectNoLoss()
	})

	It("is given up by the command in its status, after its workload has gone", framework.Long, func() {
		s := withUnsentFiles()
		s.awaitHold()
		runAdvice(s.mount.Status.Fix, v1alpha1.AnnotationDiscardUploads)
		Eventually(f.Gone).WithArguments(s.mountPod).Should(BeTrue())
		s.expectLoss("an admin has given them up")
		Expect(f.S3.List(s.volume.Bucket, "")).To(BeEmpty())
	})

	DescribeTable("leaves a lasting report, and its workload gets another", func(destroy func(*uploadScene), cause string) {
		s := withUnsentFiles()
		destroy(s)
		Eventually(s.status).Should(HaveField("Losses", Not(BeEmpty())))
		s.proxy.Restore()
		Eventually(f.TrySh).WithArguments(s.pod, "echo later >/data/later; ls /data").Should(Equal("later\n"))
		s.expectLoss(cause)
		Expect(f.S3.List(s.volume.Bucket, "")).To(ConsistOf("later"))
	},
		Entry("when an admin gives it up", func(s *uploadScene) {
			f.Kubectl("annotate", "s3mount", s.mount.Name, v1alpha1.AnnotationDiscardUploads+"="+s.mountPod.Name)
		}, "an admin has given them up"),
		Entry("when it is deleted by force", func(s *uploadScene) { forceDelete(s.mountPod) }, "which has gone"),
		Entry("when its container crashes after an eviction", func(s *uploadScene) {
			evict(s.mountPod)
			s.awaitSuccessor()
			killMounter(s.mountPod)
		}, "which has gone"),
	)
})

var _ = It("The crash of a Mountpoint that is finishing its uploads leaves a lasting report", framework.MountpointOnly, func() {
	s := newUploadScene()
	f.Sh(s.pod, "workload write -hold-until=/tmp/go open=1000 >/dev/null 2>&1 &")
	Eventually(f.TrySh).WithArguments(s.pod, "test -e /tmp/go.waiting").Should(BeEmpty())
	evict(s.mountPod)
	f.WaitForEvent(s.pod, names.ReasonMountMoved)
	killEngine(s.mountPod)
	f.WaitForEvent(s.pod, names.ReasonUploadsLost)
	s.expectLoss("was finishing its work")
	Expect(f.S3.List(s.volume.Bucket, "")).To(BeEmpty())
})
