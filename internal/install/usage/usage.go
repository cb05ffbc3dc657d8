// Package usage finds what would be harmed by removing the driver. It asks the API server, page by
// page, and relies on no other part of the driver being up.
package usage

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

const (
	pageSize = 250
	// enough is how many of each kind are named. The search stops once it has more.
	enough = 10
)

// Usage names some of what still needs the driver.
type Usage struct {
	// Pods use a volume, and are given as namespace/name.
	Pods []string
	// Mounts are S3Mounts that a node still holds although their pods are gone, such as for uploads.
	Mounts []string
	// Reclaims are PersistentVolumes whose data is due to be deleted.
	Reclaims []string
}

// None reports whether the driver can go.
func (u Usage) None() bool { return len(u.Pods)+len(u.Mounts)+len(u.Reclaims) == 0 }

// String says what holds, and how to end it.
func (u Usage) String() string {
	var sentences []string
	add := func(format string, items []string) {
		if len(items) > enough {
			items = append(items[:enough:enough], "and more")
		}
		if len(items) > 0 {
			sentences = append(sentences, fmt.Sprintf(format, strings.Join(items, ", ")))
		}
	}
	add("These pods use a volume: %s. Delete them, or scale down their owners.", u.Pods)
	add("These S3Mounts are still mounted, perhaps to finish uploads: %s. If uploads are stuck, \"kubectl mountpoint status\" says what to do.", u.Mounts)
	add("These PersistentVolumes are being reclaimed: %s. Set the reclaim policy of one that is stuck to Retain.", u.Reclaims)
	return strings.Join(sentences, " ")
}

// Find looks for what uses the cluster's driver. The reader must not be a cache.
func Find(ctx context.Context, reader client.Reader, cluster *v1alpha1.MountpointCluster) (Usage, error) {
	s := &search{reader: reader, spec: &cluster.Spec, claims: sets.New[types.NamespacedName](), nodes: map[string]*corev1.Node{}}
	// Mounts come last. That leaves a pod that starts during the search the least time to slip through.
	for _, look := range []func(context.Context) error{s.volumes, s.pods, s.mounts} {
		if err := look(ctx); err != nil {
			return Usage{}, fmt.Errorf("looking for volumes in use: %w", err)
		}
	}
	return s.found, nil
}

type search struct {
	reader client.Reader
	spec   *v1alpha1.MountpointClusterSpec
	claims sets.Set[types.NamespacedName]
	nodes  map[string]*corev1.Node
	found  Usage
}

// pages calls visit with each page of a list, until it returns false.
func pages[T any, List interface {
	*T
	client.ObjectList
}](ctx context.Context, reader client.Reader, visit func(List) (bool, error), options ...client.ListOption) error {
	for next := ""; ; {
		page := List(new(T))
		if err := reader.List(ctx, page, append(options, client.Limit(pageSize), client.Continue(next))...); err != nil {
			return err
		}
		more, err := visit(page)
		if next = page.GetContinue(); err != nil || !more || next == "" {
			return err
		}
	}
}

func (s *search) volumes(ctx context.Context) error {
	deletable := map[types.UID]string{}               // by claim
	claimRefs := map[string]*corev1.ObjectReference{} // by volume
	err := pages(ctx, s.reader, func(page *corev1.PersistentVolumeList) (bool, error) {
		for i := range page.Items {
			volume := &page.Items[i]
			claim := volume.Spec.ClaimRef
			if volume.Spec.CSI == nil || volume.Spec.CSI.Driver != s.spec.DriverName || claim == nil {
				continue
			}
			claimRefs[volume.Name] = claim
			if claim.UID != "" && class.HeldForReclaim(volume, s.spec.DriverName) {
				deletable[claim.UID] = volume.Name
				if why := volume.Annotations[class.AnnotationReclaimBlocked]; why != "" {
					deletable[claim.UID] += " (" + why + ")"
				}
			}
		}
		return true, nil
	})
	if err != nil || len(claimRefs) == 0 {
		return err
	}
	// The claims tell, not the volumes' phases, which lag behind a claim's deletion.
	err = pages(ctx, s.reader, func(page *corev1.PersistentVolumeClaimList) (bool, error) {
		for i := range page.Items {
			claim := &page.Items[i]
			if claim.DeletionTimestamp.IsZero() {
				delete(deletable, claim.UID)
			}
			// A released volume still names its claim, and that name may since have gone to another.
			if ref := claimRefs[claim.Spec.VolumeName]; ref != nil && ref.UID == claim.UID {
				s.claims.Insert(client.ObjectKeyFromObject(claim))
			}
		}
		return true, nil
	})
	s.found.Reclaims = slices.Sorted(maps.Values(deletable))
	return err
}

func (s *search) pods(ctx context.Context) error {
	if len(s.claims) == 0 && !s.spec.InlineVolumes {
		return nil
	}
	running := fields.AndSelectors(
		fields.OneTermNotEqualSelector("spec.nodeName", ""),
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded)),
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodFailed)))
	return pages(ctx, s.reader, func(page *corev1.PodList) (bool, error) {
		for i := 0; i < len(page.Items) && len(s.found.Pods) <= enough; i++ {
			pod := &page.Items[i]
			if !s.usesDriver(pod) {
				continue
			}
			if node, err := s.node(ctx, pod.Spec.NodeName); err != nil {
				return false, err
			} else if node != nil {
				s.found.Pods = append(s.found.Pods, pod.Namespace+"/"+pod.Name)
			}
		}
		return len(s.found.Pods) <= enough, nil
	}, client.MatchingFieldsSelector{Selector: running})
}

func (s *search) usesDriver(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		if claim := mountpod.ClaimName(pod, &volume); claim != "" {
			return s.claims.Has(types.NamespacedName{Namespace: pod.Namespace, Name: claim})
		}
		return volume.CSI != nil && volume.CSI.Driver == s.spec.DriverName
	})
}

// mounts finds what the pods do not show: uploads that outlast their pod, and a pod whose
// PersistentVolume was removed by force. See StillNeeded for which of them count.
func (s *search) mounts(ctx context.Context) error {
	if len(s.found.Pods) > 0 {
		return nil
	}
	return pages(ctx, s.reader, func(page *v1alpha1.S3MountList) (bool, error) {
		for i := 0; i < len(page.Items) && len(s.found.Mounts) <= enough; i++ {
			mount := &page.Items[i]
			if !mount.Status.InUse() || mount.Status.Phase == v1alpha1.MountKept { // That one gives way.
				continue
			}
			if node, err := s.node(ctx, mount.Spec.NodeName); err != nil {
				return false, err
			} else if StillNeeded(mount, node) {
				s.found.Mounts = append(s.found.Mounts, fmt.Sprintf("%s (volume %s on node %s)", mount.Name, mount.Spec.Source.VolumeName, node.Name))
			}
		}
		return len(s.found.Mounts) <= enough, nil
	})
}

// StillNeeded reports whether a teardown must wait for a mount. node is nil if it has been deleted.
// A node that is not ready will not report a mount's end, but one that comes back can still send held files.
func StillNeeded(mount *v1alpha1.S3Mount, node *corev1.Node) bool {
	return node != nil && mount.Status.InUse() && (mountpod.NodeReady(node) || len(mount.Status.HeldPods) > 0)
}

// node returns nil for one that has been deleted.
func (s *search) node(ctx context.Context, name string) (*corev1.Node, error) {
	node, seen := s.nodes[name]
	if seen {
		return node, nil
	}
	node = &corev1.Node{}
	if err := s.reader.Get(ctx, client.ObjectKey{Name: name}, node); apierrors.IsNotFound(err) {
		node = nil
	} else if err != nil {
		return nil, err
	}
	s.nodes[name] = node
	return node, nil
}
