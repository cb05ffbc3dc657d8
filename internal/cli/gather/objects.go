package gather

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/term"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const pageSize = 500

// each visits the objects of a kind a page at a time, so that a large cluster fits in memory.
func each[T client.Object](ctx context.Context, g *gatherer, empty client.ObjectList, visit func(T), options ...client.ListOption) {
	for next := ""; ; {
		list, _ := empty.DeepCopyObject().(client.ObjectList)
		err := g.view.List(ctx, list, append(options, client.Limit(pageSize), client.Continue(next))...)
		if err == nil {
			err = meta.EachListItem(list, func(item runtime.Object) error {
				if object, ok := item.(T); ok {
					visit(object)
				}
				return nil
			})
		}
		if meta.IsNoMatchError(err) || g.failed(strings.TrimPrefix(fmt.Sprintf("%T", empty), "*"), err) {
			return
		}
		if next = list.GetContinue(); next == "" {
			return
		}
	}
}

// addDriver adds the driver's own objects, and returns its pods.
func (g *gatherer) addDriver(ctx context.Context) []corev1.Pod {
	ours := client.MatchingLabels{names.LabelName: names.Binary}
	each(ctx, g, &appsv1.DeploymentList{}, g.add, ours)
	each(ctx, g, &appsv1.DaemonSetList{}, g.add, ours)
	each(ctx, g, &v1alpha1.S3MountList{}, g.add)
	var pods []corev1.Pod
	each(ctx, g, &corev1.PodList{}, func(pod *corev1.Pod) {
		g.add(pod)
		pods = append(pods, *pod)
	}, ours)
	return pods
}

func (g *gatherer) addNodes(ctx context.Context) {
	each(ctx, g, &corev1.NodeList{}, g.add)
	each(ctx, g, &storagev1.CSINodeList{}, g.add)
	each(ctx, g, &storagev1.CSIDriverList{}, g.add)
}

// addStorage adds the driver's classes, volumes and claims, and returns the claims' keys.
func (g *gatherer) addStorage(ctx context.Context, driverName string) map[client.ObjectKey]bool {
	classes, volumes, claims := map[string]bool{}, map[string]bool{}, map[client.ObjectKey]bool{}
	each(ctx, g, &storagev1.StorageClassList{}, func(class *storagev1.StorageClass) {
		if class.Provisioner == driverName {
			classes[class.Name] = true
			g.add(class)
		}
	})
	each(ctx, g, &corev1.PersistentVolumeList{}, func(pv *corev1.PersistentVolume) {
		if pv.Spec.CSI != nil && pv.Spec.CSI.Driver == driverName {
			volumes[pv.Name] = true
			g.add(pv)
		}
	})
	each(ctx, g, &corev1.PersistentVolumeClaimList{}, func(claim *corev1.PersistentVolumeClaim) {
		if volumes[claim.Spec.VolumeName] || claim.Spec.StorageClassName != nil && classes[*claim.Spec.StorageClassName] {
			claims[client.ObjectKeyFromObject(claim)] = true
			g.add(claim)
		}
	})
	return claims
}

// addWorkloads adds an outline of each pod that uses the driver.
func (g *gatherer) addWorkloads(ctx context.Context, driverName string, claims map[client.ObjectKey]bool) {
	each(ctx, g, &corev1.PodList{}, func(pod *corev1.Pod) {
		uses := slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
			return volume.CSI != nil && volume.CSI.Driver == driverName ||
				claims[client.ObjectKey{Namespace: pod.Namespace, Name: mountpod.ClaimName(pod, &volume)}]
		})
		if uses && !g.subjects[pod.UID] {
			g.workloads[pod.UID] = true
			g.add(workloadOutline(pod, driverName))
		}
	})
}

// addEvents adds the events about all that is in the archive.
func (g *gatherer) addEvents(ctx context.Context) {
	var lines []string
	each(ctx, g, &corev1.EventList{}, func(event *corev1.Event) {
		about := event.InvolvedObject
		// Events about a user's container quote its image, and the commands and output of its probes and hooks.
		private := g.workloads[about.UID] && about.FieldPath != ""
		if g.subjects[about.UID] && !private || about.Kind == "Node" {
			lines = append(lines, term.Printable(fmt.Sprintf("%s %s %s %s/%s %s: %s", view.EventTime(event).UTC().Format(time.RFC3339),
				event.Type, about.Kind, about.Namespace, about.Name, event.Reason, event.Message))+"\n")
		}
	})
	slices.Sort(lines)
	g.archive.add("events.txt", []byte(strings.Join(lines, "")))
}
