package rights

import "github.com/mountpoint-operator/mountpoint-operator/internal/names"

const (
	core      = ""
	ours      = "mountpoint-operator.io"
	admission = "admissionregistration.k8s.io"
	apps      = "apps"
	events    = "events.k8s.io"
	leases    = "coordination.k8s.io"
	rbac      = "rbac.authorization.k8s.io"
	snapshots = "snapshot.storage.k8s.io"
	storage   = "storage.k8s.io"

	read = "get list watch"
	// manage is what server-side apply, drift repair and teardown need.
	manage = read + " create patch delete"
)

func metricsRights() []Right {
	return []Right{
		{Scope: Cluster, Group: "authentication.k8s.io", Resources: "tokenreviews", Verbs: "create",
			Reason: "Identify who asks for metrics."},
		{Scope: Cluster, Group: "authorization.k8s.io", Resources: "subjectaccessreviews", Verbs: "create",
			Reason: "Check that they may read metrics."},
	}
}

func nodeRights() []Right {
	return append([]Right{
		{Scope: Cluster, Group: ours, Resources: "mountpointclusters s3mounts", Verbs: read,
			Reason: "Learn the settings, and which mount pod serves each volume on the node."},
		{Scope: Cluster, Group: ours, Resources: "s3mounts/status", Verbs: "update",
			Reason: "Report on mounts. An admission policy holds each plugin to its own node."},
		{Scope: Cluster, Group: core, Resources: "events", Verbs: "create patch",
			Reason: "Tell workloads why a mount failed or was repaired."},
		{Scope: MountNamespace, Group: core, Resources: "pods", Verbs: "get",
			Reason: "Read why a mount pod died."},
		{Scope: OperatorNamespace, Group: "security.openshift.io", Resources: "securitycontextconstraints", Names: "privileged", Verbs: "use", Only: OpenShift,
			Reason: "Run privileged, which mount(2) needs."},
	}, metricsRights()...)
}

func mounterRights() []Right {
	return []Right{
		{Scope: MountNamespace, Group: "security.openshift.io", Resources: "securitycontextconstraints", Names: "hostnetwork-v2", Verbs: "use", Only: OpenShiftHostNetwork,
			Reason: "Run in the node's network."},
		{Scope: MountNamespace, Group: "security.openshift.io", Resources: "securitycontextconstraints", Names: "privileged", Verbs: "use", Only: OpenShiftSELinux,
			Reason: "Choose an SELinux label, which the narrower constraints refuse. The pods stay unprivileged."},
	}
}

func controllerRights() []Right {
	return append([]Right{
		{Scope: Cluster, Group: ours, Resources: "mountpointclusters", Verbs: read,
			Reason: "Learn the settings."},
		{Scope: Cluster, Group: ours, Resources: "s3mounts", Verbs: read + " create update delete",
			Reason: "Assign workloads and mount pods to mounts, and tell them their volume's usage."},
		{Scope: Cluster, Group: ours, Resources: "s3mounts/status", Verbs: "update",
			Reason: "Record that unsent files may have gone with a deleted node."},
		{Scope: Cluster, Group: core, Resources: "pods", Verbs: read,
			Reason: "Find the pods that need a volume or the room of a kept mount, and the state of node plugins and mount pods."},
		{Scope: Cluster, Group: core, Resources: "pods/eviction", Verbs: "create",
			Reason: "Move a workload that has not started off a full node, with `whenNodeFull: Reschedule`."},
		{Scope: Cluster, Group: "batch", Resources: "jobs", Verbs: "get",
			Reason: "Check that a Job would make such a workload again."},
		{Scope: Cluster, Group: core, Resources: "serviceaccounts", Verbs: read,
			Reason: "Read the role annotation of a workload that signs in as itself."},
		{Scope: Cluster, Group: core, Resources: "persistentvolumeclaims", Verbs: read,
			Reason: "Follow a pod to its volume, and find claims to provision."},
		{Scope: Cluster, Group: core, Resources: "persistentvolumeclaims/status", Verbs: "patch",
			Reason: "Complete a resize."},
		{Scope: Cluster, Group: core, Resources: "persistentvolumes", Verbs: manage,
			Reason: "Read volumes; provision, resize and reclaim them, and record their usage."},
		{Scope: Cluster, Group: snapshots, Resources: "volumesnapshots volumesnapshotclasses", Verbs: "get",
			Reason: "Find a snapshot's source and parameters, and the snapshot that a claim restores."},
		{Scope: Cluster, Group: snapshots, Resources: "volumesnapshotcontents", Verbs: read + " patch",
			Reason: "Find snapshots to take or delete, note their Secret, and release them."},
		{Scope: Cluster, Group: snapshots, Resources: "volumesnapshotcontents/status", Verbs: "patch",
			Reason: "Report that a snapshot is ready, or why not."},
		{Scope: Cluster, Group: core, Resources: "namespaces", Verbs: "get",
			Reason: "Match a class's namespace selector, and identify the cluster by the UID of `kube-system`."},
		{Scope: Cluster, Group: core, Resources: "nodes", Verbs: read + " patch",
			Reason: "Make a Node the owner of its mount pods, set and remove the driver's taints, and learn the region for new buckets."},
		{Scope: Cluster, Group: storage, Resources: "storageclasses csinodes", Verbs: read,
			Reason: "Read a claim's class, and see on which nodes the driver is registered."},
		{Scope: Cluster, Group: core, Resources: "events", Verbs: "create patch",
			Reason: "Report on pods, claims, volumes and nodes."},
		{Scope: Cluster, Group: events, Resources: "events", Verbs: "create patch",
			Reason: "The same, through the newer API."},
		{Scope: Cluster, Group: core, Resources: "events", Verbs: "list",
			Reason: "Tell a claim on an existing bucket that the kubelet cannot find its Secret."},
		{Scope: Cluster, Group: admission, Resources: "validatingwebhookconfigurations", Names: names.Webhook, Verbs: "get",
			Reason: "Serve a certificate that the API server already trusts."},
		{Scope: Cluster, Group: core, Resources: "secrets", Verbs: "get", Only: SecretsInAnyNamespace,
			Reason: "Read, by name, the provisioner Secrets that classes refer to."},
		{Scope: OperatorNamespace, Group: core, Resources: "secrets", Verbs: "get",
			Reason: "Read, by name, S3 keys and the serving certificate."},
		{Scope: OperatorNamespace, Group: core, Resources: "secrets", Names: names.WebhookSecret, Verbs: "update",
			Reason: "Store the self-signed certificate."},
		{Scope: OperatorNamespace, Group: core, Resources: "configmaps", Verbs: "get list create update delete",
			Reason: "Record a provisioning or a copy in progress, and read the CA bundle."},
		{Scope: OperatorNamespace, Group: apps, Resources: "daemonsets", Verbs: read,
			Reason: "Learn on which nodes the plugin should run."},
		{Scope: OperatorNamespace, Group: leases, Resources: "leases", Verbs: "get create update",
			Reason: "Elect a leader."},
		{Scope: MountNamespace, Group: core, Resources: "pods", Verbs: "create patch delete",
			Reason: "Make mount pods, claim spares and remove both."},
		{Scope: MountNamespace, Group: core, Resources: "events", Verbs: "list",
			Reason: "Read why a mount pod gets no sandbox."},
	}, metricsRights()...)
}

func operatorRights() []Right {
	return append([]Right{
		{Scope: Cluster, Group: ours, Resources: "mountpointclusters", Verbs: read + " patch delete",
			Reason: "Read the settings and hold the finalizer. `uninstall` deletes it when run as Helm's hook."},
		{Scope: Cluster, Group: ours, Resources: "mountpointclusters/status", Verbs: "update",
			Reason: "Report conditions and counts."},
		{Scope: Cluster, Group: ours, Resources: "s3mounts", Verbs: read + " delete",
			Reason: "Count mounts, and remove them in a teardown."},
		{Scope: Cluster, Group: storage, Resources: "csidrivers storageclasses", Verbs: manage,
			Reason: "Register the driver, and make the classes of `spec.storageClasses`."},
		{Scope: Cluster, Group: rbac, Resources: "clusterroles clusterrolebindings roles rolebindings", Verbs: manage,
			Reason: "Grant the operands their rights, so that they outlive the operator's installation."},
		{Scope: Cluster, Group: admission, Resources: "validatingwebhookconfigurations validatingadmissionpolicies validatingadmissionpolicybindings", Verbs: manage,
			Reason: "Register the webhook, and hold each plugin to its own node."},
		{Scope: Cluster, Group: core, Resources: "namespaces serviceaccounts", Verbs: manage,
			Reason: "Make the mount pods' namespace and the operands' accounts."},
		{Scope: Cluster, Group: apps, Resources: "daemonsets", Verbs: manage,
			Reason: "Run the node plugin and the spares."},
		{Scope: Cluster, Group: "scheduling.k8s.io", Resources: "priorityclasses", Verbs: manage,
			Reason: "Rank mount pods and spares above workloads."},
		{Scope: Cluster, Group: "networking.k8s.io", Resources: "networkpolicies", Verbs: manage,
			Reason: "Close mount pods to incoming traffic."},
		{Scope: Cluster, Group: core, Resources: "pods", Verbs: read + " delete",
			Reason: "See why an operand is stuck. In a teardown, name the pods that use volumes and remove the driver's own."},
		{Scope: Cluster, Group: core, Resources: "persistentvolumes persistentvolumeclaims", Verbs: read,
			Reason: "Count volumes, and hold a teardown while one is used or reclaimed."},
		{Scope: Cluster, Group: core, Resources: "persistentvolumes", Verbs: "patch",
			Reason: "Take the provisioner's finalizer off the volumes that outlast a teardown."},
		{Scope: Cluster, Group: core, Resources: "nodes", Verbs: read + " patch",
			Reason: "Tell which nodes are ready, and remove the taint while the controller is down."},
		{Scope: Cluster, Group: storage, Resources: "csinodes", Verbs: read,
			Reason: "See where the driver is registered."},
		{Scope: Cluster, Group: events, Resources: "events", Verbs: "create patch",
			Reason: "Mark transitions of the MountpointCluster."},
		{Scope: OperatorNamespace, Group: core, Resources: "events", Verbs: "list",
			Reason: "Read why the node plugin's pods are refused."},
		{Scope: OperatorNamespace, Group: apps, Resources: "deployments", Verbs: manage,
			Reason: "Run the controller."},
		{Scope: OperatorNamespace, Group: "policy", Resources: "poddisruptionbudgets", Verbs: manage,
			Reason: "Keep one controller up during a drain."},
		{Scope: OperatorNamespace, Group: core, Resources: "services configmaps", Verbs: manage,
			Reason: "Expose the webhook, ask for OpenShift's trusted CAs and check `spec.s3.caBundle`."},
		{Scope: OperatorNamespace, Group: core, Resources: "secrets", Verbs: read + " create",
			Reason: "Check the Secrets that the spec names, and make the one for the self-signed certificate."},
		{Scope: OperatorNamespace, Group: core, Resources: "secrets", Names: names.WebhookSecret, Verbs: "update patch delete",
			Reason: "Renew and remove the self-signed certificate."},
		{Scope: OperatorNamespace, Group: "monitoring.coreos.com", Resources: "podmonitors prometheusrules", Verbs: manage,
			Reason: "Have Prometheus scrape the driver and alert on it."},
		{Scope: OperatorNamespace, Group: core, Resources: "secrets", Names: names.MetricsReader, Verbs: "patch delete",
			Reason: "Make and remove the token with which Prometheus scrapes."},
		{Scope: OperatorNamespace, Group: leases, Resources: "leases", Verbs: "get create update delete",
			Reason: "Elect a leader, and remove the controller's lease in a teardown."},
	}, metricsRights()...)
}
