package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/chaos/ledger"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// target is a mount pod, and where it serves.
type target struct {
	pod   *corev1.Pod
	place place
}

// take does a step. It does not wait for the driver to recover, so steps overlap too.
func (r *run) take(step ledger.Step) {
	time.Sleep(step.Pause)
	r.random = rand.New(rand.NewPCG(step.Seed, 0))
	r.aim()
	if step.Outage != ledger.NoOutage {
		r.beginOutage(step.Outage)
		defer r.endOutageIn(time.Duration(1+r.random.IntN(12)) * time.Second)
	}
	r.note(string(step.Actions[0]), r.act(step.Actions[0]))
	time.Sleep(step.Gap)
	r.note(string(step.Actions[1]), r.act(step.Actions[1]))
}

func (r *run) note(what, victim string) {
	if victim != "" {
		r.done[what]++
	}
	GinkgoWriter.Printf("%s %s: %s\n", time.Now().Format("15:04:05.000"), what, cmp.Or(victim, "there was none"))
}

// aim picks a mount pod that serves a workload. If none does for a while, the last target stays.
func (r *run) aim() {
	var targets []target
	waitUpTo(10*time.Second, func() bool {
		pods := r.mountPods()
		for _, mount := range mounts() {
			if i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.UID == mount.Status.ServingPod }); i >= 0 {
				targets = append(targets, target{&pods[i], placeOf(&mount)})
			}
		}
		return len(targets) > 0
	})
	// Pods that are being deleted serve for long after a fault, and would draw most of the later ones.
	if staying := slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return t.pod.DeletionTimestamp != nil }); len(staying) > 0 && r.random.IntN(4) > 0 {
		targets = staying
	}
	if len(targets) > 0 {
		r.target = pick(r.random, targets)
	}
	GinkgoWriter.Printf("--- mount pod %s, with volume %s on %s\n", r.target.pod.Name, r.target.place.volume, r.target.place.node)
}

// waitUpTo waits for a condition that need not come true.
func waitUpTo(patience time.Duration, condition func() bool) {
	for deadline := time.Now().Add(patience); !condition() && time.Now().Before(deadline); {
		time.Sleep(200 * time.Millisecond)
	}
}

// beginOutage returns once the workloads have had time to close files that cannot be sent.
func (r *run) beginOutage(outage ledger.Outage) {
	if r.outageEnd != nil {
		r.outageEnd.Stop()
	}
	map[ledger.Outage]func(){ledger.CutS3: r.proxy.Cut, ledger.RefuseUploads: r.proxy.RefuseUploads}[outage]()
	r.note(string(outage), "until after this step")
	time.Sleep(2 * time.Second)
}

func (r *run) endOutageIn(delay time.Duration) {
	GinkgoWriter.Println("the store is back in", delay)
	r.outageEnd = time.AfterFunc(delay, r.proxy.Restore)
}

// act does an action and names its victim, or returns "" if there was none.
func (r *run) act(action ledger.Action) string {
	return map[ledger.Action]func() string{
		ledger.ReplaceWorkload: r.replaceWorkload,
		ledger.ReplaceClaim:    r.replaceClaim,
		ledger.KillEngine:      r.killEngine,
		ledger.FreezeEngine:    r.freezeEngine,
		ledger.KillMounter:     r.killMounter,
		ledger.EvictMountPod:   r.evictMountPod,
		ledger.DeleteMountPod:  r.deleteMountPod,
		ledger.KillPlugin:      func() string { return r.killComponent(names.ComponentNode, r.target.place.node) },
		ledger.KillController:  func() string { return r.killComponent(names.ComponentController, "") },
		ledger.KillOperator:    func() string { return r.killComponent(names.ComponentOperator, "") },
		ledger.KillKubelet:     r.killKubelet,
		ledger.KillAPIServer:   killAPIServer,
		ledger.Drain:           r.drain,
		ledger.Upgrade:         r.upgrade,
	}[action]()
}

func isOurBinary(process framework.Process) bool { return process.Name() == names.Binary }

// signal sends a signal to a matching process of the pod, and returns that process or nil.
func signal(pod *corev1.Pod, matches func(framework.Process) bool, with syscall.Signal) *framework.Process {
	for _, process := range f.Processes(pod) {
		if matches(process) && process.TrySignal(with) == nil {
			return &process
		}
	}
	return nil
}

// strike signals a process of the target. It waits for one that an earlier fault has ended to come back.
func (r *run) strike(matches func(framework.Process) bool, with syscall.Signal, patience time.Duration) (struck *framework.Process) {
	waitUpTo(patience, func() bool {
		struck = signal(r.target.pod, matches, with)
		return struck != nil || !stays(r.target.pod)
	})
	return struck
}

// stays reports whether a pod is there and is not being deleted.
func stays(pod *corev1.Pod) bool {
	current := pod.DeepCopy()
	err := f.Refresh(current)
	Expect(client.IgnoreNotFound(err)).To(Succeed())
	return err == nil && current.UID == pod.UID && current.DeletionTimestamp == nil
}

func (r *run) killEngine() string {
	if r.strike(framework.Process.IsEngine, syscall.SIGKILL, 2*time.Second) == nil {
		return ""
	}
	return r.target.pod.Name
}

// freezeEngine can outlast the 10 s that a move waits for a busy queue.
func (r *run) freezeEngine() string {
	engine := r.strike(framework.Process.IsEngine, syscall.SIGSTOP, 2*time.Second)
	if engine == nil {
		return ""
	}
	pause := time.Duration(4+r.random.IntN(16)) * time.Second
	time.AfterFunc(pause, func() { _ = engine.TrySignal(syscall.SIGCONT) }) // It may have been killed.
	return fmt.Sprint(r.target.pod.Name, " for ", pause)
}

// killMounter destroys the disk of a pod that is being deleted, as the kubelet does not restart its container.
func (r *run) killMounter() string {
	doomed := !stays(r.target.pod)
	if r.strike(isOurBinary, syscall.SIGKILL, maxRestartDelay+2*time.Second) == nil {
		return ""
	}
	if doomed {
		return r.destroy(r.target)
	}
	return r.target.pod.Name
}

func (r *run) destroy(t target) string {
	r.destroyed = append(r.destroyed, t)
	return t.pod.Name + ", which destroys its disk"
}

// isDown reports whether a mount pod's container has crashed and is not back, so that an eviction would destroy its disk.
func isDown(pod *corev1.Pod) bool {
	current := pod.DeepCopy()
	return !slices.ContainsFunc(f.Processes(pod), isOurBinary) || f.Refresh(current) != nil || !framework.IsReady(current)
}

func (r *run) evictMountPod() string {
	down := isDown(r.target.pod)
	err := f.Evict(r.target.pod)
	if apierrors.IsNotFound(err) {
		return ""
	}
	Expect(err).NotTo(HaveOccurred())
	if down {
		return r.destroy(r.target)
	}
	return r.target.pod.Name
}

func (r *run) deleteMountPod() string {
	err := f.Client.Delete(ctx, r.target.pod, client.GracePeriodSeconds(0))
	if apierrors.IsNotFound(err) {
		return ""
	}
	Expect(err).NotTo(HaveOccurred())
	return r.destroy(r.target)
}

// killComponent kills one of a component's pods, on the given node if one is named.
func (r *run) killComponent(component names.Component, node string) string {
	pods, err := f.ComponentPods(component)
	Expect(err).NotTo(HaveOccurred())
	for _, i := range r.random.Perm(len(pods)) {
		if pod := &pods[i]; (node == "" || pod.Spec.NodeName == node) && signal(pod, isOurBinary, syscall.SIGKILL) != nil {
			return pod.Name + " on " + pod.Spec.NodeName
		}
	}
	return ""
}

func (r *run) mountPods() []corev1.Pod {
	pods, err := f.MountPods()
	Expect(err).NotTo(HaveOccurred())
	return pods
}

func mounts() []v1alpha1.S3Mount {
	all, err := f.Mounts()
	Expect(err).NotTo(HaveOccurred())
	return all
}

func placeOf(mount *v1alpha1.S3Mount) place {
	return place{mount.Spec.Source.VolumeName, mount.Spec.NodeName}
}

func (r *run) killKubelet() string {
	node := f.NodeOf(r.target.pod)
	f.Kill(node.Kubelet())
	return node.Name
}

// killAPIServer waits for the next one, which the run itself needs.
func killAPIServer() string {
	f.Kill(framework.APIServer)
	f.WaitForAPIServer()
	return string(framework.APIServer)
}

// drain gives up after a while, so that some drains are called off halfway. The workloads are bare
// pods, hence --force.
func (r *run) drain() string {
	node, pods := f.NodeOf(r.target.pod), r.mountPods()
	for _, mount := range mounts() {
		for _, pod := range pods {
			if pod.Spec.NodeName == node.Name && pod.Labels[names.LabelMount] == mount.Name && isDown(&pod) {
				GinkgoWriter.Println("the drain evicts", r.destroy(target{&pod, placeOf(&mount)}))
			}
		}
	}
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
