package v1alpha1

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Annotations that an admin puts on an S3Mount.
const (
	// AnnotationDiscardUploads names held mount pods, separated by commas, whose unsent files are given up.
	// It names pods so that it cannot apply to files that are written later, through another pod.
	AnnotationDiscardUploads = "mountpoint-operator.io/discard-uploads"
	// AnnotationLossesSeen is a time in RFC 3339. Losses up to that time are no longer reported.
	AnnotationLossesSeen = "mountpoint-operator.io/losses-seen"
)

const (
	// MaxLosses is the length of an S3Mount's list of losses.
	MaxLosses = 10
	// LossRetention is how long a loss is reported if nobody marks it as seen.
	LossRetention = 7 * 24 * time.Hour
)

// HeldPod is a mount pod that must stay for the files on its disk.
type HeldPod struct {
	// Name is the pod's name.
	// +required
	Name string `json:"name"`

	// UID is the pod's UID.
	// +required
	// +kubebuilder:validation:Pattern=`^[0-9a-f-]{36}$`
	// +kubebuilder:validation:Type=string
	UID types.UID `json:"uid"`
}

// Loss is written data that did not reach the store, or may not have.
type Loss struct {
	// Time is when it was noticed.
	// +required
	Time metav1.Time `json:"time"`

	// Message says what happened, and what to do.
	// +required
	Message string `json:"message"`

	// Files are some of the files concerned, where the engine could tell.
	// +optional
	// +listType=atomic
	Files []string `json:"files,omitempty"`
}

// Holds reports whether the mount pod with the given UID is held.
func (s *S3MountStatus) Holds(uid types.UID) bool {
	return slices.ContainsFunc(s.HeldPods, func(pod HeldPod) bool { return pod.UID == uid })
}

// Discards reports whether an admin has given up the unsent files of the named mount pod.
func (m *S3Mount) Discards(podName string) bool {
	return slices.ContainsFunc(strings.Split(m.Annotations[AnnotationDiscardUploads], ","), func(name string) bool {
		return podName != "" && strings.TrimSpace(name) == podName
	})
}

// OpenLosses returns the losses that are still to be reported: those that are recent and not marked as seen.
func (m *S3Mount) OpenLosses(now time.Time) []Loss {
	// A time that does not parse marks nothing as seen.
	seen, _ := time.Parse(time.RFC3339, strings.TrimSpace(m.Annotations[AnnotationLossesSeen]))
	return slices.DeleteFunc(slices.Clone(m.Status.Losses), func(loss Loss) bool {
		return !loss.Time.After(seen) || now.Sub(loss.Time.Time) >= LossRetention
	})
}
