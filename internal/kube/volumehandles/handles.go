// Package volumehandles finds PersistentVolumes that have the same volumeHandle, which the kubelet takes for one volume.
package volumehandles

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const index = "handle"

// Index prepares a cache for Twins. Call it once.
func Index(ctx context.Context, indexer client.FieldIndexer) error {
	return indexer.IndexField(ctx, &corev1.PersistentVolume{}, index, func(object client.Object) []string {
		if pv, ok := object.(*corev1.PersistentVolume); ok && pv.Spec.CSI != nil {
			return []string{key(pv.Spec.CSI)}
		}
		return nil
	})
}

func key(csi *corev1.CSIPersistentVolumeSource) string { return csi.Driver + "^" + csi.VolumeHandle }

// Twins returns, in order, the names of the other volumes with a CSI volume's driver and handle.
func Twins(ctx context.Context, cache client.Reader, pv *corev1.PersistentVolume) ([]string, error) {
	var list corev1.PersistentVolumeList
	if err := cache.List(ctx, &list, client.MatchingFields{index: key(pv.Spec.CSI)}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing volumes by handle: %w", err)
	}
	var others []string
	for i := range list.Items {
		if name := list.Items[i].Name; name != pv.Name {
			others = append(others, name)
		}
	}
	slices.Sort(others)
	return others, nil
}
