package explain

import (
	"context"
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/term"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

const (
	noBucket  = `Volume "data-pv" cannot be mounted: the bucket does not exist; create it`
	refusal   = `Volume "data-pv" reports, for "a": a delete was refused; add the mount option allow-delete`
	setUp     = `MountVolume.SetUp failed for volume "data-pv" : `
	duplicate = `PersistentVolume "other-pv" has the same volumeHandle`
)

var _ = DescribeTable("explain stops at the first broken link, for", func(link, reason, cause string, spoil func(*scene)) {
	s := newScene()
	spoil(s)
	report := s.diagnose()
	Expect(report.Verdict).To(Equal(Problem), "%+v", report)
	chain := report.Volumes[0]
	Expect(chain.Links[len(chain.Links)-1]).To(And(HaveField("Name", link), HaveField("State", Broken)))
	Expect(chain.Reason).To(Equal(reason))
	Expect(chain.Cause).To(ContainSubstring(cause))
	Expect(chain.Fix).NotTo(BeEmpty())
},
	Entry("AWS's scheduling gate", LinkPod, names.ReasonUnsupportedGate, headroomGate, func(s *scene) {
		s.unscheduled("").pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: headroomGate}}
	}),
	Entry("nodes that have our taint", LinkPod, "Unschedulable", "node plugin is not ready", func(s *scene) {
		s.unscheduled("1 node(s) had untolerated taint {" + names.TaintNotReady + ": }")
	}),
	Entry("another driver's unbound claim", LinkPod, "Unschedulable", "unbound immediate", func(s *scene) {
		other := s.addVolume("disk")
		other.Claim.Value.Status.Phase, other.PV.Value.Spec.CSI.Driver = corev1.ClaimPending, "ebs.csi.aws.com"
		s.unscheduled("pod has unbound immediate PersistentVolumeClaims")
	}),
	Entry("a pod that the kubelet rejected", LinkPod, "PodRejected", "OutOfpods", func(s *scene) {
		s.stuck().pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfpods"}
	}),
	Entry("no MountpointCluster, before the class that it would make", LinkDriver, "NoMountpointCluster", "no MountpointCluster", func(s *scene) {
		s.dynamic().Class.Value, s.Cluster.Value = nil, nil
	}),
	Entry("no MountpointCluster, whatever the driver's name was", LinkDriver, "NoMountpointCluster", "", func(s *scene) {
		s.stuck().pv.Spec.CSI.Driver, s.Cluster.Value = "s3.example.com", nil
	}),
	Entry("an operator that has not run", LinkDriver, "OperatorNotRunning", "has not acted", func(s *scene) { s.stuck().cluster.Status.Conditions = nil }),
	Entry("another driver of the same name", LinkDriver, "ForeignDriver", "Another driver", func(s *scene) {
		s.cluster.Status.Conditions[0] = metav1.Condition{Type: conditionCSIDriver, Status: metav1.ConditionFalse, Reason: "ForeignDriver", Message: "Another driver"}
	}),
	Entry("a missing claim", LinkClaim, "ClaimMissing", "data-claim does not exist", func(s *scene) {
		s.unscheduled(`persistentvolumeclaim "data-claim" not found`).Storage = &Storage{ClaimName: "data-claim"}
	}),
	Entry("a claim that S3 refuses", LinkClaim, reasonUnbound, "AccessDenied", func(s *scene) {
		s.dynamic().ClaimEvents = []corev1.Event{warning(time.Minute, "ProvisioningFailed", "AccessDenied; allow s3:CreateBucket")}
	}),
	Entry("a claim with no controller to provision it", LinkClaim, "ControllerDown", "ErrImagePull", func(s *scene) {
		s.dynamic().cluster.Status.Conditions[1] = metav1.Condition{Type: conditionController, Status: metav1.ConditionFalse, Message: "ErrImagePull"}
	}),
	Entry("a claim whose volume is missing", LinkClaim, reasonUnbound, "data-pv does not exist", func(s *scene) { s.unbound().PV.Value = nil }),
	Entry("a claim whose volume is another's", LinkClaim, reasonUnbound, "belongs to claim team/theirs", func(s *scene) {
		s.unbound().pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "team", Name: "theirs"}
	}),
	Entry("a claim that was made again", LinkClaim, reasonUnbound, "an earlier claim", func(s *scene) {
		s.unbound().pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: "data-claim", UID: "old"}
	}),
	Entry("a claim that got the default class", LinkClaim, reasonUnbound, `storageClassName "", and the claim "gp3"`, func(s *scene) {
		s.unbound().claim.Spec.StorageClassName = new("gp3")
	}),
	Entry("a claim larger than its volume", LinkClaim, reasonUnbound, "asks for 5Gi", func(s *scene) {
		s.unbound().claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("5Gi")}
	}),
	Entry("an inline volume while those are off", LinkVolume, names.ReasonInlineVolumesOff, "turned off", func(s *scene) {
		s.stuck().Storage, s.Volume.CSI = &Storage{}, &corev1.CSIVolumeSource{Driver: names.DefaultDriver}
	}),
	Entry("an inline volume with a mistake in its prefix", LinkVolume, names.ReasonInvalidVolume, `".." part`, func(s *scene) {
		s.stuck().Storage, s.Volume.CSI = &Storage{}, &corev1.CSIVolumeSource{
			Driver: names.DefaultDriver, VolumeAttributes: map[string]string{"bucketName": "bucket", "mountOptions": "no-sign-request\nprefix=a/../b/"},
		}
		s.cluster.Spec.InlineVolumes = true
	}),
	Entry("a node that is down", LinkPlugin, "NodeNotReady", "node1", func(s *scene) { s.host.Node.Value.Status.Conditions = nil }),
	Entry("a node without a plugin", LinkPlugin, reasonPluginDown, "no node plugin runs", func(s *scene) { s.host.Plugin.Value = nil }),
	Entry("a pod that stays Terminating for want of a plugin", LinkPlugin, reasonPluginDown, "no node plugin runs", func(s *scene) {
		s.terminating().host.Plugin.Value, s.Mount.Value = nil, nil
	}),
	Entry("a plugin that the kubelet does not know", LinkPlugin, reasonPluginDown, "not registered", func(s *scene) { s.host.CSINode.Value = nil }),
	Entry("a missing service account", LinkMount, names.ReasonServiceAccountMissing, "does not exist", func(s *scene) {
		s.stuck().event(time.Minute, names.ReasonServiceAccountMissing, `volume "data-pv": its account does not exist; create it`).Mount.Value = nil
	}),
	Entry("a mount pod whose image is missing", LinkMountPod, names.ReasonMountPodProblem, "ErrImagePull", func(s *scene) { s.stuck().mount.Spec.Problem = "ErrImagePull" }),
	Entry("a full node", LinkMountPod, names.ReasonNodeFull, "no room", func(s *scene) {
		s.stuck().mount.Spec.Problem, s.mount.Spec.ProblemReason = "no room", names.ReasonNodeFull
	}),
	Entry("an engine that ran out of memory", LinkEngine, names.ReasonEngineOutOfMemory, "exit code 137", func(s *scene) {
		s.mount.Status.LastFailure = &v1alpha1.EngineFailure{Time: metav1.NewTime(now), Cause: "exit code 137", OutOfMemory: true}
	}),
	Entry("the same, in an earlier release's event", LinkEngine, names.ReasonEngineOutOfMemory, "OOMKilled", func(s *scene) {
		s.tenant().event(time.Minute, names.ReasonMountRepaired, `Volume "data-pv" was repaired: it ended (OOMKilled); open files again`)
	}),
	Entry("a frozen engine", LinkEngine, names.ReasonEngineUnresponsive, "does not answer", func(s *scene) {
		s.mount.Status.Reason, s.mount.Status.Message = names.ReasonEngineUnresponsive, "does not answer"
	}),
	Entry("an engine that failed and is being tried again", LinkEngine, names.ReasonMountFailed, "does not exist", func(s *scene) {
		s.stuck().event(time.Minute, names.ReasonMountFailed, noBucket)
	}),
	Entry("a job that ended on a refused operation", LinkEngine, names.ReasonOperationRefused, "delete was refused", func(s *scene) {
		s.event(time.Minute, names.ReasonOperationRefused, refusal).pod.Status.Phase, s.Mount.Value = corev1.PodFailed, nil
	}),
	Entry("lost uploads, before a later refusal", LinkEngine, names.ReasonUploadsLost, "lost", func(s *scene) {
		s.event(time.Minute, names.ReasonUploadsLost, "lost").event(time.Second, names.ReasonOperationRefused, refusal)
	}),
	Entry("a tenant's cause, before the timeout that follows it", LinkMountPod, "NodeFull", "Too many pods", func(s *scene) {
		s.stuck().tenant().told(3*time.Minute, names.ReasonMountPodProblem, "data-pv", problem.New(names.ReasonNodeFull, "Too many pods")).
			event(time.Minute, kubeletFailed, setUp+"rpc error: code = DeadlineExceeded desc = not mounted yet").
			event(time.Second, kubeletFailed, "Unable to attach or mount volumes: timed out")
	}),
	Entry("a tenant's latest cause, not the one that was mended", LinkEngine, names.ReasonMountFailed, "bucket does not exist", func(s *scene) {
		s.stuck().tenant().event(3*time.Minute, kubeletFailed, setUp+"failed to find the secret keys").event(time.Minute, names.ReasonMountFailed, noBucket)
	}),
	Entry("a tenant's two volumes with one handle", LinkVolume, names.ReasonDuplicateHandle, "other-pv", func(s *scene) {
		s.addVolume("other")
		s.stuck().tenant().told(time.Minute, names.ReasonDuplicateHandle, "data-pv", problem.New(names.ReasonDuplicateHandle, duplicate))
	}),
	Entry("a tenant's repair that keeps failing", LinkEngine, names.ReasonRepairFailed, "is broken", func(s *scene) {
		s.tenant().event(time.Hour/2, names.ReasonMountRepaired, "was repaired").event(time.Minute, names.ReasonRepairFailed, "is broken")
	}),
)

var _ = DescribeTable("explain blames nothing, for", func(verdict Verdict, change func(*scene)) {
	s := newScene()
	change(s)
	Expect(s.diagnose()).To(HaveField("Verdict", verdict))
},
	Entry("a pod that started after its cause was mended", Healthy, func(s *scene) { s.event(time.Minute, names.ReasonMountFailed, noBucket) }),
	Entry("the same, to a tenant", Healthy, func(s *scene) { s.tenant().event(time.Minute, names.ReasonMountFailed, noBucket) }),
	Entry("a refusal of long ago", Healthy, func(s *scene) { s.event(2*time.Hour, names.ReasonOperationRefused, refusal) }),
	Entry("a repair that worked in the end", Healthy, func(s *scene) {
		s.tenant().event(time.Minute, names.ReasonRepairFailed, "is broken").event(time.Second, names.ReasonMountRepaired, "was repaired")
	}),
	Entry("an out-of-memory kill from before the pod", Healthy, func(s *scene) {
		s.pod.CreationTimestamp = metav1.NewTime(now)
		s.mount.Status.LastFailure = &v1alpha1.EngineFailure{Time: metav1.NewTime(now.Add(-time.Minute)), Cause: "OOMKilled"}
	}),
	Entry("another pod's container that could not be repaired", Healthy, func(s *scene) { s.mount.Status.Reason = names.ReasonRepairImpossible }),
	Entry("a volume that was spoilt after the pod got it", Healthy, func(s *scene) { s.pv.Spec.MountOptions = []string{"uid=nobody"} }),
	Entry("a volume that no container mounts", Healthy, func(s *scene) { s.pod.Spec.Containers[0].VolumeMounts, s.Mount.Value = nil, nil }),
	Entry("a pod that only a finalizer holds", Healthy, func(s *scene) { s.terminating().pod.DeletionGracePeriodSeconds, s.Mount.Value = new(int64(0)), nil }),
	Entry("a pod that stays Terminating, to a tenant", Unknown, func(s *scene) { s.terminating().tenant() }),
	Entry("a pod that was deleted before it started", Unknown, func(s *scene) { s.stuck().terminating().Mount.Value = nil }),
	Entry("a pod that is starting", Unknown, func(s *scene) { s.stuck() }),
	Entry("the same, to a tenant", Unknown, func(s *scene) { s.stuck().tenant() }),
	Entry("a twin handle that the pod does not use", Unknown, func(s *scene) {
		s.stuck().tenant().told(time.Minute, names.ReasonDuplicateHandle, "data-pv", problem.New(names.ReasonVolumeWarning, duplicate))
	}),
	Entry("a ConfigMap that cannot be mounted", Unknown, func(s *scene) {
		s.pod.Spec.Volumes = append(s.pod.Spec.Volumes, corev1.Volume{Name: "config"})
		s.stuck().tenant().event(time.Minute, kubeletFailed, `MountVolume.SetUp failed for volume "config" : configmap "data" not found`)
	}),
	Entry("a claim that waits for its first pod", Unknown, func(s *scene) {
		s.dynamic().Class.Value.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
	}),
	Entry("a volume that another driver mounted", Unknown, func(s *scene) { s.mount.Status.Published = nil }),
	Entry("another driver's volume", Unknown, func(s *scene) { s.pv.Spec.CSI.Driver = "ebs.csi.aws.com" }),
	Entry("an API server that fails", Unknown, func(s *scene) { s.Mount = view.Seen[v1alpha1.S3Mount]{Err: errors.New("timeout")} }),
)

var _ = Describe("A report", func() {
	It("blames only the volume that an event is about, and puts it first", func() {
		s := newScene()
		s.addVolume("logs")
		s.event(time.Minute, names.ReasonOperationRefused, `Volume "logs-pv" reports, for "data": a delete was refused; allow it`)
		Expect(s.diagnose().Volumes).To(HaveExactElements(
			And(HaveField("Volume", "logs"), HaveField("Verdict", Problem)), And(HaveField("Volume", "data"), HaveField("Verdict", Healthy))))
	})

	It("takes an event's volume, cause and fix from its values, whatever their text holds", func() {
		refused := problem.New(names.ReasonOperationRefused, `a delete of "a; b" was refused`).WithFix(problem.Admin, "allow it; then retry")
		s := newScene().told(time.Minute, refused.Reason, "logs-pv", refused)
		s.addVolume("logs")
		Expect(s.diagnose().Volumes).To(HaveExactElements(
			And(HaveField("Volume", "logs"), HaveField("Problem", refused)), And(HaveField("Volume", "data"), HaveField("Verdict", Healthy))))
	})

	It("passes on what else holds up a pod whose volumes are mounted", func() {
		s := newScene().event(time.Minute, "Failed", "ErrImagePull")
		s.pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
		Expect(s.diagnose()).To(And(HaveField("Verdict", Unknown), HaveField("Summary", HaveSuffix("has not started, though its S3 volumes show no problem.")),
			HaveField("Volumes", ConsistOf(HaveField("Notes", ConsistOf(HaveSuffix("ErrImagePull")))))))
	})

	It("says that a Terminating pod waits for uploads, though its S3Mount no longer lists it", func(ctx context.Context) {
		s := newScene().terminating()
		s.mount.Status.Phase = v1alpha1.MountDraining
		s.Mounts, s.Mount.Value = seen(&[]v1alpha1.S3Mount{*s.mount}), nil
		(&collector{evidence: s.Evidence}).findMount(ctx, s.Use)
		report := s.diagnose()
		Expect(report).To(And(HaveField("Verdict", Unknown), HaveField("Summary", ContainSubstring("waits for its volumes to be unmounted"))))
		Expect(report.Volumes[0].Links).To(ContainElement(Link{Name: LinkEngine, State: Waiting, Detail: "mountpoint is finishing its uploads"}))
	})

	It("prints the links, the cause, the fix, the identity and the engine's last lines", func() {
		s := newScene().stuck()
		s.mount.Status = v1alpha1.S3MountStatus{
			Phase: v1alpha1.MountFailed, Reason: names.ReasonMountFailed, Message: noBucket, Identity: "Secret shop/keys",
			LastFailure: &v1alpha1.EngineFailure{LastLines: []string{"Error: failed", "\x1b[2Jno bucket"}},
		}
		var page term.Page
		s.diagnose().Print(&page)
		Expect(page.String()).To(Equal(`pod/web in namespace shop has a problem: MountFailed.

Volume "data" of pod web
  pod          ok      scheduled on node node1
  driver       ok      s3.csi.aws.com
  claim        ok      data-claim is bound to data-pv
  volume       ok      s3://bucket/
  node plugin  ok      plugin
  mount        ok      s3m-data
  mount pod    ok      mounts/mp
  engine       broken  MountFailed

  Cause:       Volume "data-pv" cannot be mounted: the bucket does not exist
  Fix:         create it
  Identity:    Secret shop/keys
  Last lines:  Error: failed
                [2Jno bucket
`))
	})
})
