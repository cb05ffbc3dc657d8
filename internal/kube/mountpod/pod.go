package mountpod

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// Annotations of mount pods. They hold what is too long for a label, or what admission may rewrite in the spec.
const (
	AnnotationImage    = names.Prefix + "image"
	AnnotationSettings = names.Prefix + "settings"
	AnnotationNode     = names.Prefix + "node"
	AnnotationVolume   = names.Prefix + "volume"
	AnnotationHandle   = names.Prefix + "volume-handle"
)

// ContainerName is the name of a mount pod's only container.
const ContainerName = "mounter"

const (
	// gracePeriodSeconds lets an evicted mount pod outlast its workloads. CRI-O has a shutdown wait as long, so
	// the mounter then ends by itself.
	gracePeriodSeconds = 24 * 60 * 60
	cacheVolume        = "local-cache"
)

// Builder makes mount pods and spares.
type Builder struct {
	// Cluster is the MountpointCluster's spec.
	Cluster *v1alpha1.MountpointClusterSpec
	// DefaultImage is the operator's own image.
	DefaultImage string
	// OpenShift leaves the user and group to the namespace.
	OpenShift bool
}

// Needs are a volume's own demands on its mount pod.
type Needs struct {
	// Cache is mounted at names.CacheDir.
	Cache *corev1.VolumeSource
	// Resources replace the cluster's, one quantity at a time.
	Resources          corev1.ResourceRequirements
	ServiceAccountName string
}

// EphemeralCache returns a cache on a volume of the class, which goes with the pod.
func EphemeralCache(storageClassName string, size resource.Quantity) *corev1.VolumeSource {
	labels := names.ComponentMounter.Labels()
	labels["s3.csi.aws.com/type"] = "local-ephemeral-cache" // As with AWS's driver, for selectors written for it.
	return &corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			StorageClassName: &storageClassName,
			VolumeMode:       new(corev1.PersistentVolumeFilesystem),
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
		},
	}}}
}

// FitsSpare reports whether a pod made for no volume in particular will do.
func (n Needs) FitsSpare() bool {
	return n.Cache == nil && n.ServiceAccountName == "" && len(n.Resources.Requests)+len(n.Resources.Limits) == 0
}

// Image is the image of new mount pods.
func (b Builder) Image() string { return cmp.Or(b.Cluster.MountPods.Image, b.DefaultImage) }

// Current reports whether the pod was built with today's image and settings.
func (b Builder) Current(pod *corev1.Pod) bool {
	return pod.Annotations[AnnotationImage] == b.Image() && pod.Annotations[AnnotationSettings] == b.settingsHash()
}

func (b Builder) settingsHash() string {
	settings := b.Cluster.MountPods.PodSettings
	settings.Image, settings.ServiceAccountAnnotations = "", nil
	encoded, _ := json.Marshal(settings) // An API type always has a JSON form.
	d := newDigest()
	d.text("settings", string(encoded))
	d.flag("hostNetwork", b.Cluster.MountPods.HostNetwork)
	return d.hex(8)
}

// Pod returns the mount's next pod, which the scheduler places on the node.
func (b Builder) Pod(mount *v1alpha1.S3Mount, node *corev1.Node, needs Needs) *corev1.Pod {
	template := b.template(needs)
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.Namespace = PodName(mount), b.Cluster.MountPods.Namespace
	Dedicate(pod, mount)
	Settle(pod, node)
	pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	// Admission fills in the priority and the preemption policy, and refuses values that differ from the class's.
	pod.Spec.PriorityClassName = cmp.Or(b.Cluster.MountPods.PriorityClassName, names.PriorityClassMount)
	pod.Spec.Tolerations = b.tolerations(b.Cluster.MountPods.Tolerations)
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Name}}},
		}}},
	}}
	return pod
}

// SpareSelector returns the selector of the spare DaemonSet.
func SpareSelector() map[string]string {
	selector := names.ComponentMounter.Labels()
	selector[names.LabelSpare] = "true"
	return selector
}

// SpareTemplate returns the template of the spare DaemonSet, placed like the node plugin's pods.
func (b Builder) SpareTemplate(plugin *corev1.PodSpec) corev1.PodTemplateSpec {
	template := b.template(Needs{})
	maps.Copy(template.Labels, SpareSelector())
	spec := &template.Spec
	spec.RestartPolicy = corev1.RestartPolicyAlways // A DaemonSet allows no other.
	spec.PriorityClassName = names.PriorityClassSpare
	maps.Copy(spec.NodeSelector, plugin.NodeSelector)
	if plugin.Affinity != nil && plugin.Affinity.NodeAffinity != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: plugin.Affinity.NodeAffinity.DeepCopy()}
	}
	spec.Tolerations = b.tolerations(plugin.Tolerations)
	if own := b.Cluster.MountPods.Tolerations; len(own) > 0 {
		spec.Tolerations = b.tolerations(own)
	}
	return template
}

// IsSpare reports whether a pod of the mount pods' namespace waits for a mount.
func IsSpare(pod *corev1.Pod) bool {
	return pod.Labels[names.LabelSpare] == "true" && pod.Labels[names.LabelMount] == ""
}

// Dedicate makes a pod the mount's.
func Dedicate(pod *corev1.Pod, mount *v1alpha1.S3Mount) {
	metav1.SetMetaDataLabel(&pod.ObjectMeta, names.LabelMount, mount.Name)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, AnnotationNode, mount.Spec.NodeName)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, AnnotationVolume, mount.Spec.Source.VolumeName)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, AnnotationHandle, mount.Spec.Source.VolumeHandle)
}

// Settle makes the Node a pod's owner, so that a drain needs no --force and a spare's DaemonSet lets go of it.
func Settle(pod *corev1.Pod, node *corev1.Node) {
	delete(pod.Labels, names.LabelSpare)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}}
}

// template is what mount pods and spares have in common.
func (b Builder) template(needs Needs) corev1.PodTemplateSpec {
	settings := b.Cluster.MountPods.DeepCopy()
	spec := corev1.PodSpec{
		Containers:                    []corev1.Container{b.container(settings, needs)},
		OS:                            &corev1.PodOS{Name: corev1.Linux},
		NodeSelector:                  map[string]string{corev1.LabelOSStable: string(corev1.Linux)},
		ServiceAccountName:            cmp.Or(needs.ServiceAccountName, names.Mounter),
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(int64(gracePeriodSeconds)),
		ImagePullSecrets:              settings.ImagePullSecrets,
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	if !b.OpenShift || b.constraint() == "privileged" { // That constraint assigns no ids.
		user := new(int64(volume.MountPodUID))
		spec.SecurityContext.RunAsUser, spec.SecurityContext.FSGroup = user, user
		// As on OpenShift. Mountpoint refuses --gid 0, so this is the only way to show files in fsGroup 0.
		spec.SecurityContext.RunAsGroup = new(int64(0))
	}
	if settings.HostNetwork {
		spec.HostNetwork, spec.DNSPolicy = true, corev1.DNSClusterFirstWithHostNet
	}
	addVolume(&spec, names.SocketVolume, names.SocketDir, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{
		Medium: corev1.StorageMediumMemory, SizeLimit: new(resource.MustParse("10Mi")),
	}})
	addVolume(&spec, names.ScratchVolume, names.ScratchDir, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	if needs.Cache != nil {
		addVolume(&spec, cacheVolume, names.CacheDir, *needs.Cache.DeepCopy())
	}
	return corev1.PodTemplateSpec{ObjectMeta: b.metadata(settings), Spec: spec}
}

// constraint returns the narrowest of OpenShift's own that admits mount pods.
func (b Builder) constraint() string {
	switch settings := &b.Cluster.MountPods; {
	case settings.SELinuxOptions != nil:
		return "privileged"
	case settings.HostNetwork:
		return "hostnetwork-v2"
	}
	return "restricted-v2"
}

func addVolume(spec *corev1.PodSpec, name, path string, source corev1.VolumeSource) {
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path})
}

func (b Builder) metadata(settings *v1alpha1.MountPodsSpec) metav1.ObjectMeta {
	labels := map[string]string{"cluster.x-k8s.io/drain": "skip"}
	maps.Copy(labels, names.ComponentMounter.Labels())
	annotations := map[string]string{
		"cluster-autoscaler.kubernetes.io/daemonset-pod":      "true",
		"cluster-autoscaler.kubernetes.io/enable-ds-eviction": "false",
		AnnotationImage:    b.Image(),
		AnnotationSettings: b.settingsHash(),
	}
	// Without a pin, OpenShift may pick a wider constraint that the pod's creator can use.
	if b.OpenShift {
		annotations["openshift.io/required-scc"] = b.constraint()
	}
	addUsers(labels, settings.Labels)
	addUsers(annotations, settings.Annotations)
	return metav1.ObjectMeta{Labels: labels, Annotations: annotations}
}

// addUsers adds the entries that neither replace one of ours nor have our prefix.
func addUsers(ours, users map[string]string) {
	for key, value := range users {
		if _, taken := ours[key]; !taken && !strings.HasPrefix(key, names.Prefix) {
			ours[key] = value
		}
	}
}

func (b Builder) container(settings *v1alpha1.MountPodsSpec, needs Needs) corev1.Container {
	container := corev1.Container{
		Name:                     ContainerName,
		Image:                    b.Image(),
		ImagePullPolicy:          cmp.Or(settings.ImagePullPolicy, corev1.PullIfNotPresent),
		Command:                  []string{names.Binary, "mounter"},
		Resources:                resources(settings.Resources, needs.Resources),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		// PID 1 drops a SIGTERM that comes before its handler is set, and the pod would then stay for a day. The sleep
		// prevents that. The mounter must be PID 1: in a shared PID namespace it would die with the sandbox at shutdown.
		Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 1}}},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SELinuxOptions:           settings.SELinuxOptions,
		},
	}
	if settings.LogLevel != "" {
		container.Args = []string{"--log-level=" + settings.LogLevel}
	}
	for _, env := range settings.Env {
		// The kubelet expands $(NAME) and turns $$ into $.
		container.Env = append(container.Env, corev1.EnvVar{Name: env.Name, Value: strings.ReplaceAll(env.Value, "$", "$$")})
	}
	return container
}

// resources lays the volume's quantities over the cluster's. Where a request would then exceed its
// limit, the volume's figure wins. There is no default limit: Mountpoint's memory grows with its readers.
func resources(cluster *corev1.ResourceRequirements, own corev1.ResourceRequirements) corev1.ResourceRequirements {
	if cluster == nil {
		cluster = &corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi"),
		}}
	}
	merged := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	maps.Copy(merged.Requests, cluster.Requests)
	maps.Copy(merged.Limits, cluster.Limits)
	for name, limit := range own.Limits {
		merged.Limits[name] = limit
		if request := merged.Requests[name]; request.Cmp(limit) > 0 {
			merged.Requests[name] = limit
		}
	}
	for name, request := range own.Requests {
		merged.Requests[name] = request
		if limit, limited := merged.Limits[name]; limited && request.Cmp(limit) > 0 {
			merged.Limits[name] = request
		}
	}
	return merged
}

// tolerations returns the given ones with those that no mount pod can do without, or by default the wildcard.
func (b Builder) tolerations(given []corev1.Toleration) []corev1.Toleration {
	everything := corev1.Toleration{Operator: corev1.TolerationOpExists}
	if len(given) == 0 || slices.Contains(given, everything) {
		return []corev1.Toleration{everything}
	}
	all := slices.Clone(given)
	for _, toleration := range DaemonTolerations(b.Cluster.DriverName) {
		if !slices.Contains(all, toleration) {
			all = append(all, toleration)
		}
	}
	return all
}

// DaemonTolerations cover the driver's own taints and those that every DaemonSet's pods tolerate,
// so that a mount pod can be replaced on a node that is cordoned or under pressure.
func DaemonTolerations(driverName string) []corev1.Toleration {
	var tolerations []corev1.Toleration
	for _, key := range []string{
		names.TaintNotReady, names.StartupTaint(driverName),
		corev1.TaintNodeUnschedulable, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure,
	} {
		tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	return tolerations
}
