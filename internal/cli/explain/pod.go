package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const (
	headroomGate = "s3.csi.aws.com/reserve-headroom-for-mppod"
	fixAskStatus = `an admin can see why with "kubectl mountpoint status"`
)

func (q *inquiry) checkPod() finding {
	switch pod := q.pod; {
	case pod == nil:
		return finding{}
	case leaving(pod):
		return waiting("has ended, and is Terminating until node %s has unmounted its volumes", pod.Spec.NodeName)
	case started(pod):
		return fine("%s on node %s", pod.Status.Phase, pod.Spec.NodeName)
	case pod.Spec.HostUsers != nil && !*pod.Spec.HostUsers:
		return broken("UserNamespace",
			"the pod sets hostUsers: false, so its volumes must be ID-mapped mounts, which no engine can serve",
			"remove hostUsers: false from the pod; on OpenShift, run it under restricted-v2, not restricted-v3")
	case mountpod.Finished(pod):
		return broken("PodRejected", fmt.Sprintf("the pod ended before it started (%s): %s", pod.Status.Reason, pod.Status.Message),
			"remove that cause, and create the pod again")
	case pod.Spec.NodeName == "":
		return q.checkScheduling()
	default:
		return fine("scheduled on node %s", pod.Spec.NodeName)
	}
}

func (q *inquiry) checkScheduling() finding {
	gates, scheduled := q.pod.Spec.SchedulingGates, mountpod.Condition(q.pod, corev1.PodScheduled)
	switch {
	case slices.Contains(gates, corev1.PodSchedulingGate{Name: headroomGate}):
		return broken(names.ReasonUnsupportedGate, "the pod has the scheduling gate "+headroomGate+", which only AWS's driver lifts",
			"remove the gate from the pod and its template; spare mount pods do its job")
	case len(gates) > 0:
		return waiting("held by the scheduling gate %s", gates[0].Name)
	case scheduled.Status != corev1.ConditionFalse:
		return waiting("not scheduled yet")
	case strings.Contains(strings.ToLower(scheduled.Message), "persistentvolumeclaim") && slices.ContainsFunc(q.Workload.Uses, q.blamed):
		return waiting("not scheduled, for want of a claim")
	case strings.Contains(scheduled.Message, names.TaintNotReady) || strings.Contains(scheduled.Message, names.StartupTaint("")):
		return broken("Unschedulable", "no node takes the pod, and some are tainted as their node plugin is not ready: "+scheduled.Message, fixAskStatus)
	default:
		return broken("Unschedulable", "no node takes the pod: "+scheduled.Message, "make room, or change what the pod asks for")
	}
}

// blamed reports whether a chain of this report will name the claim as the cause.
func (q *inquiry) blamed(use *Use) bool {
	return use.ClaimName != "" && !q.evidence.foreign(use) && (!use.bound() || use.Claim.Value.DeletionTimestamp != nil)
}

func (q *inquiry) checkDriver() finding {
	seen := q.evidence.Cluster
	switch {
	case seen.Err != nil:
		return unseen(seen.Err)
	case seen.Missing():
		return broken("NoMountpointCluster", "there is no MountpointCluster, so the driver is not running",
			`install the operator if need be, and create a MountpointCluster named "cluster"`)
	}
	cluster := seen.Value
	csiDriver := meta.FindStatusCondition(cluster.Status.Conditions, conditionCSIDriver)
	switch {
	case cluster.TearingDown():
		return broken(names.ReasonDriverRemoved, "the MountpointCluster was deleted, and the driver is being removed", "create it again once it is gone")
	case csiDriver == nil:
		return broken("OperatorNotRunning", "the operator has not acted on the MountpointCluster", "check that the operator's pod runs, and read its log")
	case !meta.IsStatusConditionTrue(cluster.Status.Conditions, conditionCSIDriver):
		return broken(csiDriver.Reason, csiDriver.Message, "do as that says")
	case cluster.DeletionTimestamp != nil:
		q.note("The MountpointCluster is being deleted, and waits only for volumes in use.")
	}
	if meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionHostPIDDisabled) {
		q.note("spec.node.hostPID is off, so a writer that starts a child process ends its upload early.")
	}
	return fine("%s", cluster.Spec.DriverName)
}

// Conditions of the operator's units.
const (
	conditionCSIDriver  = "CSIDriverReady"
	conditionController = "ControllerDeploymentReady"
	conditionPlugin     = "NodeDaemonSetReady"
)

// unitTrouble returns the message of a unit that is known not to be ready.
func (q *inquiry) unitTrouble(conditionType string) string {
	cluster := q.evidence.Cluster.Value
	if cluster == nil || !meta.IsStatusConditionFalse(cluster.Status.Conditions, conditionType) {
		return ""
	}
	condition := meta.FindStatusCondition(cluster.Status.Conditions, conditionType)
	return cmp.Or(condition.Message, condition.Reason)
}

// controllerDownOr blames the controller for something that it has not done, if it is not ready.
func (q *inquiry) controllerDownOr(otherwise finding) finding {
	if trouble := q.unitTrouble(conditionController); trouble != "" {
		return broken("ControllerDown", "the controller is not ready: "+trouble, "mend the controller; it then catches up by itself")
	}
	return otherwise
}
