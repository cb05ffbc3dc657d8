package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

func upgradeLive(spec *v1alpha1.MountpointClusterSpec) {
	spec.MountPods.Upgrade, spec.MountPods.Image = v1alpha1.UpgradeLive, framework.NextImage
}

func mountPodImage(workload *corev1.Pod) string {
	return f.MountPodOf(workload).Spec.Containers[0].Image
}

func appSelector(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

// runningPodOf waits for the pod on node1 that a controller makes from f.PodTemplate(name).
func runningPodOf(name string) *corev1.Pod {
	GinkgoHelper()
	var pods corev1.PodList
	Eventually(func() ([]corev1.Pod, error) {
		err := f.Client.List(context.Background(), &pods, client.InNamespace(f.Namespace),
			client.MatchingLabels{"app": name}, client.MatchingFields{"spec.nodeName": f.Node1.Name})
		return pods.Items, err
	}).Should(HaveLen(1))
	f.WaitRunning(&pods.Items[0])
	return &pods.Items[0]
}

func startReplica(name string, options ...framework.PodOption) *corev1.Pod {
	GinkgoHelper()
	template := f.PodTemplate(name, append(options, framework.OnNode(f.Node1), framework.NonRoot())...)
	f.Create(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DeploymentSpec{Selector: appSelector(name), Template: template}})
	return runningPodOf(name)
}

func drainCommand(timeout string) *exec.Cmd {
	return exec.Command("kubectl", "drain", f.Node1.Name, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout="+timeout)
}

var _ = Describe("A live mount", func() {
	It("is upgraded with no failed read, and files that are open arrive whole", func() {
		reader, volume := startReader("reader")
		other, _ := startReader("other")
		writer := f.StartPod("writer", framework.OnNode(f.Node1), framework.Mount(volume), framework.NonRoot(), framework.Once(),
			framework.Shell("workload write -hold-until=/tmp/go big=20000000 small=1000 empty=0; touch /tmp/done; exec workload idle"))
		Eventually(f.TrySh).WithArguments(writer, "test -e /tmp/go.waiting && ls /proc/*/fd -l | grep -c /data/").Should(Equal("3\n"))
		old := f.MountPodOf(reader)

		f.EditCluster(upgradeLive)
		for _, pod := range []*corev1.Pod{reader, other, writer} {
			f.WaitForEvent(pod, names.ReasonMountMoved)
			Expect(mountPodImage(pod)).To(Equal(framework.NextImage))
			Expect(generation(pod)).To(Equal(2))
		}
		By("keeping the old engine while files are open on it")
		Consistently(f.Gone, 3*time.Second).WithArguments(old).Should(BeFalse())
		f.Sh(writer, "touch /tmp/go")
		Eventually(f.Gone).WithArguments(old).Should(BeTrue())
		Expect(f.Acks(writer)).To(HaveLen(3))
		expectAcksWhole(writer, volume)
		for _, pod := range []*corev1.Pod{reader, other} {
			Expect(f.WaitForProgress(pod)).To(HaveField("Errors", 0))
			Expect(f.Restarts(pod)).To(BeZero())
		}
		Expect(f.MountOf(reader).Status.Repairs).To(BeZero())
	})

	It("stays on rclone while a file keeps changing, so that no append is lost", framework.RcloneOnly, func() {
		volume := f.NewVolume()
		logger := f.StartPod("logger", framework.OnNode(f.Node1), framework.Mount(volume), framework.NonRoot(), framework.Once(),
			framework.Shell("until [ -e /tmp/stop ]; do echo $((i+=1)) | tee -a /tmp/log >>/data/log; sleep 0.1; done; exec workload idle"))
		f.EditCluster(upgradeLive)
		Eventually(f.EventText).WithArguments(logger).Should(MatchRegexp(names.ReasonMoveDelayed + ": .*: log"))
		Eventually(f.MountOf).WithArguments(logger).Should(HaveField("Status.LiveUpgradeBlocker", ContainSubstring("rclone")))
		f.Sh(logger, "touch /tmp/stop")
		f.WaitForEvent(logger, names.ReasonMountMoved)
		Expect(f.S3.Get(volume.Bucket, "log")).To(BeEquivalentTo(f.Sh(logger, "cat /tmp/log")))
	})

	It("loses no append of pods that write without a pause, with or without a subPath", framework.RcloneOnly, framework.S3FSOnly, func() {
		volume := f.NewVolume()
		// A new log begins every eight lines, so that the queue is never empty and no file lingers.
		script := framework.Shell(`until [ -e /tmp/stop ]; do i=$((i+1)); echo $i >>/data/log-$((i/8)) && echo $i >>/tmp/log || touch /tmp/failed; sleep 0.1; done; touch /tmp/done; exec workload idle`)
		loggers := map[string]*corev1.Pod{
			"":     f.StartPod("logger", framework.OnNode(f.Node1), framework.Mount(volume), framework.NonRoot(), framework.Once(), script),
			"sub/": f.StartPod("sub", framework.OnNode(f.Node1), framework.MountAt(volume, corev1.VolumeMount{MountPath: framework.DataDir, SubPath: "sub"}), framework.NonRoot(), framework.Once(), script),
		}
		old := f.MountPodOf(loggers[""])
		f.EditCluster(upgradeLive)
		Eventually(f.Gone).WithArguments(old).Should(BeTrue())
		for prefix, logger := range loggers {
			written := f.Sh(logger, "touch /tmp/stop; until [ -e /tmp/done ]; do sleep 0.1; done; test ! -e /tmp/failed && cat /tmp/log")
			Eventually(func() (all string) {
				for i := range strings.Count(written, "\n")/8 + 1 {
					content, _ := f.S3.Get(volume.Bucket, fmt.Sprint(prefix, "log-", i))
					all += string(content)
				}
				return all
			}).Should(Equal(written))
		}
	})

	It("is not upgraded on a kernel that cannot mount beneath, and a condition says so", framework.Long, func() {
		f.UpdateCluster(stackMounts)
		reader, _ := startReader("reader")
		f.UpdateCluster(upgradeLive)
		Eventually(func() []metav1.Condition { return f.Cluster().Status.Conditions }).
			Should(ContainElement(HaveField("Message", ContainSubstring("cannot mount beneath"))))
		Expect(mountPodImage(reader)).To(Equal(framework.Image))
	})

	DescribeTable("outlasts a drain", framework.Long, func(change func(*v1alpha1.MountpointClusterSpec)) {
		f.UpdateCluster(change)
		slow, daemons := f.NewVolume(), f.NewVolume()
		f.S3.Put(daemons.Bucket, "file", []byte("root"))
		writer := startReplica("writer", framework.Mount(slow), framework.Workload("write-loop", "-linger=60s"), framework.Grace(90*time.Second))
		f.Create(&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "daemon"}, Spec: appsv1.DaemonSetSpec{
			Selector: appSelector("daemon"),
			Template: f.PodTemplate("daemon", framework.OnNode(f.Node1), framework.Mount(daemons), framework.Workload("read"), framework.NonRoot(),
				framework.MountSource(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, corev1.VolumeMount{MountPath: "/data/tmp"})),
		}})
		daemon := runningPodOf("daemon")
		f.WaitForProgress(writer)

		began := time.Now()
		Expect(framework.RunCommand(drainCommand("3m"))).To(HaveField("ExitCode", 0))
		Expect(time.Since(began)).To(BeNumerically(">", time.Minute))
		Expect(f.Logs(writer)).NotTo(ContainSubstring("failing"))
		expectAcksWhole(writer, slow)
		Expect(f.WaitForProgress(daemon)).To(HaveField("Errors", 0))
		Expect(generation(daemon)).To(Equal(2))
		f.Sh(daemon, "echo x >/data/tmp/x; grep ' /data/tmp ' /proc/self/mountinfo")
		Expect(f.S3.List(daemons.Bucket, "")).NotTo(ContainElement("tmp/x"))
	},
		Entry("for a workload that writes long after SIGTERM, and for a DaemonSet's", func(*v1alpha1.MountpointClusterSpec) {}),
		Entry("also on a kernel that cannot mount beneath", stackMounts),
	)

	It("stays with a workload that a disruption budget holds, and after an uncordon in mid-drain", framework.Long, func() {
		volume := f.NewVolume()
		f.S3.Put(volume.Bucket, "file", []byte("root"))
		held := startReplica("held", framework.Mount(volume), framework.Workload("read"))
		f.Create(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "held"},
			Spec: policyv1.PodDisruptionBudgetSpec{Selector: appSelector("held"), MinAvailable: new(intstr.FromInt32(1))}})
		old := f.MountPodOf(held)

		Expect(framework.RunCommand(drainCommand("15s"))).To(HaveField("Stderr", ContainSubstring("disruption budget")))
		Eventually(f.Gone).WithArguments(old).Should(BeTrue())
		Expect(f.WaitForProgress(held)).To(HaveField("Errors", 0))
		f.Kubectl("uncordon", f.Node1.Name)
		startReader("newcomer")
		crash(held)
	})

	It("comes back after its node's reboot, and pods deleted meanwhile end", framework.Long, func() {
		s := newScene()
		deleted, _ := startReader("deleted")
		f.Stop(f.Node1.Machine())
		Expect(f.Client.Delete(context.Background(), deleted)).To(Succeed())
		f.Start(f.Node1.Machine())
		f.Node1.WaitForKubelet()

		Eventually(f.Gone).WithArguments(deleted).Should(BeTrue())
		Eventually(s.run).WithArguments("nested", "echo kept >/data/deep/shm/kept").Should(BeEmpty())
		s.expectHealed()
		expectNothingMounted(s.app, s.reader)
	})

	It("whose engine is frozen is reported, delays no other, and lets its workload go", framework.Long, func() {
		volume := f.NewVolume()
		// With a file open, the workload's exit waits for the engine, and not even SIGKILL ends that.
		stuck := f.StartPod("stuck", framework.OnNode(f.Node1), framework.Mount(volume), framework.NonRoot(),
			framework.Workload("write", "-hold-until=/tmp/go", "open=1000"))
		Eventually(f.TrySh).WithArguments(stuck, "test -e /tmp/go.waiting").Should(BeEmpty())
		engine := f.EngineProcess(f.MountPodOf(stuck))
		engine.Signal(syscall.SIGSTOP)
		f.WaitForEvent(stuck, names.ReasonEngineUnresponsive)
		Expect(f.MountOf(stuck).Status.Phase).To(Equal(v1alpha1.MountUnresponsive))

		other, _ := startReader("other")
		crash(other)
		f.Delete(other)
		Expect(f.EngineProcess(f.MountPodOf(stuck)).PID).To(Equal(engine.PID), "a slow engine is not killed")

		expectNothingMounted(stuck)
		lost := ContainSubstring(fmt.Sprint(names.ReasonUploadsLost, ": "))
		if framework.Engine() == v1alpha1.EngineRclone {
			lost = Not(lost) // What it had taken is on its disk, from which the next engine sends it.
		}
		Expect(f.EventText(stuck)).To(lost)
	})
})
