package explain

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const (
	reasonOutOfMemory   = "EngineOutOfMemory"
	reasonSecretMissing = "SecretMissing"

	fixOutOfMemory = "raise the volume attribute mountpointContainerResourcesLimitsMemory, or else the limit in spec.mountPods.resources, and restart the pods that share the mount"
	fixReadLog     = `an admin can read the engine's log with "kubectl mountpoint logs"`
	kubeletFailed  = "FailedMount"
)

func outOfMemory(cause string) bool { return strings.Contains(cause, "OOMKilled") }

func outOfMemoryFinding(message string) finding {
	cause, _, _ := strings.Cut(message, "; ")
	return broken(reasonOutOfMemory, "the engine was killed for lack of memory, and files that were open failed: "+cause, fixOutOfMemory)
}

// pluginFinding reads a node plugin's reason and message, from an event or an S3Mount's status.
func pluginFinding(reason, message string) finding {
	switch reason {
	case names.ReasonMountRepaired:
		if outOfMemory(message) {
			return outOfMemoryFinding(message)
		}
		return finding{}
	case names.ReasonRepairImpossible:
		return broken(reason, message, "recreate the pod")
	case names.ReasonRepairFailed:
		return broken(reason, message, "remove that cause; the repair then goes ahead by itself")
	case names.ReasonUploadsLost:
		return broken(reason, message, "check the bucket, and write the missing files again")
	case names.ReasonEngineUnresponsive, names.ReasonEngineCrashLoop:
		return broken(reason, message, fixReadLog)
	case names.ReasonWaitingForMountPod:
		return broken(reason, message, fixAskStatus)
	default:
		return brokenBy(reason, message, fixReadLog)
	}
}

// whyNotMounted reads an event on a pod that waits for the volume.
func (q *inquiry) whyNotMounted(event corev1.Event) (testimony, bool) {
	t := testimony{event: event, link: LinkEngine}
	switch event.Reason {
	case names.ReasonMountFailed:
		t.finding = pluginFinding(event.Reason, event.Message)
	case kubeletFailed:
		return kubeletTestimony(event)
	case names.ReasonInvalidVolume, names.ReasonInlineVolumesOff:
		t.link, t.finding = LinkVolume, brokenBy(event.Reason, event.Message, "correct the volume")
	case names.ReasonDuplicateHandle:
		t.link, t.finding = LinkVolume, brokenBy(event.Reason, event.Message, "give each volume its own volumeHandle")
		return t, q.namesSibling(event.Message) // a twin that another pod uses does no harm
	case names.ReasonServiceAccountMissing, names.ReasonMountRefused, names.ReasonDriverRemoved:
		t.link, t.finding = LinkMount, brokenBy(event.Reason, event.Message, fixAskStatus)
	case names.ReasonMountPodProblem:
		t.link, t.finding = LinkMountPod, mountPodProblem(event.Message)
	default:
		return t, false
	}
	return t, true
}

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
		t.link, t.finding = LinkVolume, brokenBy(names.ReasonInvalidVolume, answer, "correct the volume")
	case answered:
		t.link, t.finding = LinkEngine, brokenBy(names.ReasonMountFailed, answer, fixAskStatus)
		t.vague = has("code = DeadlineExceeded") || has("code = Unavailable") || has("code = Aborted")
	default:
		t.link, t.finding = LinkEngine, broken(names.ReasonMountFailed, message, fixAskStatus)
	}
	return t, true
}
