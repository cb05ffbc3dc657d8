package mountpod

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// stuckAfter is how long a mount pod may take to start before the controller looks for the cause, and how often it looks again.
const stuckAfter = 15 * time.Second

// runtimeID differs for each try of the kubelet's.
var runtimeID = regexp.MustCompile(`\b[0-9a-f]{64}\b`)

// injected describes an init container that holds a mount pod up. Mount pods have none of their own.
func injected(pod *corev1.Pod, container, what string) problem.Problem {
	return problem.New(names.ReasonMountPodProblem, "mount pod %s cannot start: its init container %q, which admission has added, %s", pod.Name, container, what).
		WithFix(problem.Admin, "read that container's log, or keep its injector from mount pods with spec.mountPods.labels or annotations")
}

// failingInit words a failure in the same way while the container ends, waits and runs again.
func failingInit(pod *corev1.Pod) (problem.Problem, bool) {
	if mounterStatus(pod).State.Waiting == nil {
		return problem.Problem{}, false
	}
	for _, status := range pod.Status.InitContainerStatuses {
		exit, wait := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated), status.State.Waiting
		switch {
		case status.Ready:
		case exit != nil && exit.ExitCode != 0:
			return injected(pod, status.Name, fmt.Sprintf("fails (%s, exit code %d)", cmp.Or(exit.Reason, "Error"), exit.ExitCode)), true
		case wait != nil && !underWay(wait):
			return injected(pod, status.Name, fmt.Sprintf("cannot start (%s): %s", wait.Reason, steady(wait.Message))), true
		}
	}
	return problem.Problem{}, false
}

func underWay(state *corev1.ContainerStateWaiting) bool {
	return state.Reason == "ContainerCreating" || state.Reason == "PodInitializing"
}

func steady(message string) string { return runtimeID.ReplaceAllString(message, "ID") }

// whyStuck looks into a mount pod that is slow to start, and whose status shows no failure.
func (p *pass) whyStuck(ctx context.Context, pod *corev1.Pod) problem.Problem {
	if pod == nil || pod.Status.Phase != corev1.PodPending || pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil {
		return problem.Problem{}
	}
	if wait := stuckAfter - p.now.Sub(pod.CreationTimestamp.Time); wait > 0 {
		p.comeBackIn(wait)
		return problem.Problem{}
	}
	for _, status := range pod.Status.InitContainerStatuses {
		if status.State.Running != nil && !status.Ready {
			return injected(pod, status.Name, "has not finished")
		}
	}
	if started(pod) {
		return problem.Problem{}
	}
	p.comeBackIn(stuckAfter + remindSlack)
	if known, found := p.stuck.Get(pod.UID); found {
		return known.(problem.Problem)
	}
	trouble := p.sandboxProblem(ctx, pod)
	p.stuck.Add(pod.UID, trouble, stuckAfter)
	return trouble
}

// sandboxProblem reads the pod's events, as the kubelet says nowhere else why it has no sandbox.
func (p *pass) sandboxProblem(ctx context.Context, pod *corev1.Pod) problem.Problem {
	var events corev1.EventList
	if err := p.live.List(ctx, &events, client.InNamespace(pod.Namespace),
		client.MatchingFields{"involvedObject.uid": string(pod.UID), "type": corev1.EventTypeWarning, "source": "kubelet"}); err != nil {
		log.FromContext(ctx).Error(err, "Could not read the events of a mount pod that has not started", "pod", pod.Name)
		return problem.Problem{}
	}
	var latest *corev1.Event
	for i := range events.Items {
		if event := &events.Items[i]; latest == nil || latest.LastTimestamp.Before(&event.LastTimestamp) {
			latest = event
		}
	}
	if latest == nil {
		return problem.Problem{}
	}
	// That prefix comes when the kubelet begins to merge its events.
	message := strings.TrimPrefix(steady(latest.Message), "(combined from similar events): ")
	return problem.New(names.ReasonMountPodProblem, "mount pod %s cannot start (%s): %s", pod.Name, latest.Reason, message).
		WithFix(problem.Admin, "check its memory limit, in the volume's attribute mountpointContainerResourcesLimitsMemory or in spec.mountPods.resources, and the node's container runtime and network")
}
