package names

// Reasons of the node plugin's events on a workload. Those that describe a lasting trouble are
// also an S3Mount's status.reason.
const (
	ReasonMountFailed        = "MountFailed"
	ReasonMountRepaired      = "MountRepaired"
	ReasonMountMoved         = "MountMoved"
	ReasonMoveDelayed        = "MoveDelayed"
	ReasonRepairFailed       = "RepairFailed"
	ReasonRepairImpossible   = "RepairImpossible"
	ReasonEngineCrashLoop    = "EngineCrashLoop"
	ReasonEngineUnresponsive = "EngineUnresponsive"
	ReasonEngineUntested     = "EngineUntested"
	ReasonUploadsLost        = "UploadsLost"
	ReasonUploadsPending     = "UploadsPending"
	ReasonOperationRefused   = "OperationRefused"
	ReasonEmptyPrefix        = "EmptyPrefix"
	ReasonFormerPrefix       = "FormerPrefix"
	ReasonCredentialsProblem = "CredentialsProblem"
	ReasonWaitingForMountPod = "WaitingForMountPod"
	ReasonReadAheadNotSet    = "ReadAheadNotSet"
	ReasonPreloaded          = "Preloaded"
	ReasonPreloadIncomplete  = "PreloadIncomplete"
)

// Reasons of the controller's events on a workload.
const (
	ReasonInvalidVolume         = "InvalidVolume"
	ReasonVolumeWarning         = "VolumeWarning"
	ReasonDuplicateHandle       = "DuplicateVolumeHandle"
	ReasonClaimListedTwice      = "ClaimListedTwice"
	ReasonNoAccess              = "NoAccess"
	ReasonInlineVolumesOff      = "InlineVolumesOff"
	ReasonServiceAccountMissing = "ServiceAccountMissing"
	ReasonDriverRemoved         = "DriverRemoved"
	ReasonMountRefused          = "MountRefused"
	ReasonMountPodProblem       = "MountPodProblem"
	ReasonMountOrphaned         = "MountOrphaned"
	ReasonRescheduled           = "Rescheduled"
	ReasonNotRescheduled        = "NotRescheduled"
	ReasonUnsupportedGate       = "UnsupportedSchedulingGate"
)

// Reasons of the controller's events on a claim whose volume is counted.
const (
	ReasonVolumeFull    = "VolumeFull"
	ReasonVolumeHasRoom = "VolumeHasRoom"
	ReasonUsageUnknown  = "UsageUnknown"
)

// ReasonCopying is that of the events, on a claim or a VolumeSnapshot, that tell how far its copy has come.
const ReasonCopying = "Copying"

// Reasons of problems that say more than the reason of the event that carries them.
const (
	// ReasonNodeFull comes in a MountPodProblem event.
	ReasonNodeFull = "NodeFull"
	// ReasonEngineOutOfMemory comes in a MountRepaired event.
	ReasonEngineOutOfMemory = "EngineOutOfMemory"
)
