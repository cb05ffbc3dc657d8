package framework

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DataDir is where Mount puts a volume, and where the workload program looks by default.
const DataDir = "/data"

// PodOption changes a pod before it is created. Options that are about a container change the last one.
type PodOption func(*corev1.Pod)

// BuildPod returns a pod in the spec's namespace that is not created yet. By default its one
// container, "main", idles as root in WorkloadImage, and its grace period is 2 s.
func (f *Framework) BuildPod(name string, options ...PodOption) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: name, Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: new(int64(2)),
			AutomountServiceAccountToken:  new(false),
			SecurityContext:               &corev1.PodSecurityContext{},
		},
	}
	Container("main")(pod)
	for _, option := range options {
		option(pod)
	}
	return pod
}

// PodTemplate is BuildPod for a Job, Deployment or the like. Its one label is app=name.
func (f *Framework) PodTemplate(name string, options ...PodOption) corev1.PodTemplateSpec {
	pod := f.BuildPod(name, options...)
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
}

func lastContainer(pod *corev1.Pod) *corev1.Container {
	return &pod.Spec.Containers[len(pod.Spec.Containers)-1]
}

// Container adds an idle container, to which the options after it apply.
func Container(name string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: name, Image: WorkloadImage, Command: []string{"workload", "idle"},
			SecurityContext: &corev1.SecurityContext{},
		})
	}
}

// Mount mounts a volume at DataDir.
func Mount(v *Volume) PodOption { return MountAt(v, corev1.VolumeMount{MountPath: DataDir}) }

// MountReadOnly mounts a volume at DataDir, and asks the driver for it read-only.
func MountReadOnly(v *Volume) PodOption {
	source := ClaimSource(v.Claim.Name)
	source.PersistentVolumeClaim.ReadOnly = true
	return MountSource(source, corev1.VolumeMount{MountPath: DataDir})
}

// MountAt mounts a volume as mount says, which needs no Name.
func MountAt(v *Volume, mount corev1.VolumeMount) PodOption {
	return MountSource(ClaimSource(v.Claim.Name), mount)
}

// MountClaim mounts the named claim at DataDir.
func MountClaim(claim string) PodOption {
	return MountSource(ClaimSource(claim), corev1.VolumeMount{MountPath: DataDir})
}

// ClaimSource returns the source of a pod's volume on the named claim.
func ClaimSource(claim string) corev1.VolumeSource {
	return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
}

// MountSource mounts any kind of volume. A claim that the pod already has is not listed again.
func MountSource(source corev1.VolumeSource, mount corev1.VolumeMount) PodOption {
	return func(pod *corev1.Pod) {
		i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && source.PersistentVolumeClaim != nil && *v.PersistentVolumeClaim == *source.PersistentVolumeClaim
		})
		if i < 0 {
			i = len(pod.Spec.Volumes)
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: fmt.Sprintf("volume%d", i), VolumeSource: source})
		}
		mount.Name = pod.Spec.Volumes[i].Name
		lastContainer(pod).VolumeMounts = append(lastContainer(pod).VolumeMounts, mount)
	}
}

// OnNode has the scheduler place the pod on that node.
func OnNode(node *Node) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node.Name} }
}

// InNamespace puts the pod in another namespace than the spec's.
func InNamespace(namespace string) PodOption {
	return func(pod *corev1.Pod) { pod.Namespace = namespace }
}

// NonRoot runs the pod as uid and gid 1000, with the containers so far meeting the restricted Pod Security level.
func NonRoot() PodOption {
	return func(pod *corev1.Pod) {
		security := pod.Spec.SecurityContext
		security.RunAsUser, security.RunAsGroup, security.RunAsNonRoot = new(int64(1000)), new(int64(1000)), new(true)
		security.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
		for _, container := range pod.Spec.Containers {
			container.SecurityContext.AllowPrivilegeEscalation = new(false)
			container.SecurityContext.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
		}
	}
}

// FSGroup sets the pod's fsGroup.
func FSGroup(gid int64) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.SecurityContext.FSGroup = &gid }
}

// Grace sets the pod's grace period.
func Grace(period time.Duration) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(period.Seconds())) }
}

// Once does not restart the pod's containers.
func Once() PodOption {
	return func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever }
}

// Workload runs test/workload with those arguments, such as "read", "-file=/data/file".
func Workload(args ...string) PodOption {
	return func(pod *corev1.Pod) { lastContainer(pod).Command = append([]string{"workload"}, args...) }
}

// Shell runs a busybox shell script.
func Shell(script string) PodOption {
	return func(pod *corev1.Pod) { lastContainer(pod).Command = []string{"sh", "-ec", script} }
}
