package names

// What the operator reads from, and writes on, the objects that it manages.
const (
	// Finalizer holds the MountpointCluster until all that the operator made is gone.
	Finalizer = Prefix + "teardown"
	// LabelUnit names the unit that made an object.
	LabelUnit = Prefix + "unit"
	// LabelShared, set to "true" by an admin, lets mount pods run in a namespace that the operator did not make.
	LabelShared = Prefix + "shared"
	// AnnotationForceTeardown, set to "true" on the MountpointCluster, lets its deletion pass volumes in use.
	AnnotationForceTeardown = Prefix + "force-teardown"
)

// The admission webhook.
const (
	// Webhook names its Service and its ValidatingWebhookConfiguration.
	Webhook = "mountpoint-webhook"
	// WebhookSecret holds the self-signed certificate.
	WebhookSecret = "mountpoint-webhook-self-signed"

	WebhookPathVolume = "/validate-persistentvolume"
	WebhookPathClass  = "/validate-storageclass"
)

// TeardownForced reports whether a MountpointCluster's annotations let its deletion pass volumes in use.
func TeardownForced(annotations map[string]string) bool {
	return annotations[AnnotationForceTeardown] == "true"
}
