package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const reasonProgressing = "Progressing"

// operandPods returns the pods of the controller or the node plugin, by name.
func (p *pass) operandPods(ctx context.Context, component names.Component) ([]corev1.Pod, error) {
	pods := &corev1.PodList{}
	if err := p.client.List(ctx, pods, client.InNamespace(p.Namespace), client.MatchingLabels(component.Labels()), client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing the %s pods: %w", component, err)
	}
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods.Items, nil
}

// nodes returns the cache's own copies, which must not be changed.
func (p *pass) nodes(ctx context.Context) ([]corev1.Node, error) {
	nodes := &corev1.NodeList{}
	if err := p.client.List(ctx, nodes, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	return nodes.Items, nil
}

func (p *pass) readyNodes(ctx context.Context) (sets.Set[string], error) {
	nodes, err := p.nodes(ctx)
	ready := sets.New[string]()
	for i := range nodes {
		if mountpod.NodeReady(&nodes[i]) {
			ready.Insert(nodes[i].Name)
		}
	}
	return ready, err
}

// diagnose returns the trouble of the first pod that has one, or else progress.
func diagnose(pods []corev1.Pod, progress outcome) outcome {
	for i := range pods {
		if pod := &pods[i]; pod.DeletionTimestamp.IsZero() && !mountpod.Ready(pod) {
			if trouble, found := podTrouble(pod); found {
				trouble.message = progress.message + " " + trouble.message
				return trouble
			}
		}
	}
	return progress
}

func podTrouble(pod *corev1.Pod) (outcome, bool) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return waiting("Unschedulable", "Pod %s cannot be scheduled: %s", pod.Name, condition.Message), true
		}
	}
	where := fmt.Sprintf("Pod %s on node %s", pod.Name, pod.Spec.NodeName)
	if pod.Status.Phase == corev1.PodFailed {
		return waiting("PodFailed", "%s failed: %s: %s", where, pod.Status.Reason, pod.Status.Message), true
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		wait := status.State.Waiting
		if wait == nil {
			wait = &corev1.ContainerStateWaiting{}
		}
		ended := status.State.Terminated
		if ended == nil && status.State.Running == nil {
			ended = status.LastTerminationState.Terminated
		}
		switch {
		case strings.Contains(wait.Reason, "Image"):
			return stalled("ImagePullFailed", "%s cannot get image %s (%s): %s", where, status.Image, wait.Reason, wait.Message), true
		case strings.HasSuffix(wait.Reason, "Error"):
			return stalled("ContainerFailed", "%s cannot start container %s (%s): %s", where, status.Name, wait.Reason, wait.Message), true
		case ended != nil && ended.ExitCode != 0:
			trouble := waiting("ContainerFailed", "%s: container %s ended with code %d (%s): %s", where, status.Name, ended.ExitCode, ended.Reason, lastLine(ended.Message))
			if wait.Reason == "CrashLoopBackOff" {
				trouble.state = stateStalled
			}
			return trouble, true
		}
	}
	return outcome{}, false
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// latestEvent returns the message of an object's latest event with the reason, if that is after since.
// Some causes are recorded nowhere else.
func (p *pass) latestEvent(ctx context.Context, object client.Object, reason string, since time.Time) (string, error) {
	events := &corev1.EventList{}
	if err := p.live.List(ctx, events, client.InNamespace(object.GetNamespace()),
		client.MatchingFields{"involvedObject.uid": string(object.GetUID()), "reason": reason}); err != nil {
		return "", fmt.Errorf("reading the events of %s: %w", p.describe(object), err)
	}
	var message string
	for i := range events.Items {
		if event := &events.Items[i]; event.LastTimestamp.After(since) {
			message, since = event.Message, event.LastTimestamp.Time
		}
	}
	return message, nil
}

// refused reports that admission turns an operand's pods away.
func (p *pass) refused(message string) outcome {
	if strings.Contains(message, "violates PodSecurity") {
		return stalled("PodsRefused", "Namespace %s does not admit the pods. Run: kubectl label --overwrite namespace %[1]s "+
			"pod-security.kubernetes.io/enforce=privileged security.openshift.io/scc.podSecurityLabelSync=false\n%s", p.Namespace, message)
	}
	return stalled("PodsRefused", "The pods are refused: %s", message)
}
