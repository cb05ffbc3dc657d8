package mountpod

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// ListedTwice returns the problem of a pod whose containers mount one claim under the given names, if its node's kubelet hangs on that.
func ListedTwice(node *corev1.Node, volumeNames []string) (problem.Problem, bool) {
	if node == nil || len(volumeNames) < 2 {
		return problem.Problem{}, false
	}
	if kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion); err != nil || kubelet.AtLeast(version.MajorMinor(1, 35)) {
		return problem.Problem{}, false
	}
	return problem.New(names.ReasonClaimListedTwice, "the pod's volumes %q and %q name the same claim, and a kubelet before Kubernetes 1.35 waits for one of them for ever", volumeNames[0], volumeNames[1]).
		WithFix(problem.User, "list the claim once under volumes, and use that name in each of the volumeMounts"), true
}

// ShutOut returns the problem of a container that mounts one of the named volumes, and whose user is known to be kept out of it.
func ShutOut(pod *corev1.Pod, volumeNames []string, source *v1alpha1.MountSource) (problem.Problem, bool) {
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		if !slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return slices.Contains(volumeNames, mount.Name) }) {
			continue
		}
		user, nonRoot := userOf(pod, &container)
		if !nonRoot {
			continue
		}
		v, err := volume.Parse(*source)
		if err != nil {
			break // That is reported as a problem of its own.
		}
		if why, fix := v.KeepsOut(user); why != "" {
			who := "does not run as root"
			if user.UID != nil {
				who = fmt.Sprint("runs as uid ", *user.UID)
			}
			return problem.New(names.ReasonNoAccess, "container %q %s and cannot read the volume, as %s", container.Name, who, why).WithFix(problem.User, "%s", fix), true
		}
	}
	return problem.Problem{}, false
}

// userOf goes by the runtime's report where there is one, as only that shows the image's user.
func userOf(pod *corev1.Pod, container *corev1.Container) (user volume.User, nonRoot bool) {
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		if status.Name == container.Name && status.User != nil && status.User.Linux != nil {
			actual := status.User.Linux
			return volume.User{UID: &actual.UID, Groups: append([]int64{actual.GID}, actual.SupplementalGroups...)}, actual.UID != 0
		}
	}
	own, shared := ptr.Deref(container.SecurityContext, corev1.SecurityContext{}), ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{})
	if user.UID = cmp.Or(own.RunAsUser, shared.RunAsUser); user.UID != nil {
		return user, *user.UID != 0
	}
	return user, ptr.Deref(cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot), false)
}
