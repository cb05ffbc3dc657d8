package mountpod

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/volumehandles"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// volumeID tells the volumes of one pod apart, as the kubelet's target paths do.
type volumeID struct {
	name   string
	inline bool
}

func idOf(source *v1alpha1.MountSource) volumeID { return volumeID{source.VolumeName, source.Inline} }

// podVolume is a volume of ours that one of a pod's containers mounts. One of pv and inline is set.
type podVolume struct {
	id     volumeID
	pv     *corev1.PersistentVolume
	inline *corev1.Volume
	// names are what the pod calls it. There are several when the pod names one claim twice.
	names []string
}

// volumesOf returns the volumes that the kubelet will ask our plugin for.
func (p *pass) volumesOf(ctx context.Context, pod *corev1.Pod) ([]podVolume, error) {
	var found []podVolume
	for i := range pod.Spec.Volumes {
		entry := &pod.Spec.Volumes[i]
		if !mounted(pod, entry.Name) {
			continue
		}
		if entry.CSI != nil {
			if entry.CSI.Driver == p.cluster.Spec.DriverName {
				found = append(found, podVolume{id: volumeID{entry.Name, true}, inline: entry, names: []string{entry.Name}})
			}
			continue
		}
		pv, err := p.boundVolume(ctx, pod, entry)
		if err != nil {
			return nil, err
		}
		if pv == nil || pv.Spec.CSI == nil || pv.Spec.CSI.Driver != p.cluster.Spec.DriverName {
			continue
		}
		id := volumeID{name: pv.Name}
		if twin := slices.IndexFunc(found, func(v podVolume) bool { return v.id == id }); twin >= 0 {
			found[twin].names = append(found[twin].names, entry.Name)
		} else {
			found = append(found, podVolume{id: id, pv: pv, names: []string{entry.Name}})
		}
	}
	return found, nil
}

func mounted(pod *corev1.Pod, volumeName string) bool {
	for i := range pod.Spec.Containers { // The cache lists containers of all kinds here.
		for _, mount := range pod.Spec.Containers[i].VolumeMounts {
			if mount.Name == volumeName {
				return true
			}
		}
	}
	return false
}

// boundVolume makes the kubelet's checks, so that a claim that merely names a volume gets nothing from it.
func (p *pass) boundVolume(ctx context.Context, pod *corev1.Pod, entry *corev1.Volume) (*corev1.PersistentVolume, error) {
	claim, err := lookUp[corev1.PersistentVolumeClaim](ctx, p.client, pod.Namespace, mountpod.ClaimName(pod, entry))
	if claim == nil || claim.Status.Phase != corev1.ClaimBound {
		return nil, err
	}
	if foreign := entry.Ephemeral != nil && ephemeral.VolumeIsForPod(pod, claim) != nil; foreign {
		return nil, nil
	}
	pv, err := lookUp[corev1.PersistentVolume](ctx, p.client, "", claim.Spec.VolumeName)
	if pv == nil || pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != claim.UID {
		return nil, err
	}
	return pv, nil
}

// sourceOf returns what the pod would mount today, or nil if it cannot, and tells the pod why.
func (p *pass) sourceOf(ctx context.Context, pod *corev1.Pod, v podVolume) (*v1alpha1.MountSource, error) {
	spec := &p.cluster.Spec
	var source v1alpha1.MountSource
	switch {
	case v.pv != nil:
		source = volume.SourceOfPV(v.pv, spec)
	case spec.InlineVolumes:
		source = volume.SourceOfInline(pod, v.inline, spec)
	default:
		p.warn(pod, v.id.name, problem.New(names.ReasonInlineVolumesOff, "inline csi volumes are turned off").
			WithFix(problem.User, "use a PersistentVolumeClaim, or have an admin set spec.inlineVolumes in the MountpointCluster"))
		return nil, nil
	}
	if pod.Spec.SecurityContext != nil {
		source.FSGroup = pod.Spec.SecurityContext.FSGroup
	}
	parsed, invalid := volume.Parse(source)
	if invalid == nil && source.Inline && !started(pod) {
		invalid = parsed.CheckNew() // The webhook sees no pods.
	}
	if invalid != nil {
		p.warn(pod, v.id.name, problem.From(invalid, names.ReasonInvalidVolume))
		return nil, nil
	}
	// A released volume whose claimRef an admin has cleared goes to the next claim of its class, whoever made that.
	if parsed.Team != "" && parsed.Team != pod.Namespace {
		p.warn(pod, v.id.name, problem.New(names.ReasonInvalidVolume, "it was made for an existing bucket of the namespace %q, and is mounted only there", parsed.Team).
			WithFix(problem.User, "delete the claim, and create it again to get a volume of its own"))
		return nil, nil
	}
	for _, warning := range parsed.Warnings {
		p.warn(pod, v.id.name, problem.New(names.ReasonVolumeWarning, "%s", warning))
	}
	if err := p.warnOfSharedHandle(ctx, pod, v.pv); err != nil {
		return nil, err
	}
	if parsed.PodIdentity {
		var err error
		if source.PodIdentity, err = p.identityOf(ctx, pod, v); source.PodIdentity == nil {
			return nil, err
		}
	}
	return &source, nil
}

// checkAccess tells a pod that has the volume if one of its containers cannot read it. It waits for the
// pod's start, from which on no edit of the volume reaches the pod.
func (p *pass) checkAccess(pod *corev1.Pod, v podVolume, mount *v1alpha1.S3Mount) {
	if !started(pod) || pod.DeletionTimestamp != nil {
		return
	}
	if shutOut, found := mountpod.ShutOut(pod, v.names, &mount.Spec.Source); found {
		p.tell(pod, v.id.name, shutOut)
	}
}

func (p *pass) identityOf(ctx context.Context, pod *corev1.Pod, v podVolume) (*v1alpha1.PodIdentity, error) {
	name := serviceAccountName(pod)
	account, err := lookUp[corev1.ServiceAccount](ctx, p.client, pod.Namespace, name)
	if err != nil {
		return nil, err
	}
	if account == nil {
		p.warn(pod, v.id.name, problem.New(names.ReasonServiceAccountMissing, "it signs in as the pod's service account %q, which does not exist", name).
			WithFix(problem.User, "create it"))
		return nil, nil
	}
	return &v1alpha1.PodIdentity{Namespace: pod.Namespace, ServiceAccountName: name, RoleARN: account.Annotations[names.AnnotationRoleARN]}, nil
}

func serviceAccountName(pod *corev1.Pod) string {
	return cmp.Or(pod.Spec.ServiceAccountName, "default")
}

func (p *pass) warnOfSharedHandle(ctx context.Context, pod *corev1.Pod, pv *corev1.PersistentVolume) error {
	if pv == nil || !awaitsVolumes(pod) {
		return nil
	}
	others, err := volumehandles.Twins(ctx, p.client, pv)
	if len(others) == 0 {
		return err
	}
	volumes, err := p.volumesOf(ctx, pod)
	if err != nil {
		return err
	}
	// A twin holds this pod up only if the pod uses it too.
	reason, twin := names.ReasonVolumeWarning, others[0]
	if i := slices.IndexFunc(volumes, func(v podVolume) bool { return v.pv != nil && slices.Contains(others, v.pv.Name) }); i >= 0 {
		reason, twin = names.ReasonDuplicateHandle, volumes[i].pv.Name
	}
	p.tellAs(names.ReasonDuplicateHandle, pod, pv.Name,
		problem.New(reason, "PersistentVolume %q has the same volumeHandle, so the kubelet takes them for one volume and a pod that uses both never starts", twin).
			WithFix(problem.Admin, "give each its own volumeHandle"))
	return nil
}

// nestedMounts lists what the pod's containers mount below the places where they mount the named volumes.
func nestedMounts(pod *corev1.Pod, volumeNames []string) []v1alpha1.NestedMount {
	var nested []v1alpha1.NestedMount
	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		for _, outer := range container.VolumeMounts {
			if !slices.Contains(volumeNames, outer.Name) {
				continue
			}
			// The kubelet takes a relative mountPath from the root.
			parent := strings.TrimSuffix(path.Join("/", outer.MountPath), "/") + "/"
			for _, inner := range container.VolumeMounts {
				if relative, below := strings.CutPrefix(path.Join("/", inner.MountPath), parent); below && relative != "" {
					nested = append(nested, v1alpha1.NestedMount{Container: container.Name, Path: relative})
				}
			}
		}
	}
	slices.SortFunc(nested, func(a, b v1alpha1.NestedMount) int {
		return cmp.Or(cmp.Compare(a.Container, b.Container), cmp.Compare(a.Path, b.Path))
	})
	return slices.Compact(nested)
}
