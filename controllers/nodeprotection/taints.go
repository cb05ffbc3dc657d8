package nodeprotection

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// Reasons of events on a Node.
const (
	ReasonTainted             = "MountpointNodeTainted"
	ReasonUntainted           = "MountpointNodeUntainted"
	ReasonStartupTaintRemoved = "MountpointStartupTaintRemoved"
)

// HasTaint reports whether the node has a taint with the key, whatever its effect.
func HasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// Tainter edits one taint of a node at a time, and leaves other writers' taints alone.
type Tainter struct {
	Writer client.Writer
	// Live reads from the API server, not from a cache.
	Live client.Reader
}

// Add gives the node the taint names.TaintNotReady, and reports whether that changed it.
func (t Tainter) Add(ctx context.Context, nodeName string) (bool, error) {
	return t.edit(ctx, nodeName, func(node *corev1.Node) {
		if !HasTaint(node, names.TaintNotReady) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: names.TaintNotReady, Effect: corev1.TaintEffectNoSchedule})
		}
	})
}

// Remove takes every taint with the key off the node, and reports whether that changed it.
func (t Tainter) Remove(ctx context.Context, nodeName, key string) (bool, error) {
	return t.edit(ctx, nodeName, func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
	})
}

// edit patches on condition that the node is as it was read: a patch replaces the whole list of taints.
func (t Tainter) edit(ctx context.Context, nodeName string, change func(*corev1.Node)) (changed bool, err error) {
	err = retry.RetryOnConflict(wait.Backoff{Steps: 10, Duration: 5 * time.Millisecond, Jitter: 2}, func() error {
		node := &corev1.Node{}
		if err := t.Live.Get(ctx, client.ObjectKey{Name: nodeName}, node); err != nil {
			return err
		}
		before := node.DeepCopy()
		change(node)
		if changed = len(node.Spec.Taints) != len(before.Spec.Taints); !changed {
			return nil
		}
		return t.Writer.Patch(ctx, node, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	if client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("editing the taints of node %s: %w", nodeName, err)
	}
	return changed && err == nil, nil
}
