package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

const (
	reasonContainerFailed = "ContainerFailed"
	reasonSubPathFailed   = "SubPathFailed"
)

// listedTwice returns the problem of a pod that waits because it mounts the claim under several names.
func (q *inquiry) listedTwice() (problem.Problem, bool) {
	if q.ClaimName == "" || !q.onNode() || started(q.pod) {
		return problem.Problem{}, false
	}
	var volumeNames []string
	for _, use := range q.Workload.Uses {
		if use.ClaimName == q.ClaimName && mounts(q.pod, use.Volume.Name) {
			volumeNames = append(volumeNames, use.Volume.Name)
		}
	}
	return mountpod.ListedTwice(q.Workload.Host.Node.Value, volumeNames)
}

// checkContainers looks at what is left once the volume works: whether the pod's containers run, and may read it.
// A claim is not blamed for a container's own faults.
func (q *inquiry) checkContainers() finding {
	if q.pod == nil || q.pod.DeletionTimestamp != nil || q.pod.Status.Phase == corev1.PodSucceeded {
		return finding{}
	}
	if found := q.checkAccess(); found.state != "" {
		return found
	}
	for _, status := range slices.Concat(q.pod.Status.InitContainerStatuses, q.pod.Status.ContainerStatuses) {
		if found := q.checkContainer(&status); found.state != "" && (q.evidence.Claim == nil || found.problem.Reason == reasonSubPathFailed) {
			return found
		}
	}
	if q.evidence.Claim != nil || q.chain.has(Waiting) {
		return finding{}
	}
	return q.checkProgress()
}

func (q *inquiry) checkAccess() finding {
	if !q.published() {
		return q.toldOr(LinkContainers, finding{})
	}
	if shutOut, found := mountpod.ShutOut(q.pod, []string{q.Volume.Name}, &q.Mount.Value.Spec.Source); found {
		return brokenBy(shutOut, "")
	}
	return finding{}
}

func (q *inquiry) checkContainer(status *corev1.ContainerStatus) finding {
	wait, exit := status.State.Waiting, status.State.Terminated
	if wait != nil && wait.Reason == "CrashLoopBackOff" {
		exit = cmp.Or(status.LastTerminationState.Terminated, exit)
	}
	switch {
	case exit != nil && exit.ExitCode != 0:
		cause := fmt.Sprintf("container %q ended with exit code %d (%s): %.500s", status.Name, exit.ExitCode, cmp.Or(exit.Reason, "Error"), strings.TrimSpace(exit.Message))
		return broken(reasonContainerFailed, strings.TrimSuffix(cause, ": "),
			fmt.Sprintf(`the volume is mounted, so read "kubectl -n %s logs %s -c %s"`, q.pod.Namespace, q.pod.Name, status.Name))
	case wait == nil || wait.Reason == "ContainerCreating" || wait.Reason == "PodInitializing":
		return finding{}
	}
	cause := fmt.Sprintf("container %q cannot start (%s): %s", status.Name, wait.Reason, wait.Message)
	if strings.Contains(wait.Message, "subPath") && strings.Contains(wait.Message, fmt.Sprintf("volumeMount %q", q.Volume.Name)) {
		return broken(reasonSubPathFailed, cause,
			"check that the subPath exists in the bucket, below the volume's prefix, as the kubelet cannot make it in a read-only volume")
	}
	return broken(reasonContainerFailed, cause, fmt.Sprintf(`correct what that names; "kubectl -n %s describe pod %s" has more`, q.pod.Namespace, q.pod.Name))
}

// checkProgress is for a pod none of whose containers has failed. Only an event says why it has no sandbox.
func (q *inquiry) checkProgress() finding {
	switch q.pod.Status.Phase {
	case corev1.PodRunning:
		return finding{}
	case corev1.PodFailed:
		return broken("PodFailed", fmt.Sprintf("the pod has failed (%s): %s", q.pod.Status.Reason, q.pod.Status.Message), "remove that cause, and create the pod again")
	}
	for _, event := range slices.Backward(*cmp.Or(q.Workload.Events.Value, &[]corev1.Event{})) {
		if event.Reason == "FailedCreatePodSandBox" && !started(q.pod) && q.now.Sub(view.EventTime(&event)) <= recent &&
			mountpod.Condition(q.pod, corev1.PodReadyToStartContainers).Status != corev1.ConditionTrue {
			return broken("SandboxFailed", event.Message, "check the pod's memory limits, and the node's container runtime and network")
		}
	}
	return waiting("have not all started")
}

// toldNoAccess is for a user who may not read the S3Mount. A pod keeps its options and its user
// once it runs, so the controller's event holds at any age.
func (q *inquiry) toldNoAccess() []testimony {
	for _, event := range q.events() {
		if event.Reason == names.ReasonNoAccess {
			return []testimony{{finding: brokenBy(eventProblem(event), fixVolume), link: LinkContainers, event: event}}
		}
	}
	return nil
}
