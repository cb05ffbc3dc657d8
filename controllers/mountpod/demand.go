package mountpod

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// demand is one mount's name with the workloads that should be on it.
type demand struct {
	name string
	// existing is the cached S3Mount. Without one, key holds the sharing key of the one to make;
	// without that either, only mount pods are left of the mount.
	existing  *v1alpha1.S3Mount
	key       *v1alpha1.S3MountSpec
	workloads []v1alpha1.Workload
}

// volumeUser is a workload with one of its volumes.
type volumeUser struct {
	pod    *corev1.Pod
	volume podVolume
}

type demandSet map[string]*demand

func (s demandSet) named(name string) *demand {
	if s[name] == nil {
		s[name] = &demand{name: name}
	}
	return s[name]
}

// demands works out, from the cache alone, which workloads belong on which of the node's mounts.
func (p *pass) demands(ctx context.Context) ([]*demand, error) {
	set := demandSet{}
	for i := range p.mounts {
		set.named(p.mounts[i].Name).existing = &p.mounts[i]
	}
	for name := range p.mountPods {
		set.named(name)
	}
	for _, pod := range p.workloads {
		if err := p.place(ctx, pod, set); err != nil {
			return nil, err
		}
	}
	return slices.Collect(maps.Values(set)), nil
}

func (p *pass) place(ctx context.Context, pod *corev1.Pod, set demandSet) error {
	volumes, err := p.volumesOf(ctx, pod)
	if err != nil {
		return err
	}
	settled := p.settledMounts(pod)
	for id, mount := range settled {
		workload := workloadOf(pod, nil)
		if i := slices.IndexFunc(volumes, func(v podVolume) bool { return v.id == id }); i >= 0 {
			workload = workloadOf(pod, volumes[i].names)
			p.checkAccess(pod, volumes[i], mount)
		} else if listed := mount.Spec.Workload(pod.UID); listed != nil {
			workload.NestedMounts = listed.NestedMounts // The claim or volume was removed under the pod.
		}
		set[mount.Name].workloads = append(set[mount.Name].workloads, workload)
	}
	for _, v := range volumes {
		if twice, found := mountpod.ListedTwice(p.node, v.names); found {
			p.warn(pod, v.id.name, twice)
		}
		if settled[v.id] != nil {
			continue
		}
		if started(pod) && p.startedUnderUs(pod) {
			p.unlisted = append(p.unlisted, volumeUser{pod, v})
		}
		if err := p.follow(ctx, pod, v, set); err != nil {
			return err
		}
	}
	return nil
}

// settledMounts returns the mounts that the pod has been given, and so stays on whatever is edited.
func (p *pass) settledMounts(pod *corev1.Pod) map[volumeID]*v1alpha1.S3Mount {
	settled := map[volumeID]*v1alpha1.S3Mount{}
	for i := range p.mounts {
		mount := &p.mounts[i]
		id := idOf(&mount.Spec.Source)
		if published(mount, pod.UID) || (settled[id] == nil && started(pod) && mount.Spec.Workload(pod.UID) != nil) {
			settled[id] = mount
		}
	}
	return settled
}

// follow puts a pod that does not have the volume yet on the mount for today's sharing key.
func (p *pass) follow(ctx context.Context, pod *corev1.Pod, v podVolume, set demandSet) error {
	if started(pod) && !p.startedUnderUs(pod) {
		return nil
	}
	source, err := p.sourceOf(ctx, pod, v)
	if source == nil {
		return err
	}
	key := &v1alpha1.S3MountSpec{NodeName: p.nodeName, Source: *source, Image: p.builder.Image()}
	name := mountpod.MountName(key)
	switch known := set[name]; {
	case p.listedElsewhere(pod, v.id, name):
		// The pod leaves its old mount first. That write fails if the plugin has published it meanwhile.
		return nil
	case started(pod) && (known == nil || known.existing != nil || !p.hasLivePod(name)):
		// Another driver mounted the volume. The exception is an S3Mount that was deleted while its pod served.
		return nil
	case !p.mayMake() && (known == nil || known.existing == nil || known.existing.Spec.Workload(pod.UID) == nil):
		if p.cluster.TearingDown() {
			p.warn(pod, v.id.name, problem.New(names.ReasonDriverRemoved, "the MountpointCluster is being deleted, so nothing new is mounted").
				WithFix(problem.Admin, "create it again once it is gone"))
		}
		return nil
	}
	target := set.named(name)
	target.key, target.workloads = key, append(target.workloads, workloadOf(pod, v.names))
	return nil
}

func (p *pass) startedUnderUs(pod *corev1.Pod) bool {
	since := mountpod.Condition(pod, corev1.PodReadyToStartContainers).LastTransitionTime
	return !since.Before(&p.cluster.CreationTimestamp)
}

func (p *pass) hasLivePod(mountName string) bool {
	return slices.ContainsFunc(p.mountPods[mountName], mountpod.Ready)
}

func (p *pass) listedElsewhere(pod *corev1.Pod, id volumeID, mountName string) bool {
	for i := range p.mounts {
		if mount := &p.mounts[i]; mount.Name != mountName && idOf(&mount.Spec.Source) == id && mount.Spec.Workload(pod.UID) != nil {
			return true
		}
	}
	return false
}

func workloadOf(pod *corev1.Pod, volumeNames []string) v1alpha1.Workload {
	return v1alpha1.Workload{
		UID: pod.UID, Namespace: pod.Namespace, Name: pod.Name,
		Deadline:     pod.DeletionTimestamp, // The API server sets it to the end of the grace period.
		NestedMounts: nestedMounts(pod, volumeNames),
	}
}

// draft returns the S3Mount with the demanded workloads, as a copy that may be changed.
func (d *demand) draft() *v1alpha1.S3Mount {
	mount := d.existing
	if mount == nil {
		mount = &v1alpha1.S3Mount{ObjectMeta: metav1.ObjectMeta{Name: d.name, Labels: names.ComponentMounter.Labels()}, Spec: *d.key}
	}
	shallow := *mount
	shallow.Spec.Workloads = d.workloads
	mount = shallow.DeepCopy()
	slices.SortFunc(mount.Spec.Workloads, func(a, b v1alpha1.Workload) int { return cmp.Compare(a.UID, b.UID) })
	return mount
}
