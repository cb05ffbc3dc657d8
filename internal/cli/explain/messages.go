package explain

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

const (
	reasonSecretMissing = "SecretMissing"
	kubeletFailed       = "FailedMount"

	fixReadLog  = `an admin can read the engine's log with "kubectl mountpoint logs"`
	fixVolume   = "correct the volume"
	fixMountPod = "correct spec.mountPods in the MountpointCluster, or the volume's mountpointPod and mountpointContainer attributes"
)

// usualFixes are for the plugin's problems that come without one.
var usualFixes = map[string]string{
	names.ReasonEngineOutOfMemory:  "raise the volume attribute mountpointContainerResourcesLimitsMemory, or else the limit in spec.mountPods.resources, and restart the pods that share the mount",
	names.ReasonRepairImpossible:   "recreate the pod",
	names.ReasonRepairFailed:       "remove that cause; the repair then goes ahead by itself",
	names.ReasonUploadsLost:        "check the bucket, and write the missing files again",
	names.ReasonEngineUnresponsive: fixReadLog,
	names.ReasonEngineCrashLoop:    fixReadLog,
	names.ReasonWaitingForMountPod: fixAskStatus,
}

func outOfMemory(cause string) problem.Problem {
	return problem.New(names.ReasonEngineOutOfMemory, "the engine was killed for lack of memory, and files that were open failed: %s", cause)
}

func eventProblem(event corev1.Event) problem.Problem {
	if p, found := problem.FromAnnotations(event.Annotations); found {
		return p
	}
	return fromSentence(event.Reason, event.Message)
}

func statusProblem(status *v1alpha1.S3MountStatus) problem.Problem {
	if status.Fix == "" {
		return fromSentence(status.Reason, status.Message)
	}
	return problem.Read(status.Reason, status.Message, status.Fix)
}

// whyNotMounted reads an event on a pod that waits for the volume.
func whyNotMounted(event corev1.Event) (testimony, bool) {
	told := eventProblem(event)
	at := func(link, fix string) (testimony, bool) {
		// A warning, such as of a twin that only another pod uses, holds up nothing.
		return testimony{finding: brokenBy(told, fix), link: link, event: event}, told.Reason != names.ReasonVolumeWarning
	}
	switch event.Reason {
	case kubeletFailed:
		return kubeletTestimony(event)
	case names.ReasonMountFailed:
		return at(LinkEngine, fixReadLog)
	case names.ReasonInvalidVolume, names.ReasonInlineVolumesOff, names.ReasonDuplicateHandle, names.ReasonClaimListedTwice:
		return at(LinkVolume, fixVolume)
	case names.ReasonServiceAccountMissing, names.ReasonMountRefused, names.ReasonDriverRemoved:
		return at(LinkMount, fixAskStatus)
	case names.ReasonMountPodProblem:
		return at(LinkMountPod, fixMountPod)
	default:
		return testimony{}, false
	}
}

// kubeletTestimony reads the kubelet's event, which is only text, even where it quotes the plugin.
func kubeletTestimony(event corev1.Event) (testimony, bool) {
	t, message := testimony{event: event}, event.Message
	has := func(text string) bool { return strings.Contains(message, text) }
	_, answer, answered := strings.Cut(message, " desc = ")
	switch {
	case !has("MountVolume."):
		return t, false // such as the timeout that lists all unmounted volumes
	case has("failed to find the secret"):
		cause := message[strings.Index(message, "failed to find the secret"):]
		t.link, t.finding = LinkVolume, broken(reasonSecretMissing, "the kubelet "+cause,
			"create that Secret, or correct the volume's nodePublishSecretRef; the kubelet tries again within two minutes")
	case has("not found in the list of registered CSI drivers") || has("connection error") || has("error reading from server"):
		t.link, t.finding = LinkPlugin, broken(reasonPluginDown, "the kubelet cannot reach the node plugin, which is down or not installed: "+message, fixAskStatus)
	case has("code = InvalidArgument"):
		t.link, t.finding = LinkVolume, brokenBy(problem.Read(names.ReasonInvalidVolume, answer, ""), fixVolume)
	case answered:
		t.link, t.finding = LinkEngine, brokenBy(problem.Read(names.ReasonMountFailed, answer, ""), fixAskStatus)
		t.vague = has("code = DeadlineExceeded") || has("code = Unavailable") || has("code = Aborted")
	default:
		t.link, t.finding = LinkEngine, broken(names.ReasonMountFailed, message, fixAskStatus)
	}
	return t, true
}
