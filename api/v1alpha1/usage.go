package v1alpha1

// VolumeUsage is what a volume holds, as the controller has counted it.
type VolumeUsage struct {
	// Capacity is the PersistentVolume's, in bytes.
	// +optional
	Capacity int64 `json:"capacity"`

	// Bytes is the size of the volume's objects, without old versions and unfinished uploads.
	// +optional
	Bytes int64 `json:"bytes"`

	// Objects counts them, without the empty ones that mark directories.
	// +optional
	Objects int64 `json:"objects"`

	// Full is true while the attribute enforceSize has writes refused.
	// +optional
	Full bool `json:"full,omitempty"`

	// Problem says why the last count failed. The figures are then those of an earlier one, and no write is refused.
	// +optional
	Problem string `json:"problem,omitempty"`
}

// MountUsage is what one mount is told of its volume's usage.
type MountUsage struct {
	VolumeUsage `json:",inline"`

	// Allowance is how many bytes the mount may store before it waits for a new count. It is 0 without enforceSize.
	// +optional
	Allowance int64 `json:"allowance,omitempty"`

	// Answers is the last status.recount after which a count has begun and ended.
	// +optional
	Answers string `json:"answers,omitempty"`
}

// AwaitsCount reports whether the mount has asked for a count that it has not got.
func (m *S3Mount) AwaitsCount() bool {
	return m.Status.Recount != "" && (m.Spec.Usage == nil || m.Spec.Usage.Answers != m.Status.Recount)
}
