package chaos

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/chaos/ledger"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// act does an action and names its victim, or returns "" if there was none. It does not wait for
// the driver to recover, so faults overlap.
func (r *run) act(action ledger.Action) string {
	return map[ledger.Action]func() string{
		ledger.ReplaceWorkload: r.replaceWorkload,
		ledger.ReplaceClaim:    r.replaceClaim,
		ledger.KillEngine:      func() string { return r.kill(r.mountPods(), framework.Process.IsEngine) },
		ledger.KillMounter:     r.killMounter,
		ledger.DeleteMountPod:  r.deleteMountPod,
		ledger.KillPlugin:      func() string { return r.killComponent(names.ComponentNode) },
		ledger.KillController:  func() string { return r.killComponent(names.ComponentController) },
		ledger.KillOperator:    func() string { return r.killComponent(names.ComponentOperator) },
		ledger.KillKubelet:     r.killKubelet,
		ledger.KillAPIServer:   killAPIServer,
		ledger.CutS3:           r.cutS3,
		ledger.Drain:           r.drain,
		ledger.Upgrade:         r.upgrade,
	}[action]()
}

func isOurBinary(process framework.Process) bool { return process.Name() == names.Binary }

// kill sends SIGKILL to a matching process of one of the pods.
func (r *run) kill(pods []corev1.Pod, matches func(framework.Process) bool) string {
	for _, i := range r.random.Perm(len(pods)) {
		for _, process := range f.Processes(&pods[i]) {
			if matches(process) && process.TrySignal(syscall.SIGKILL) == nil {
				return pods[i].Name + " on " + pods[i].Spec.NodeName
			}
		}
	}
	return ""
}

func (r *run) killComponent(component names.Component) string {
	pods, err := f.ComponentPods(component)
	Expect(err).NotTo(HaveOccurred())
	return r.kill(pods, isOurBinary)
}

func (r *run) mountPods() []corev1.Pod {
	pods, err := f.MountPods()
	Expect(err).NotTo(HaveOccurred())
	return pods
}

// doomMountPod picks a mount pod, and notes that its write cache is about to be lost.
func (r *run) doomMountPod() *corev1.Pod {
	mounts, err := f.Mounts()
	Expect(err).NotTo(HaveOccurred())
	pods := r.mountPods()
	for _, p := range r.random.Perm(len(pods)) {
		pod := &pods[p]
		if m := slices.IndexFunc(mounts, func(m v1alpha1.S3Mount) bool { return m.Name == pod.Labels[names.LabelMount] }); m >= 0 {
			where := place{mounts[m].Spec.Source.VolumeName, mounts[m].Spec.NodeName}
			// The kubelet stops the pod a little later, and a new workload can join it meanwhile.
			r.losses[where] = append(r.losses[where], ledger.Loss{Created: pod.CreationTimestamp.Time, Lost: time.Now().Add(10 * time.Second)})
			return pod
		}
	}
	return nil
}

// killMounter counts as a loss, since a mount pod that goes into back-off is replaced.
func (r *run) killMounter() string {
	pod := r.doomMountPod()
	if pod == nil {
		return ""
	}
	return r.kill([]corev1.Pod{*pod}, isOurBinary)
}

func (r *run) deleteMountPod() string {
	pod := r.doomMountPod()
	if pod == nil {
		return ""
	}
	Expect(client.IgnoreNotFound(f.Client.Delete(ctx, pod, client.GracePeriodSeconds(0)))).To(Succeed())
	return pod.Name + " on " + pod.Spec.NodeName
}

func (r *run) killKubelet() string {
	node := pick(r.random, f.Nodes())
	f.Kill(node.Kubelet())
	return node.Name
}

// killAPIServer waits for the next one, which the run itself needs.
func killAPIServer() string {
	f.Kill(framework.APIServer)
	f.WaitForAPIServer()
	return string(framework.APIServer)
}

func (r *run) cutS3() string {
	outage := time.Duration(2+r.random.IntN(14)) * time.Second
	r.proxy.Cut()
	time.AfterFunc(outage, r.proxy.Restore)
	return fmt.Sprint("for ", outage)
}

// drain gives up after a while, so that some drains are called off halfway. The workloads are bare
// pods, hence --force.
func (r *run) drain() string {
	node := pick(r.random, f.Nodes())
	patience := time.Duration(3+r.random.IntN(15)) * time.Second
	_, err := f.TryKubectl("drain", node.Name, "--ignore-daemonsets", "--delete-emptydir-data", "--force", "--timeout", patience.String())
	f.Kubectl("uncordon", node.Name)
	if err != nil {
		return fmt.Sprint(node.Name, ", called off after ", patience)
	}
	return node.Name
}

func (r *run) upgrade() string {
	GinkgoHelper()
	r.upgrades++
	image := []string{framework.Image, framework.NextImage}[r.upgrades%2]
	policy := pick(r.random, []v1alpha1.UpgradePolicy{v1alpha1.UpgradeOnNextMount, v1alpha1.UpgradeLive})
	f.EditCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.Upgrade = policy })
	f.InstallOperator(image, framework.OperatorNamespace)
	return fmt.Sprint("to ", image, ", ", policy)
}
