package explain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// collector reads each node and claim once, however many pods share it.
type collector struct {
	view     *view.View
	evidence *Evidence
	hosts    map[string]*Host
	claims   map[string]*Storage
}

func newCollector(ctx context.Context, v *view.View, namespace, object string) *collector {
	mounts, err := v.Mounts(ctx)
	return &collector{
		view: v, hosts: map[string]*Host{}, claims: map[string]*Storage{},
		evidence: &Evidence{Object: object, Namespace: namespace, Cluster: v.Cluster(ctx), Mounts: view.Seen[[]v1alpha1.S3Mount]{Value: &mounts, Err: err}},
	}
}

// CollectPod reads the evidence on a pod. It fails only if the pod itself cannot be read.
func CollectPod(ctx context.Context, v *view.View, namespace, name string) (*Evidence, error) {
	pod := view.Get[corev1.Pod](ctx, v, namespace, name)
	if err := needed(pod, "pod/"+name, namespace); err != nil {
		return nil, err
	}
	c := newCollector(ctx, v, namespace, "pod/"+name)
	c.addWorkload(ctx, pod.Value)
	return c.evidence, nil
}

// CollectClaim reads the evidence on a claim and on the pods that use it.
func CollectClaim(ctx context.Context, v *view.View, namespace, name string) (*Evidence, error) {
	c := newCollector(ctx, v, namespace, "pvc/"+name)
	c.evidence.Claim = c.storage(ctx, name)
	if err := needed(c.evidence.Claim.Claim, "pvc/"+name, namespace); err != nil {
		return nil, err
	}
	if c.evidence.Mounts.Err != nil {
		var err error
		if c.evidence.Claim.LossEvents, err = v.EventsWith(ctx, namespace, "reason", names.ReasonUploadsLost); err != nil && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("listing events: %w", err)
		}
	}
	var pods corev1.PodList
	if err := v.List(ctx, &pods, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("listing the pods that could use the claim: %w", err)
	}
	for _, pod := range pods.Items {
		if slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return mountpod.ClaimName(&pod, &volume) == name }) {
			c.addWorkload(ctx, &pod)
		}
	}
	return c.evidence, nil
}

func needed[T any](seen view.Seen[T], object, namespace string) error {
	if seen.Missing() {
		return fmt.Errorf("%s does not exist in namespace %s; check the name, or give the namespace with -n", object, namespace)
	}
	return seen.Err
}

func (c *collector) addWorkload(ctx context.Context, pod *corev1.Pod) {
	events, err := c.view.Events(ctx, pod.Namespace, pod.UID)
	workload := &Workload{Pod: pod, Events: view.Seen[[]corev1.Event]{Value: &events, Err: err}}
	if pod.Spec.NodeName != "" {
		workload.Host = c.host(ctx, pod.Spec.NodeName)
	}
	for _, volume := range pod.Spec.Volumes {
		use := &Use{Workload: workload, Volume: volume, Storage: &Storage{}}
		if claim := mountpod.ClaimName(pod, &volume); claim != "" {
			use.Storage = c.storage(ctx, claim)
		} else if volume.CSI == nil {
			continue
		}
		if workload.Host != nil {
			c.findMount(ctx, use)
		}
		workload.Uses = append(workload.Uses, use)
	}
	c.evidence.Workloads = append(c.evidence.Workloads, workload)
}

func (c *collector) storage(ctx context.Context, name string) *Storage {
	if known := c.claims[name]; known != nil {
		return known
	}
	s := &Storage{ClaimName: name, Claim: view.Get[corev1.PersistentVolumeClaim](ctx, c.view, c.evidence.Namespace, name)}
	c.claims[name] = s
	claim := s.Claim.Value
	if claim == nil {
		return s
	}
	if claim.Spec.VolumeName != "" {
		s.PV = view.Get[corev1.PersistentVolume](ctx, c.view, "", claim.Spec.VolumeName)
	}
	if s.bound() {
		s.Mounts = c.mountsOf(claim.Spec.VolumeName)
	} else {
		s.ClaimEvents, _ = c.view.Events(ctx, claim.Namespace, claim.UID) // they only add detail
		if class := className(claim); class != "" {
			s.Class = view.Get[storagev1.StorageClass](ctx, c.view, "", class)
		}
	}
	return s
}

func (c *collector) mountsOf(volumeName string) []*v1alpha1.S3Mount {
	var found []*v1alpha1.S3Mount
	for _, mount := range *c.evidence.Mounts.Value {
		if source := mount.Spec.Source; !source.Inline && source.VolumeName == volumeName {
			found = append(found, &mount)
		}
	}
	return found
}

func (c *collector) host(ctx context.Context, node string) *Host {
	if known := c.hosts[node]; known != nil {
		return known
	}
	h := &Host{
		Node:    view.Get[corev1.Node](ctx, c.view, "", node),
		CSINode: view.Get[storagev1.CSINode](ctx, c.view, "", node),
		Plugin:  view.Seen[corev1.Pod]{Err: c.evidence.Cluster.Err},
	}
	if cluster := c.evidence.Cluster.Value; cluster != nil {
		plugins, err := c.view.Pods(ctx, cluster.Status.Namespace, names.ComponentNode, client.MatchingFields{"spec.nodeName": node})
		h.Plugin = view.Seen[corev1.Pod]{Value: view.PodOn(plugins, node), Err: err}
	}
	c.hosts[node] = h
	return h
}

func (c *collector) findMount(ctx context.Context, use *Use) {
	mounts, uid := c.evidence.Mounts, use.Workload.Pod.UID
	if mounts.Err != nil {
		use.Mount.Err, use.MountPod.Err = mounts.Err, mounts.Err
		return
	}
	for i := range *mounts.Value {
		mount := &(*mounts.Value)[i]
		// A pod that has ended leaves the spec, but is published until its uploads are done.
		source, published := &mount.Spec.Source, slices.Contains(mount.Status.Published, uid)
		if source.VolumeName != use.sourceName() || source.Inline != (use.Volume.CSI != nil) || mount.Spec.Workload(uid) == nil && !published {
			continue
		}
		// While a pod moves from one mount to another, both list it.
		if use.Mount.Value == nil || published {
			use.Mount.Value = mount
		}
	}
	switch mount, cluster := use.Mount.Value, c.evidence.Cluster; {
	case cluster.Value == nil:
		use.MountPod.Err = cluster.Err
	case mount != nil && mount.Spec.MountPod != nil:
		use.MountPod = view.Get[corev1.Pod](ctx, c.view, cluster.Value.Spec.MountPods.Namespace, mount.Spec.MountPod.Name)
	}
}
