package mountpod_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
)

var _ = Describe("On a full node", func() {
	onTwoNodes()

	refuse := func(mount *v1alpha1.S3Mount, reason string) *corev1.Pod {
		GinkgoHelper()
		pod := podOf(mount)
		k8s.SetStatus(pod, corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
			Message: "0/2 nodes are available: 1 " + reason + ". no new claims to deallocate, preemption: not eligible due to preemptionPolicy=Never.",
		}}})
		return pod
	}
	ownedPodOn := func(node, name, apiVersion, kind, owner string) *corev1.Pod {
		GinkgoHelper()
		pod := sim.Pod(apps, name, node, "data")
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: owner, UID: types.UID(owner), Controller: new(true)}}
		k8s.Add(pod)
		return pod
	}
	ownedPod := func(name, apiVersion, kind, owner string) *corev1.Pod {
		GinkgoHelper()
		return ownedPodOn(node1, name, apiVersion, kind, owner)
	}
	jobPod := func(name string, backoffLimit int32) *corev1.Pod {
		GinkgoHelper()
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: apps, Name: name}, Spec: batchv1.JobSpec{BackoffLimit: &backoffLimit}}
		job.Spec.Template.Spec = sim.Pod(apps, name, "").Spec
		job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
		k8s.Add(job)
		return ownedPod(name, "batch/v1", "Job", name)
	}

	It("the workload gets the scheduler's reason, waits, and takes a spare as soon as there is one", func() {
		newVolume("data")
		workload := ownedPod("app", "apps/v1", "ReplicaSet", "web")
		pending := refuse(mountOf(workload), "Too many pods")
		expectEvent(workload, names.ReasonMountPodProblem, "1 Too many pods; make room")
		Expect(problemsOf(workload)).To(ContainElement(And(HaveField("Reason", names.ReasonNodeFull), HaveField("Fix", HavePrefix("make room")))))

		spare := k8s.NewSpare(cluster, node1)
		mountOf(workload, HaveField("Spec.MountPod.UID", spare.UID), HaveField("Spec.Problem", ""))
		Eventually(deleted).WithArguments(pending).Should(BeTrue())
		Expect(deleted(workload)).To(BeFalse())
	})

	It("the spare gives its slot to a mount pod that it cannot stand in for, but not its CPU", func() {
		newVolume("data", attribute("cache", "emptyDir"))
		spare := k8s.NewSpare(cluster, node1)
		workload := newPod("app", node1, "data")
		refuse(mountOf(workload), "Insufficient cpu")
		expectEvent(workload, names.ReasonMountPodProblem, "Insufficient cpu")
		Expect(deleted(spare)).To(BeFalse())

		refuse(mountOf(workload), "Too many pods")
		Eventually(deleted).WithArguments(spare).Should(BeTrue())
	})

	It("Reschedule evicts only what a controller will recreate, and not a second time from that node", func() {
		editCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.WhenNodeFull = v1alpha1.NodeFullReschedule })
		newVolume("data")
		running := ownedPod("running", "apps/v1", "ReplicaSet", "other")
		_, lost := serve(running)
		evictable := []*corev1.Pod{
			ownedPod("web-1", "apps/v1", "ReplicaSet", "web"), ownedPod("web-2", "apps/v1", "ReplicaSet", "web"),
			ownedPod("db-0", "apps/v1", "StatefulSet", "db"), jobPod("retried", 6),
		}
		kept := map[string]*corev1.Pod{
			"no controller": newPod("bare", node1, "data"), "DaemonSet": ownedPod("agent", "apps/v1", "DaemonSet", "agent"), "its Job": jobPod("once", 0),
		}
		k8s.Remove(lost)
		refuse(mountOf(running, otherPodThan(lost)), "Insufficient memory")

		for _, pod := range evictable {
			expectEvent(pod, names.ReasonRescheduled, node1)
			Expect(deleted(pod)).To(BeTrue())
		}
		kept["chose the node again"] = ownedPod("web-3", "apps/v1", "ReplicaSet", "web")
		for why, pod := range kept {
			expectEvent(pod, names.ReasonNotRescheduled, why)
			Expect(deleted(pod)).To(BeFalse())
		}
		Expect(deleted(running)).To(BeFalse())
	})

	It("Reschedule gives up on a controller whose mount pods fit on no node", func() {
		editCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.MountPods.WhenNodeFull = v1alpha1.NodeFullReschedule })
		newVolume("data")
		k8s.Add(sim.Node("node3"), sim.Node("node4"))
		nodes := []string{node1, node2, "node3", "node4"}
		for _, node := range nodes {
			refuse(mountOf(newPod("bare-"+node, node, "data")), "Insufficient memory")
		}
		for _, node := range nodes[:3] {
			expectEvent(ownedPodOn(node, "web-"+node, "apps/v1", "ReplicaSet", "web"), names.ReasonRescheduled)
			time.Sleep(time.Second) // Creation times have whole seconds.
		}
		last := ownedPodOn("node4", "web-node4", "apps/v1", "ReplicaSet", "web")
		expectEvent(last, names.ReasonNotRescheduled, "evicted 3 times")
		Expect(deleted(last)).To(BeFalse())
		expectEvent(ownedPodOn("node4", "other", "apps/v1", "ReplicaSet", "other"), names.ReasonRescheduled)
	})
})
