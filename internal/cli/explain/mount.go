package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const reasonPluginDown = "NodePluginDown"

func (q *inquiry) published() bool {
	return q.Mount.Value != nil && slices.Contains(q.Mount.Value.Status.Published, q.pod.UID)
}

func (q *inquiry) checkPlugin() finding {
	if !q.onNode() && (q.pod == nil || !leaving(q.pod)) {
		return finding{}
	}
	host, node := q.Workload.Host, q.pod.Spec.NodeName
	if err := cmp.Or(host.Node.Err, host.Plugin.Err, host.CSINode.Err); err != nil {
		return unseen(err)
	}
	plugin := host.Plugin.Value
	var found finding
	switch {
	case host.Node.Missing() || !mountpod.NodeReady(host.Node.Value):
		return broken("NodeNotReady", fmt.Sprintf("node %s is not Ready", node), "mend the node, or delete the pod so that it runs on another")
	case plugin == nil:
		cause := fmt.Sprintf("no node plugin runs on node %s", node)
		if trouble := q.unitTrouble(conditionPlugin); trouble != "" {
			cause += ": " + trouble
		}
		found = broken(reasonPluginDown, cause, "check that spec.node's nodeSelector, affinity and tolerations admit the node, or run the pod on another")
	case !mountpod.Ready(plugin):
		found = broken(reasonPluginDown, fmt.Sprintf("the node plugin %s on node %s is not ready: %s", plugin.Name, node, view.Trouble(plugin)),
			fmt.Sprintf(`see "kubectl -n %s describe pod %s" and its log`, plugin.Namespace, plugin.Name))
	case !mountpod.Registered(host.CSINode.Value, q.evidence.Cluster.Value.Spec.DriverName):
		found = broken(reasonPluginDown, fmt.Sprintf("the node plugin %s is not registered with the kubelet of node %s", plugin.Name, node),
			"check that spec.node.kubeletDir is the kubelet's root directory, and read the plugin's log")
	default:
		return fine("%s", plugin.Name)
	}
	if leaving(q.pod) {
		q.note("The pod cannot finish terminating until the plugin has unmounted the volume.")
	} else if started(q.pod) {
		q.note("A mount keeps working without its plugin, but is not repaired and gets no fresh credentials.")
	}
	return found
}

func (q *inquiry) checkMount() finding {
	switch mount := q.Mount.Value; {
	case !q.onNode():
		return finding{}
	case q.Mount.Err != nil:
		return unseen(q.Mount.Err)
	case mount == nil && started(q.pod):
		return waiting("the pod runs without an S3Mount, so another driver may have mounted the volume")
	case mount == nil:
		return q.controllerDownOr(q.toldOr(LinkMount, waiting("the controller has made no S3Mount yet")))
	case len(mount.Spec.Workloads) > 1:
		return fine("%s, shared by %d pods", mount.Name, len(mount.Spec.Workloads))
	default:
		return fine("%s", mount.Name)
	}
}

func (q *inquiry) checkMountPod() finding {
	switch mount, pod := q.Mount.Value, q.MountPod.Value; {
	case !q.onNode() || q.Mount.Missing():
		return finding{}
	case mount != nil && mount.Spec.Problem != "":
		return brokenBy(view.PodProblem(mount), fixMountPod)
	case mount == nil || q.MountPod.Err != nil:
		return unseen(cmp.Or(q.Mount.Err, q.MountPod.Err))
	case pod == nil:
		return q.controllerDownOr(waiting("the controller has assigned none yet"))
	case mount.Status.ServingPod == pod.UID || mountpod.Ready(pod):
		return fine("%s/%s", pod.Namespace, pod.Name)
	default:
		return waiting("%s/%s is not ready: %s", pod.Namespace, pod.Name, view.Trouble(pod))
	}
}

func (q *inquiry) checkEngine() finding {
	switch mount := q.Mount.Value; {
	case q.pod == nil:
		return finding{}
	case q.Workload.Events.Err != nil && mount == nil:
		return finding{state: Unread, detail: q.Workload.Events.Err.Error()}
	case mount != nil:
		return q.checkReportedEngine(mount)
	case mountpod.Finished(q.pod):
		return q.toldOr(LinkEngine, fine("no trouble was reported while the pod ran"))
	case !q.onNode() || q.Mount.Missing():
		return finding{}
	case started(q.pod):
		return q.toldOr(LinkEngine, fine("the pod has its volumes, and no trouble is reported"))
	default:
		return q.toldOr(LinkEngine, waiting("the pod has not started, and no trouble is reported"))
	}
}

// struckPod reports whether a failure is recent, and came in the pod's lifetime.
func (q *inquiry) struckPod(failure *v1alpha1.EngineFailure) bool {
	return failure != nil && q.now.Sub(failure.Time.Time) <= recent && !failure.Time.Before(&q.pod.CreationTimestamp)
}

// checkReportedEngine goes by the plugin's report, and by events for what that does not hold.
func (q *inquiry) checkReportedEngine(mount *v1alpha1.S3Mount) finding {
	status, failure := mount.Status, mount.Status.LastFailure
	ownFailure := q.struckPod(failure)
	if failure != nil && (ownFailure || status.Phase != v1alpha1.MountMounted) {
		q.chain.LastLines = failure.LastLines
	}
	switch {
	case status.Reason != "" && status.Reason != names.ReasonRepairImpossible: // that one is told to the pods that it concerns
		return brokenBy(statusProblem(&status), fixReadLog)
	case ownFailure && (failure.OutOfMemory || saysOutOfMemory(failure.Cause)):
		found := brokenBy(outOfMemory(failure.Cause), "")
		found.detail += ", " + q.ago(failure.Time.Time)
		return found
	case status.Phase == v1alpha1.MountRepairing:
		return broken("Repairing", "the engine has ended, and the mount is being repaired", "wait a few seconds; files that were open must be opened again")
	case !q.published() && started(q.pod) && q.pod.DeletionTimestamp == nil && !mountpod.Finished(q.pod):
		return waiting("this driver has not mounted the volume for the running pod, so another may have")
	case !q.published() && !started(q.pod) && status.Phase == v1alpha1.MountMounted:
		return waiting("%s serves, and the kubelet has yet to ask for the volume; it tries every two minutes at most", mount.Spec.Source.Engine)
	case !q.published() && !started(q.pod):
		return q.toldOr(LinkEngine, waiting("%s is starting", mount.Spec.Source.Engine))
	case q.Workload.Events.Err != nil:
		return finding{state: Unread, detail: q.Workload.Events.Err.Error()}
	}
	return q.checkServingEngine(mount)
}

// checkServingEngine looks in the events for trouble with an engine whose status shows none.
func (q *inquiry) checkServingEngine(mount *v1alpha1.S3Mount) finding {
	status, found := mount.Status, fine("%s is serving", mount.Spec.Source.Engine)
	if status.Phase == v1alpha1.MountDraining {
		found = waiting("%s is finishing its uploads", mount.Spec.Source.Engine)
	}
	reasons := []string{names.ReasonRepairImpossible, names.ReasonEngineOutOfMemory, names.ReasonCredentialsProblem, names.ReasonOperationRefused}
	if len(status.Losses) == 0 { // An earlier release reports a loss in an event alone.
		reasons = append(reasons, names.ReasonUploadsLost)
	}
	return q.toldOr(LinkEngine, found, reasons...)
}
