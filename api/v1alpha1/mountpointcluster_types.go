package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClusterName is the only name that a MountpointCluster can have.
const ClusterName = "cluster"

// Engine is the program that serves a bucket as a file system.
// +kubebuilder:validation:Enum=mountpoint;s3fs;rclone
type Engine string

// The engines.
const (
	EngineMountpoint Engine = "mountpoint"
	EngineS3FS       Engine = "s3fs"
	EngineRclone     Engine = "rclone"
)

// MountpointCluster installs and configures the driver that makes S3 buckets volumes.
// There is one, named "cluster". An empty spec is right for AWS.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=mpc,categories=mountpoint
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'cluster'",message="there is one MountpointCluster, and its name must be 'cluster'"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.readyNodes`,description="Nodes whose plugin is ready"
// +kubebuilder:printcolumn:name="Mounts",type=integer,JSONPath=`.status.mounts`
// +kubebuilder:printcolumn:name="Volumes",type=integer,JSONPath=`.status.volumes`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type MountpointCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the wanted state. Every field is optional.
	// +optional
	// +kubebuilder:default={}
	Spec MountpointClusterSpec `json:"spec,omitzero"`

	// Status is what the operator last saw.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status MountpointClusterStatus `json:"status,omitzero"`
}

// MountpointClusterSpec configures the driver.
type MountpointClusterSpec struct {
	// DriverName is the CSI driver name that volumes and StorageClasses use. The default is that
	// of AWS's driver, so its PersistentVolumes work unchanged; choose another to run beside it.
	// It cannot be changed.
	// +optional
	// +kubebuilder:default="s3.csi.aws.com"
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="driverName cannot be changed, as volumes name it; delete the MountpointCluster and create it again"
	DriverName string `json:"driverName,omitempty"`

	// Engine serves volumes that do not set the attribute "engine": mountpoint (Mountpoint for
	// Amazon S3), s3fs for ordinary programs, or rclone for writes that must not wait for the store.
	// +optional
	// +kubebuilder:default=mountpoint
	Engine Engine `json:"engine,omitempty"`

	// S3 holds defaults for every volume and for the provisioner.
	// +optional
	S3 S3Spec `json:"s3,omitzero"`

	// StorageClasses are made and kept up to date by the operator. A class that leaves this list
	// is deleted; its volumes stay.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:XValidation:rule="self.filter(c, has(c.default) && c.default).size() <= 1",message="only one class can be the default"
	StorageClasses []StorageClassSpec `json:"storageClasses,omitempty"`

	// Node configures the node plugin.
	// +optional
	// +kubebuilder:default={}
	Node NodeSpec `json:"node,omitzero"`

	// Controller configures the controller.
	// +optional
	// +kubebuilder:default={}
	Controller ControllerSpec `json:"controller,omitzero"`

	// MountPods configures the unprivileged pods in which the engines run.
	// +optional
	// +kubebuilder:default={}
	MountPods MountPodsSpec `json:"mountPods,omitzero"`

	// NodeProtection keeps new pods off nodes whose plugin is down.
	// +optional
	// +kubebuilder:default={}
	NodeProtection NodeProtectionSpec `json:"nodeProtection,omitzero"`

	// Certificates configures the admission webhook's serving certificate.
	// +optional
	Certificates CertificatesSpec `json:"certificates,omitzero"`

	// Monitoring configures optional metrics.
	// +optional
	Monitoring MonitoringSpec `json:"monitoring,omitzero"`

	// InlineVolumes lets pod authors write "csi:" volumes in a pod. Such a volume can use only
	// that author's Secret or pod identity, and only options from an allow-list. Off by default.
	// +optional
	InlineVolumes bool `json:"inlineVolumes,omitempty"`
}

// S3Spec says where the store is and how the driver signs in to it.
type S3Spec struct {
	// Endpoint is the store's URL. Leave it empty for AWS. The mount option "endpoint-url" overrides it.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self == '' || (isURL(self) && url(self).getScheme() in ['http', 'https'] && url(self).getHostname() != '' && !self.contains('@'))",message="endpoint must be an http:// or https:// URL without a user name, such as https://s3.example.com"
	Endpoint string `json:"endpoint,omitempty"`

	// Region is the buckets' region. When empty, the engine finds it. The mount option "region" overrides it.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9._-]*$`
	Region string `json:"region,omitempty"`

	// ForcePathStyle puts the bucket in the URL's path, not its host name. Most stores other than AWS need it.
	// +optional
	ForcePathStyle bool `json:"forcePathStyle,omitempty"`

	// CredentialsSecret names a Secret in the operator's namespace with the driver's keys: key_id,
	// access_key and optionally session_token, or the AWS_ACCESS_KEY_ID family. If it is named and
	// missing, mounts fail. When empty, the driver uses IRSA, EKS Pod Identity or the node's role.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$`
	CredentialsSecret string `json:"credentialsSecret,omitempty"`

	// CABundle names PEM certificates that are trusted as well as the system's roots.
	// +optional
	CABundle *CABundleReference `json:"caBundle,omitempty"`

	// STSEndpoint is the URL at which web identity tokens are exchanged and roles assumed. Leave it empty for AWS.
	// The volume attribute "stsEndpoint" overrides it.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self == '' || (isURL(self) && url(self).getScheme() in ['http', 'https'] && url(self).getHostname() != '' && !self.contains('@'))",message="stsEndpoint must be an http:// or https:// URL without a user name, such as https://sts.example.com"
	STSEndpoint string `json:"stsEndpoint,omitempty"`

	// ContainerCredentialsURI is where pod identity tokens are exchanged for a service account
	// without a role annotation. The default is the EKS Pod Identity agent's address.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self == '' || (isURL(self) && url(self).getScheme() in ['http', 'https'] && url(self).getHostname() != '' && !self.contains('@'))",message="containerCredentialsURI must be an http:// or https:// URL without a user name"
	ContainerCredentialsURI string `json:"containerCredentialsURI,omitempty"`
}

// CABundleReference names one key of a ConfigMap in the operator's namespace.
type CABundleReference struct {
	// Name is the ConfigMap's name.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Key is the entry that holds the certificates.
	// +optional
	// +kubebuilder:default="ca.crt"
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key,omitempty"`
}

// StorageClassSpec describes one StorageClass of this driver.
type StorageClassSpec struct {
	// Name is the StorageClass's name.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Bucket is an existing bucket in which each claim gets a prefix. When empty, each claim gets a new bucket.
	// +optional
	// +kubebuilder:validation:MaxLength=255
	Bucket string `json:"bucket,omitempty"`

	// ReclaimPolicy says whether deleting a claim deletes its objects (Delete) or keeps them (Retain).
	// +optional
	// +kubebuilder:default=Delete
	// +kubebuilder:validation:Enum=Delete;Retain
	ReclaimPolicy corev1.PersistentVolumeReclaimPolicy `json:"reclaimPolicy,omitempty"`

	// VolumeBindingMode says whether a claim is provisioned at once or when a pod first uses it.
	// +optional
	// +kubebuilder:default=Immediate
	// +kubebuilder:validation:Enum=Immediate;WaitForFirstConsumer
	VolumeBindingMode storagev1.VolumeBindingMode `json:"volumeBindingMode,omitempty"`

	// Default makes this the class of claims that name none.
	// +optional
	Default bool `json:"default,omitempty"`

	// MountOptions are Mountpoint's options. With none, any uid can write, overwrite and delete.
	// +optional
	// +listType=atomic
	MountOptions []string `json:"mountOptions,omitempty"`

	// Parameters are further StorageClass parameters: name templates, Secret references and volume attributes.
	// +optional
	Parameters map[string]string `json:"parameters,omitempty"`

	// NamespaceSelector limits the class to claims in matching namespaces. By default all may use it.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
}

// MountpointClusterStatus reports on the driver.
type MountpointClusterStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions has one entry for each unit, and Ready, which sums them up.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Namespace is where the operator, the controller and the node plugin run.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// ReadyNodes counts the nodes whose plugin is ready.
	// +optional
	ReadyNodes int32 `json:"readyNodes"`

	// Mounts counts the S3Mounts.
	// +optional
	Mounts int32 `json:"mounts"`

	// Volumes counts the driver's PersistentVolumes.
	// +optional
	Volumes int32 `json:"volumes"`

	// TeardownStarted is set once the MountpointCluster is being deleted and no volume is in use.
	// From then on the driver makes no mount, volume, taint or certificate.
	// +optional
	TeardownStarted *metav1.Time `json:"teardownStarted,omitempty"`
}

// TearingDown reports whether deletion has passed the point after which nothing new is made.
func (c *MountpointCluster) TearingDown() bool {
	return c.Status.TeardownStarted != nil
}

// MountpointClusterList is a list of MountpointClusters.
// +kubebuilder:object:root=true
type MountpointClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []MountpointCluster `json:"items"`
}
