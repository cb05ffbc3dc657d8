package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// S3Mount is one volume mounted on one node, shared by the pods that need the same mount.
// The controller writes its spec and the node's plugin its status; users only read it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=s3m,categories=mountpoint
// +kubebuilder:subresource:status
// +kubebuilder:selectablefield:JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name="Volume",type=string,JSONPath=`.spec.source.volumeName`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Mount Pod",type=string,JSONPath=`.spec.mountPod.name`
// +kubebuilder:printcolumn:name="Repairs",type=integer,JSONPath=`.status.repairs`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Engine",type=string,priority=1,JSONPath=`.spec.source.engine`
// +kubebuilder:printcolumn:name="Preload",type=string,priority=1,JSONPath=`.status.preload.phase`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.message`
type S3Mount struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what to mount, for whom, and in which mount pod.
	// +required
	Spec S3MountSpec `json:"spec"`

	// Status is what the node's plugin reports.
	// +optional
	Status S3MountStatus `json:"status,omitzero"`
}

// S3MountSpec is the controller's assignment. The node, source and image are the sharing key, of
// which the S3Mount's name is a hash.
type S3MountSpec struct {
	// NodeName is the node of the mount and of all its workloads.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="nodeName is part of the sharing key and cannot be changed"
	NodeName string `json:"nodeName"`

	// Source is what is mounted, and as whom.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="source is part of the sharing key and cannot be changed"
	Source MountSource `json:"source"`

	// Image is the mount pod image at the time the S3Mount was made. A later mount pod can have a newer one.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="image is part of the sharing key and cannot be changed"
	Image string `json:"image"`

	// Workloads are the pods that use the mount.
	// +optional
	// +listType=map
	// +listMapKey=uid
	Workloads []Workload `json:"workloads,omitempty"`

	// MountPod is the pod that should serve the mount. When it changes, the plugin hands the mount over.
	// +optional
	MountPod *MountPodReference `json:"mountPod,omitempty"`

	// Keep is set while the mount may stay after its last workload, as the attribute keepMounted asks.
	// +optional
	Keep *KeepSpec `json:"keep,omitempty"`

	// Usage is what the volume holds, if it is counted.
	// +optional
	Usage *MountUsage `json:"usage,omitempty"`

	// Problem says why there is no working mount pod, in the scheduler's, kubelet's or admission's words.
	// +optional
	Problem string `json:"problem,omitempty"`

	// ProblemReason names the problem in one CamelCase word.
	// +optional
	ProblemReason string `json:"problemReason,omitempty"`

	// ProblemFix is the end of the problem's text, which says what to do.
	// +optional
	ProblemFix string `json:"problemFix,omitempty"`
}

// MountSource is all that decides what a mount shows. It holds no secret value.
type MountSource struct {
	// VolumeName is the PersistentVolume's name, or for an inline volume its name in the pod.
	// +required
	VolumeName string `json:"volumeName"`

	// VolumeHandle is the id by which the kubelet asks for the volume.
	// +required
	VolumeHandle string `json:"volumeHandle"`

	// Inline is true for a "csi:" volume written in a pod.
	// +optional
	Inline bool `json:"inline,omitempty"`

	// Provisioned is true for a volume that was made for a claim, and so is expected to start empty.
	// +optional
	Provisioned bool `json:"provisioned,omitempty"`

	// Attributes are the volume's attributes, as written.
	// +optional
	Attributes map[string]string `json:"attributes,omitempty"`

	// MountOptions are the volume's mount options, as written.
	// +optional
	// +listType=atomic
	MountOptions []string `json:"mountOptions,omitempty"`

	// ReadOnly is true when the volume itself is read-only, whatever its pods ask for.
	// +optional
	ReadOnly bool `json:"readOnly,omitempty"`

	// SecretRef is the volume's nodePublishSecretRef.
	// +optional
	SecretRef *corev1.SecretReference `json:"secretRef,omitempty"`

	// PodIdentity is set when the volume signs in as its workloads' service account.
	// +optional
	PodIdentity *PodIdentity `json:"podIdentity,omitempty"`

	// FSGroup is the workloads' fsGroup.
	// +optional
	FSGroup *int64 `json:"fsGroup,omitempty"`

	// Engine serves the mount.
	// +required
	Engine Engine `json:"engine"`

	// S3 is the MountpointCluster's spec.s3 at the time the S3Mount was made.
	// +optional
	S3 S3Spec `json:"s3,omitzero"`
}

// PodIdentity is the service account as which a mount signs in.
type PodIdentity struct {
	// Namespace is the workloads' namespace.
	// +required
	Namespace string `json:"namespace"`

	// ServiceAccountName is the workloads' service account.
	// +required
	ServiceAccountName string `json:"serviceAccountName"`

	// RoleARN is the account's eks.amazonaws.com/role-arn annotation. Without one, EKS Pod Identity is used.
	// +optional
	RoleARN string `json:"roleARN,omitempty"`
}

// Workload is a pod that uses a mount.
type Workload struct {
	// UID is the pod's UID.
	// +required
	UID types.UID `json:"uid"`

	// Namespace is the pod's namespace.
	// +required
	Namespace string `json:"namespace"`

	// Name is the pod's name.
	// +required
	Name string `json:"name"`

	// Deadline is the end of a terminating pod's grace period.
	// +optional
	Deadline *metav1.Time `json:"deadline,omitempty"`

	// NestedMounts are the other volumes that the pod mounts inside this one. A repair that
	// cannot put them back leaves the container failing, so that their writes never reach the bucket.
	// +optional
	// +listType=atomic
	NestedMounts []NestedMount `json:"nestedMounts,omitempty"`
}

// NestedMount is a volume mounted inside an S3 volume.
type NestedMount struct {
	// Container is the container's name.
	// +required
	Container string `json:"container"`

	// Path is relative to the place where the container mounts the S3 volume.
	// +required
	Path string `json:"path"`
}

// MountPodReference names a pod in the mount pods' namespace.
type MountPodReference struct {
	// Name is the pod's name.
	// +required
	Name string `json:"name"`

	// UID is the pod's UID.
	// +required
	// +kubebuilder:validation:Pattern=`^[0-9a-f-]{36}$`
	// +kubebuilder:validation:Type=string
	UID types.UID `json:"uid"`

	// Cause says what became of the pod before this one, such as "mount pod mp-1 was evicted".
	// It is empty for the first.
	// +optional
	Cause string `json:"cause,omitempty"`

	// Failures counts the pods in a row before this one that failed without having served.
	// The wait before the next replacement grows with it.
	// +optional
	Failures int32 `json:"failures,omitempty"`
}

// MountPhase is where a mount is in its life.
// +kubebuilder:validation:Enum=Pending;Failed;Mounted;Unresponsive;Repairing;Draining;Kept;Released
type MountPhase string

// The phases of a mount.
const (
	// MountPending means that the plugin waits for the mount pod or its engine.
	MountPending MountPhase = "Pending"
	// MountFailed means that the engine could not start, and nothing is mounted.
	MountFailed MountPhase = "Failed"
	// MountMounted means that the engine serves.
	MountMounted MountPhase = "Mounted"
	// MountUnresponsive means that the engine lives but does not answer.
	MountUnresponsive MountPhase = "Unresponsive"
	// MountRepairing means that workloads hold a dead mount which is not replaced yet.
	MountRepairing MountPhase = "Repairing"
	// MountDraining means that the last workload has gone and uploads are finishing.
	MountDraining MountPhase = "Draining"
	// MountKept means that the last workload has gone, all is stored, and the mount stays for the next.
	MountKept MountPhase = "Kept"
	// MountReleased means that nothing is mounted any more.
	MountReleased MountPhase = "Released"
)

// S3MountStatus is the node plugin's report.
type S3MountStatus struct {
	// Phase is where the mount is in its life.
	// +optional
	Phase MountPhase `json:"phase,omitempty"`

	// Reason names the trouble, if any, in one CamelCase word.
	// +optional
	Reason string `json:"reason,omitempty"`

	// Message gives the trouble's cause and fix.
	// +optional
	Message string `json:"message,omitempty"`

	// Fix is the end of the message, which says what to do.
	// +optional
	Fix string `json:"fix,omitempty"`

	// Published lists the UIDs of the workloads that have the mount. The plugin adds one before it
	// binds the volume, and from then on the controller leaves that workload on this S3Mount.
	// +optional
	// +listType=set
	Published []types.UID `json:"published,omitempty"`

	// ServingPod is the UID of the mount pod whose engine the workloads use.
	// +optional
	ServingPod types.UID `json:"servingPod,omitempty"`

	// ReleasedPod is the UID of the mount pod that the plugin last released. It will not serve again.
	// +optional
	ReleasedPod types.UID `json:"releasedPod,omitempty"`

	// HeldPods are the mount pods whose disks hold, or may hold, files that are not in the store yet.
	// The controller neither replaces nor deletes them.
	// +optional
	// +listType=map
	// +listMapKey=uid
	HeldPods []HeldPod `json:"heldPods,omitempty"`

	// Losses are the last times that written data did not reach the store, or may not have. They
	// keep the S3Mount for a week, or until the annotation mountpoint-operator.io/losses-seen gives a later time.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	Losses []Loss `json:"losses,omitempty"`

	// Preload is the progress of reading the files that the attribute preload names into the cache.
	// +optional
	Preload *PreloadStatus `json:"preload,omitempty"`

	// Recount gets a new value whenever a mount with enforceSize needs a new count of its volume.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Recount string `json:"recount,omitempty"`

	// Identity describes the credentials in use, without their values.
	// +optional
	Identity string `json:"identity,omitempty"`

	// LiveUpgradeBlocker says why the mount cannot be upgraded under running workloads, if so.
	// +optional
	LiveUpgradeBlocker string `json:"liveUpgradeBlocker,omitempty"`

	// Repairs counts the times that a dead mount was replaced.
	// +optional
	Repairs int32 `json:"repairs"`

	// LastFailure is the last time that the engine ended without being told to.
	// +optional
	LastFailure *EngineFailure `json:"lastFailure,omitempty"`
}

// EngineFailure describes an engine's unplanned end.
type EngineFailure struct {
	// Time is when the plugin saw it.
	// +required
	Time metav1.Time `json:"time"`

	// Cause is the exit code, signal, out-of-memory kill or loss of the mount pod.
	// +required
	Cause string `json:"cause"`

	// OutOfMemory is true when the engine was killed for lack of memory.
	// +optional
	OutOfMemory bool `json:"outOfMemory,omitempty"`

	// LastLines are the engine's last words.
	// +optional
	// +listType=atomic
	LastLines []string `json:"lastLines,omitempty"`
}

// Workload returns the workload with the given UID, or nil.
func (s *S3MountSpec) Workload(uid types.UID) *Workload {
	for i := range s.Workloads {
		if s.Workloads[i].UID == uid {
			return &s.Workloads[i]
		}
	}
	return nil
}

// InUse reports whether the plugin still holds a mount, so that the S3Mount must stay.
func (s *S3MountStatus) InUse() bool {
	switch s.Phase {
	case MountMounted, MountUnresponsive, MountRepairing, MountDraining, MountKept:
		return true
	default:
		return len(s.Published) > 0 || len(s.HeldPods) > 0
	}
}

// Idle reports whether the S3Mount has no workload and nothing on its node. It stays only to report its losses.
func (m *S3Mount) Idle() bool { return len(m.Spec.Workloads) == 0 && !m.Status.InUse() }

// S3MountList is a list of S3Mounts.
// +kubebuilder:object:root=true
type S3MountList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []S3Mount `json:"items"`
}
