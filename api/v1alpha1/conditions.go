package v1alpha1

// Conditions that sum up a MountpointCluster. Each unit also has one, named like NodeDaemonSetReady.
const (
	// ConditionReady is true when every unit is.
	ConditionReady = "Ready"
	// ConditionReconciling is present while the operator waits for something that needs no help.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is present while a person must act.
	ConditionStalled = "Stalled"
)

// Conditions that warn. Each is present, and true, only while it applies, and none affects Ready.
const (
	ConditionHostPIDDisabled     = "HostPIDDisabled"
	ConditionCertificateFallback = "CertificateFallback"
	ConditionLiveUpgradeFallback = "LiveUpgradeFallback"
	ConditionTaintsHeldBack      = "TaintsHeldBack"
	// These two are raised only on OpenShift.
	ConditionNamespaceLimitsNodes  = "NamespaceLimitsNodes"
	ConditionDriverIdentityMissing = "DriverIdentityMissing"
)
