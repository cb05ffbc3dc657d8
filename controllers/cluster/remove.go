package cluster

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// podExitSeconds is the most that one of our pods gets to exit in a teardown. A mount pod's own
// grace period is a day, for uploads that have ended by then. The kubelet does not apply it to a pod
// that it is already stopping; such a mounter exits when its plugin releases it.
const podExitSeconds = 10

// remove deletes those of the objects that are ours, in order, and is done when they are all gone.
// Only their kinds and names matter.
func (p *pass) remove(ctx context.Context, objects ...client.Object) (outcome, error) {
	for _, object := range objects {
		left, err := p.removeOne(ctx, object)
		if err != nil {
			return outcome{}, fmt.Errorf("deleting %s: %w", p.describe(object), err)
		}
		if left != nil && !p.impatient() {
			return waiting(reasonDeleting, "Waiting for %s to go%s.", p.describe(object), heldBy(left)), nil
		}
	}
	return deleted(), nil
}

// removing returns the step that removes the objects.
func removing(objects ...client.Object) step {
	return func(ctx context.Context, p *pass) (outcome, error) { return p.remove(ctx, objects...) }
}

// removeOne returns the object if it is ours and still there.
func (p *pass) removeOne(ctx context.Context, object client.Object) (client.Object, error) {
	current, err := fetch(ctx, p.live, object)
	if err != nil || current == nil || !ours(current) {
		return nil, err
	}
	if !current.GetDeletionTimestamp().IsZero() {
		return current, nil
	}
	if err := p.deleteExactly(ctx, current); err != nil {
		return nil, err
	}
	return fetch(ctx, p.live, object)
}

// deleteExactly deletes the object that was read, and never a later one of the same name.
func (p *pass) deleteExactly(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	options = append(options, client.Preconditions{UID: new(object.GetUID())}, client.PropagationPolicy(metav1.DeletePropagationBackground))
	if err := p.client.Delete(ctx, object, options...); err != nil {
		return client.IgnoreNotFound(err)
	}
	log.FromContext(ctx).Info("Deleted", "unit", p.unit, "object", p.describe(object))
	return nil
}

func heldBy(object client.Object) string {
	if namespace, ok := object.(*corev1.Namespace); ok {
		for _, condition := range namespace.Status.Conditions {
			if condition.Status == corev1.ConditionTrue {
				return " (" + condition.Message + ")"
			}
		}
	}
	if finalizers := object.GetFinalizers(); len(finalizers) > 0 {
		return " (finalizers: " + some(finalizers) + ")"
	}
	return ""
}

// prune removes the unit's objects of the list's kind, except those named in keep. The label
// is not proof enough here: a user's copy of one of our objects has it too.
func (p *pass) prune(ctx context.Context, reader client.Reader, list client.ObjectList, keep ...string) (outcome, error) {
	if err := reader.List(ctx, list, client.MatchingLabels{names.LabelUnit: p.unit}); err != nil {
		return outcome{}, fmt.Errorf("listing the unit's objects: %w", err)
	}
	var unwanted []client.Object
	if err := meta.EachListItem(list, func(item runtime.Object) error {
		if object, ok := item.(client.Object); ok && applied(object) && !slices.Contains(keep, object.GetName()) {
			unwanted = append(unwanted, object)
		}
		return nil
	}); err != nil {
		return outcome{}, err
	}
	return p.remove(ctx, unwanted...)
}

// removingPods returns the step that ends a component's pods, once their owner is gone. No kubelet
// would confirm the end of those on a node that is not ready, so they are removed outright.
func removingPods(namespace string, component names.Component) step {
	return func(ctx context.Context, p *pass) (outcome, error) {
		pods := &corev1.PodList{}
		if err := p.live.List(ctx, pods, client.InNamespace(namespace), client.MatchingLabels(component.Labels())); err != nil {
			return outcome{}, fmt.Errorf("listing the %s pods: %w", component, err)
		}
		ready, err := p.readyNodes(ctx)
		if err != nil {
			return outcome{}, err
		}
		var left []string
		for i := range pods.Items {
			pod := &pods.Items[i]
			var grace int64
			if ready.Has(pod.Spec.NodeName) && !p.impatient() {
				grace = podExitSeconds
				left = append(left, pod.Name)
			}
			if given := pod.DeletionGracePeriodSeconds; given == nil || *given > grace {
				if err := p.deleteExactly(ctx, pod, client.GracePeriodSeconds(grace)); err != nil {
					return outcome{}, fmt.Errorf("deleting %s: %w", p.describe(pod), err)
				}
			}
		}
		if len(left) > 0 {
			return waiting(reasonDeleting, "Waiting for pods in %s to end: %s.", namespace, some(left)), nil
		}
		return deleted(), nil
	}
}
