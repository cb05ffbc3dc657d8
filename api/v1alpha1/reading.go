package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// KeepSpec lets a mount stay after its last workload.
type KeepSpec struct {
	// Until is when the mount ends unless a workload comes. It is set once the last one has gone.
	// +optional
	Until *metav1.Time `json:"until,omitempty"`
}

// PreloadPhase is how far a preload has come.
// +kubebuilder:validation:Enum=Loading;Complete;Incomplete
type PreloadPhase string

// The phases of a preload.
const (
	// PreloadLoading means that files are being listed or read.
	PreloadLoading PreloadPhase = "Loading"
	// PreloadComplete means that every matching file has been read into the cache.
	PreloadComplete PreloadPhase = "Complete"
	// PreloadIncomplete means that the preload has ended, and that no file matched or some were left out.
	PreloadIncomplete PreloadPhase = "Incomplete"
)

// PreloadStatus is the progress of reading files into a mount's cache. It starts again with each new engine.
type PreloadStatus struct {
	// Phase is how far the preload has come.
	// +required
	Phase PreloadPhase `json:"phase"`

	// Files counts the files that have been read whole.
	// +optional
	Files int64 `json:"files"`

	// TotalFiles counts the files that match.
	// +optional
	TotalFiles int64 `json:"totalFiles"`

	// Bytes is how much has been read.
	// +optional
	Bytes int64 `json:"bytes"`

	// TotalBytes is the size of the files that match.
	// +optional
	TotalBytes int64 `json:"totalBytes"`

	// Message says why the preload is incomplete, and what to do.
	// +optional
	Message string `json:"message,omitempty"`
}
