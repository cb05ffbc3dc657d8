package mountpod

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	// promptReplacements is how many pods in a row may fail before the next one has to wait.
	promptReplacements = 2
	maxBackOff         = time.Minute
	// A pod that fails after this long does not count towards the back-off.
	provenAfter = 5 * time.Minute
)

// verdict is what should happen to a mount's pod.
type verdict struct {
	// replace asks for a new pod, whose reference gets cause and failures.
	replace  bool
	cause    string
	failures int32
	// problem says why no pod works, and wait how long a failed one is left in place.
	problem problem.Problem
	wait    time.Duration
	// unplaced means that the pod is not on its node, and noSlot that the node has its most pods.
	unplaced, noSlot bool
}

// judge looks at the mount's pod, which is nil if it is gone. started says of a workload whether it has its volumes.
func judge(mount *v1alpha1.S3Mount, pod *corev1.Pod, started func(types.UID) bool, now time.Time) verdict {
	ref := mount.Spec.MountPod
	anyWorkload := func(test func(terminating, published, started bool) bool) bool {
		return slices.ContainsFunc(mount.Spec.Workloads, func(w v1alpha1.Workload) bool {
			return test(w.Deadline != nil, published(mount, w.UID), started(w.UID))
		})
	}
	// A workload that has started and is no longer published has ended, though its status may not say so yet.
	switch {
	case !anyWorkload(func(terminating, published, _ bool) bool { return published || !terminating }):
		return verdict{}
	case ref == nil:
		return verdict{replace: true}
	case ref.UID == mount.Status.ReleasedPod:
		if !anyWorkload(func(terminating, published, started bool) bool { return !terminating && (published || !started) }) {
			return verdict{}
		}
		return ended(mount, pod, "was released", now)
	case pod == nil:
		return verdict{replace: true, cause: about(ref.Name, "was deleted")}
	case pod.Status.Phase == corev1.PodSucceeded:
		if !anyWorkload(func(terminating, published, started bool) bool { return published || (!terminating && !started) }) {
			return verdict{}
		}
		return ended(mount, pod, "exited", now)
	case pod.Status.Phase == corev1.PodFailed:
		return failed(mount, pod, failure(pod), now)
	case pod.DeletionTimestamp != nil:
		// The pod serves until it is released, which is enough for workloads that are on their way out too.
		if crashed(pod) || anyWorkload(func(terminating, _, _ bool) bool { return !terminating }) {
			return verdict{replace: true, cause: about(pod.Name, deletion(pod))}
		}
		return verdict{}
	case inBackOff(mount, pod) && mount.Status.Holds(pod.UID):
		return verdict{problem: keptForUploads(mount, pod)}
	case inBackOff(mount, pod):
		return failed(mount, pod, "keeps crashing"+lastExit(pod), now)
	}
	return waiting(pod)
}

func published(mount *v1alpha1.S3Mount, workload types.UID) bool {
	return slices.Contains(mount.Status.Published, workload)
}

func about(podName, what string) string { return "mount pod " + podName + " " + what }

// ended replaces a pod that exited cleanly. That counts towards the back-off only if its engine never started.
func ended(mount *v1alpha1.S3Mount, pod *corev1.Pod, what string, now time.Time) verdict {
	if pod != nil && mount.Status.Phase == v1alpha1.MountFailed {
		return failed(mount, pod, what, now)
	}
	return verdict{replace: true, cause: about(mount.Spec.MountPod.Name, what)}
}

// failed replaces a pod at once, unless those before it failed as well. All that the wait depends
// on is in the API, as the failed pod stays until it is over.
func failed(mount *v1alpha1.S3Mount, pod *corev1.Pod, what string, now time.Time) verdict {
	v := verdict{replace: true, cause: about(pod.Name, what)}
	age := now.Sub(pod.CreationTimestamp.Time)
	if mount.Status.ServingPod == pod.UID || age > provenAfter {
		return v
	}
	v.failures = mount.Spec.MountPod.Failures + 1
	if wait := backOff(v.failures) - age; v.failures > promptReplacements && wait > 0 {
		cause := fmt.Sprintf("mount pods keep failing, and are replaced after a wait of up to %.0f s: the last one %s", maxBackOff.Seconds(), what)
		return verdict{wait: wait, problem: podProblem(cause, strings.HasPrefix(pod.Status.Reason, "OutOf"))}
	}
	return v
}

// podProblem adds a fix to the scheduler's, the kubelet's or admission's words.
func podProblem(cause string, nodeFull bool) problem.Problem {
	if nodeFull {
		return problem.New(names.ReasonNodeFull, "%s", cause).WithFix(problem.Admin,
			"make room on the node, lower the mount pod's requests, or delete the pod so that it runs on another, as spec.mountPods.whenNodeFull: Reschedule does by itself")
	}
	return problem.New(names.ReasonMountPodProblem, "%s", cause).WithFix(problem.Admin,
		"correct spec.mountPods in the MountpointCluster, or the volume's mountpointPod and mountpointContainer attributes")
}

// keptForUploads describes a held pod in back-off. A new pod would serve sooner, but only this one can send the files.
func keptForUploads(mount *v1alpha1.S3Mount, pod *corev1.Pod) problem.Problem {
	return problem.New(names.ReasonUploadsPending, "mount pod %s keeps crashing%s, and is kept for its unsent files", pod.Name, lastExit(pod)).
		WithFix(problem.Admin, "wait for the kubelet to restart it, or give the files up with: kubectl annotate s3mount %s %s=%s --overwrite",
			mount.Name, v1alpha1.AnnotationDiscardUploads, pod.Name)
}

func backOff(failures int32) time.Duration {
	return min(time.Second<<min(failures-1, 10), maxBackOff)
}

func failure(pod *corev1.Pod) string {
	switch status := pod.Status; {
	case status.Reason == "Evicted":
		return "was evicted by the kubelet: " + strings.TrimSpace(status.Message)
	case status.Reason != "":
		return fmt.Sprintf("failed (%s): %s", status.Reason, strings.TrimSpace(status.Message))
	case pod.DeletionTimestamp != nil:
		return deletion(pod) + lastExit(pod)
	}
	return "failed" + lastExit(pod)
}

func deletion(pod *corev1.Pod) string {
	switch mountpod.Condition(pod, corev1.DisruptionTarget).Reason {
	case "":
		return "was deleted"
	case corev1.PodReasonPreemptionByScheduler:
		return "was preempted"
	default:
		return "was evicted"
	}
}

func mounterStatus(pod *corev1.Pod) corev1.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == mountpod.ContainerName {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

func lastExit(pod *corev1.Pod) string {
	status := mounterStatus(pod)
	exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	if exit == nil {
		return ""
	}
	return fmt.Sprintf(" (%s, exit code %d)", cmp.Or(exit.Reason, "Error"), exit.ExitCode)
}

func crashed(pod *corev1.Pod) bool {
	exit := mounterStatus(pod).State.Terminated
	return exit != nil && exit.ExitCode != 0
}

func inBackOff(mount *v1alpha1.S3Mount, pod *corev1.Pod) bool {
	status := mounterStatus(pod)
	if status.State.Waiting != nil {
		return status.State.Waiting.Reason == "CrashLoopBackOff"
	}
	// The kubelet delays every restart but the first, and may take seconds to say so. Where writes are
	// queued it pays to be sure: they go with the pod, and a plugin of an earlier release holds no pod.
	return crashed(pod) && status.RestartCount > 0 && !volume.Traits(mount.Spec.Source.Engine).QueuesWrites
}

// waiting describes a pod that is on its way, or running.
func waiting(pod *corev1.Pod) verdict {
	if scheduled := mountpod.Condition(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		// After its first sentence the scheduler turns to preemption and claims, which say nothing of this node.
		reason, _, _ := strings.Cut(scheduled.Message, ". ")
		cause, noSlot := about(pod.Name, "cannot be placed on its node: "+strings.TrimSuffix(reason, ".")), strings.Contains(reason, "Too many pods")
		return verdict{unplaced: true, noSlot: noSlot, problem: podProblem(cause, noSlot || strings.Contains(reason, "Insufficient "))}
	}
	if trouble, found := failingInit(pod); found {
		return verdict{problem: trouble}
	}
	if state := mounterStatus(pod).State.Waiting; state != nil && !underWay(state) {
		return verdict{problem: podProblem(about(pod.Name, fmt.Sprintf("cannot start (%s): %s", state.Reason, steady(state.Message))), false)}
	}
	return verdict{}
}

// usable reports whether the pod serves the mount or yet may.
func usable(mount *v1alpha1.S3Mount, pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && !mountpod.Finished(pod) && !inBackOff(mount, pod) && pod.UID != mount.Status.ReleasedPod
}
