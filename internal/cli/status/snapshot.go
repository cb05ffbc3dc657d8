// Package status sums up the driver: its units, nodes and mounts, and what is wrong with them.
package status

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// Snapshot is all that an Overview is made from.
type Snapshot struct {
	Time time.Time
	// Cluster is nil when there is no MountpointCluster.
	Cluster   *v1alpha1.MountpointCluster
	Operators []corev1.Pod
	Plugins   []corev1.Pod
	MountPods []corev1.Pod
	Nodes     []corev1.Node
	CSINodes  []storagev1.CSINode
	Mounts    []v1alpha1.S3Mount
	Volumes   []corev1.PersistentVolume
}

// Collect reads a Snapshot.
func Collect(ctx context.Context, v *view.View) (*Snapshot, error) {
	cluster := v.Cluster(ctx)
	if cluster.Err != nil {
		return nil, fmt.Errorf("reading the MountpointCluster: %w", cluster.Err)
	}
	s := &Snapshot{Time: time.Now(), Cluster: cluster.Value}
	if s.Cluster == nil {
		return s, nil
	}
	var (
		nodes    corev1.NodeList
		csiNodes storagev1.CSINodeList
		volumes  corev1.PersistentVolumeList
	)
	pods := func(into *[]corev1.Pod, namespace string, component names.Component) (err error) {
		*into, err = v.Pods(ctx, namespace, component)
		return err
	}
	for _, read := range []func() error{
		func() error { return pods(&s.Operators, s.Cluster.Status.Namespace, names.ComponentOperator) },
		func() error { return pods(&s.Plugins, s.Cluster.Status.Namespace, names.ComponentNode) },
		func() error { return pods(&s.MountPods, s.Cluster.Spec.MountPods.Namespace, names.ComponentMounter) },
		func() error { return v.List(ctx, &nodes) },
		func() error { return v.List(ctx, &csiNodes) },
		func() error { return v.List(ctx, &volumes) },
		func() (err error) { s.Mounts, err = v.Mounts(ctx); return err },
	} {
		if err := read(); err != nil {
			return nil, fmt.Errorf("reading the driver's state: %w", err)
		}
	}
	s.Nodes, s.CSINodes, s.Volumes = nodes.Items, csiNodes.Items, volumes.Items
	return s, nil
}
