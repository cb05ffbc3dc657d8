package explain

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// scene is the evidence on a healthy pod with one volume, for a spec to spoil.
type scene struct {
	*Evidence
	*Use
	cluster *v1alpha1.MountpointCluster
	pod     *corev1.Pod
	claim   *corev1.PersistentVolumeClaim
	pv      *corev1.PersistentVolume
	mount   *v1alpha1.S3Mount
	host    *Host
}

func seen[T any](value *T) view.Seen[T] { return view.Seen[T]{Value: value} }

func readyPod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(now.Add(-2 * time.Hour))},
		Spec:       corev1.PodSpec{NodeName: "node1", Containers: []corev1.Container{{}}},
		Status: corev1.PodStatus{
			Phase:             corev1.PodRunning,
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ContainerStatuses: []corev1.ContainerStatus{{ContainerID: "id"}},
		},
	}
}

func newScene() *scene {
	s := &scene{pod: readyPod("shop", "web")}
	s.cluster = &v1alpha1.MountpointCluster{
		Spec: v1alpha1.MountpointClusterSpec{DriverName: names.DefaultDriver, Engine: v1alpha1.EngineMountpoint},
		Status: v1alpha1.MountpointClusterStatus{Conditions: []metav1.Condition{
			{Type: conditionCSIDriver, Status: metav1.ConditionTrue}, {Type: conditionController, Status: metav1.ConditionTrue},
		}},
	}
	s.host = &Host{
		Node:    seen(&corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}),
		CSINode: seen(&storagev1.CSINode{Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: names.DefaultDriver}}}}),
		Plugin:  seen(readyPod("system", "plugin")),
	}
	workload := &Workload{Pod: s.pod, Host: s.host, Events: seen(&[]corev1.Event{})}
	s.Evidence = &Evidence{Object: "pod/web", Namespace: "shop", Cluster: seen(s.cluster), Workloads: []*Workload{workload}}
	s.Use = s.addVolume("data")
	s.claim, s.pv, s.mount = s.Use.Claim.Value, s.PV.Value, s.Mount.Value
	return s
}

// addVolume gives the pod a working volume, whose claim and PersistentVolume are named after it.
func (s *scene) addVolume(name string) *Use {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name + "-claim", UID: "claim"},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: name + "-pv"},
		Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
	}
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name + "-pv"}}
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: names.DefaultDriver, VolumeHandle: name, VolumeAttributes: map[string]string{"bucketName": "bucket"}}
	mount := &v1alpha1.S3Mount{
		ObjectMeta: metav1.ObjectMeta{Name: "s3m-" + name},
		Spec:       v1alpha1.S3MountSpec{NodeName: "node1", Source: volume.SourceOfPV(pv, &s.cluster.Spec)},
		Status:     v1alpha1.S3MountStatus{Phase: v1alpha1.MountMounted, Published: []types.UID{s.pod.UID}, Identity: "the node's role"},
	}
	use := &Use{
		Workload: s.Workloads[0], Volume: corev1.Volume{Name: name}, Mount: seen(mount), MountPod: seen(readyPod("mounts", "mp")),
		Storage: &Storage{ClaimName: claim.Name, Claim: seen(claim), PV: seen(pv), Mounts: []*v1alpha1.S3Mount{mount}},
	}
	s.pod.Spec.Volumes = append(s.pod.Spec.Volumes, use.Volume)
	s.pod.Spec.Containers[0].VolumeMounts = append(s.pod.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name})
	use.Workload.Uses = append(use.Workload.Uses, use)
	return use
}

// stuck makes the pod one that waits for its volume.
func (s *scene) stuck() *scene {
	s.pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
	s.mount.Status = v1alpha1.S3MountStatus{}
	return s
}

// terminating makes the pod one that was deleted and has ended, and that the kubelet still holds.
func (s *scene) terminating() *scene {
	s.pod.Status.Phase, s.pod.DeletionTimestamp, s.pod.DeletionGracePeriodSeconds = corev1.PodFailed, new(metav1.NewTime(now)), new(int64(30))
	return s
}

func (s *scene) unscheduled(message string) *scene {
	s.stuck().pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: message}}
	s.pod.Spec.NodeName, s.Workload.Host, s.Mount.Value = "", nil, nil
	return s
}

func (s *scene) unbound() *scene {
	s.claim.Status.Phase = corev1.ClaimPending
	return s.unscheduled("0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.")
}

// dynamic makes the claim one that waits for a class of this driver.
func (s *scene) dynamic() *scene {
	s.claim.Spec, s.PV.Value = corev1.PersistentVolumeClaimSpec{StorageClassName: new("s3")}, nil
	s.Class = seen(&storagev1.StorageClass{Provisioner: names.DefaultDriver})
	return s.unbound()
}

func warning(age time.Duration, reason, message string) corev1.Event {
	return corev1.Event{Type: corev1.EventTypeWarning, Reason: reason, Message: message, LastTimestamp: metav1.NewTime(now.Add(-age))}
}

// event adds a warning to the pod. Add the oldest first.
func (s *scene) event(age time.Duration, reason, message string) *scene {
	*s.Workload.Events.Value = append(*s.Workload.Events.Value, warning(age, reason, message))
	return s
}

// told adds a warning that carries its problem as a value, and whose text says nothing of it.
func (s *scene) told(age time.Duration, reason, volumeName string, p problem.Problem) *scene {
	event := warning(age, reason, "reworded")
	event.Annotations = p.Annotations(volumeName)
	*s.Workload.Events.Value = append(*s.Workload.Events.Value, event)
	return s
}

// unused makes the evidence that on the claim, after its pod has gone and left its S3Mount.
func (s *scene) unused() *scene {
	s.Object, s.Claim, s.Workloads = "pvc/data-claim", s.Storage, nil
	s.mount.Status = v1alpha1.S3MountStatus{Phase: v1alpha1.MountReleased}
	return s
}

// lost adds a loss to the S3Mount's status. Add the oldest first.
func (s *scene) lost(age time.Duration, files ...string) *scene {
	s.mount.Status.Losses = append(s.mount.Status.Losses, v1alpha1.Loss{Time: metav1.NewTime(now.Add(-age)), Message: "the disk went", Files: files})
	return s
}

// tenant hides all that a namespace's rights do not reach.
func (s *scene) tenant() *scene {
	err := apierrors.NewForbidden(corev1.Resource("things"), "", nil)
	s.Cluster = view.Seen[v1alpha1.MountpointCluster]{Err: err}
	s.Mounts.Err, *s.host = err, Host{}
	s.host.Node.Err, s.host.CSINode.Err, s.host.Plugin.Err = err, err, err
	for _, use := range s.Workload.Uses {
		use.PV, use.Class = view.Seen[corev1.PersistentVolume]{Err: err}, view.Seen[storagev1.StorageClass]{Err: err}
		use.Mounts = nil
		use.Mount, use.MountPod = view.Seen[v1alpha1.S3Mount]{Err: err}, view.Seen[corev1.Pod]{Err: err}
	}
	return s
}

func (s *scene) diagnose() *Diagnosis { return Diagnose(s.Evidence, now) }
