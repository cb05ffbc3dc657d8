package status

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

func (r *Overview) addMounts(s *Snapshot, namespace string) {
	claims := map[string]*corev1.ObjectReference{}
	for _, pv := range s.Volumes {
		claims[pv.Name] = pv.Spec.ClaimRef
	}
	for _, mount := range s.Mounts {
		source := &mount.Spec.Source
		entry := mountEntry(&mount, namespace)
		claim, whom := claims[source.VolumeName], abridge(entry.Workloads)
		switch {
		case len(entry.Workloads) > 0:
		case claim != nil && !source.Inline && cmp.Or(namespace, claim.Namespace) == claim.Namespace:
			whom = "claim " + claim.Namespace + "/" + claim.Name
		case namespace == "":
			whom = "volume " + source.VolumeName
		default:
			continue
		}
		for _, trouble := range append(view.Losses(&mount, s.Time), mountProblem(&mount, s.Time)) {
			if trouble.Cause != "" {
				entry.Problem = trouble.Error()
				trouble.Cause = "for " + whom + ": " + trouble.Cause
				r.add("s3mount/"+mount.Name, trouble)
			}
		}
		r.Mounts = append(r.Mounts, entry)
	}
	slices.SortFunc(r.Mounts, func(a, b Mount) int {
		return slices.Compare([]string{a.Node, a.Volume, a.Name}, []string{b.Node, b.Volume, b.Name})
	})
	wrongFirst(r.Mounts, func(mount Mount) bool { return mount.Problem == "" })
}

// mountEntry describes a mount, with its workloads in the namespace, or in all for "".
func mountEntry(mount *v1alpha1.S3Mount, namespace string) Mount {
	entry := Mount{
		Name: mount.Name, Node: mount.Spec.NodeName, Volume: mount.Spec.Source.VolumeName, Engine: mount.Spec.Source.Engine,
		Phase: cmp.Or(mount.Status.Phase, v1alpha1.MountPending), Repairs: mount.Status.Repairs, Workloads: []string{},
	}
	for _, workload := range mount.Spec.Workloads {
		if namespace == "" || workload.Namespace == namespace {
			entry.Workloads = append(entry.Workloads, workload.Namespace+"/"+workload.Name)
		}
	}
	slices.Sort(entry.Workloads)
	if pod := mount.Spec.MountPod; pod != nil && !mount.Idle() {
		entry.MountPod = pod.Name
	}
	for _, pod := range mount.Status.HeldPods {
		entry.HeldPods = append(entry.HeldPods, pod.Name)
	}
	return entry
}

// pendingLimit is how long a mount may be Pending without a reason. Some causes, such as a missing
// Secret, are known only to the kubelet.
const pendingLimit = 2 * time.Minute

func mountProblem(mount *v1alpha1.S3Mount, now time.Time) problem.Problem {
	status, phase := &mount.Status, cmp.Or(mount.Status.Phase, v1alpha1.MountPending)
	switch {
	case mount.Idle():
		return problem.Problem{}
	case mount.Spec.Problem != "":
		return view.PodProblem(mount)
	case status.Reason != "":
		return problem.Read(status.Reason, cmp.Or(status.Message, status.Reason), status.Fix)
	case phase == v1alpha1.MountFailed || phase == v1alpha1.MountUnresponsive || phase == v1alpha1.MountRepairing:
		return problem.New(string(phase), "the mount is %s", phase)
	case phase == v1alpha1.MountPending && now.Sub(mount.CreationTimestamp.Time) > pendingLimit:
		return problem.New(string(phase), "the mount is still Pending").WithFix(problem.User, `"explain" on the pod says why`)
	default:
		return problem.Problem{}
	}
}
