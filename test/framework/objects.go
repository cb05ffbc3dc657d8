package framework

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var background = context.Background()

// Create creates objects, which are deleted after the spec. An object of a namespaced kind that
// names no namespace goes into the spec's.
func (f *Framework) Create(objects ...client.Object) {
	GinkgoHelper()
	for _, object := range objects {
		namespaced, err := f.Client.IsObjectNamespaced(object)
		Expect(err).NotTo(HaveOccurred())
		if namespaced && object.GetNamespace() == "" {
			object.SetNamespace(f.Namespace)
		}
		Expect(f.Client.Create(background, object)).To(Succeed())
		if !strings.HasPrefix(object.GetNamespace(), specNamespacePrefix) {
			f.spec.objects = append(f.spec.objects, object)
		}
	}
}

// Refresh reads an object again, in place.
func (f *Framework) Refresh(object client.Object) error {
	// Decoding into the object itself would keep fields that have since been removed.
	fresh := reflect.New(reflect.TypeOf(object).Elem())
	into, _ := fresh.Interface().(client.Object)
	into.GetObjectKind().SetGroupVersionKind(object.GetObjectKind().GroupVersionKind())
	if err := f.Client.Get(background, client.ObjectKeyFromObject(object), into); err != nil {
		return err
	}
	reflect.ValueOf(object).Elem().Set(fresh.Elem())
	return nil
}

// Update reads an object, calls change and writes it, again if another writer came between.
func (f *Framework) Update(object client.Object, change func()) {
	GinkgoHelper()
	backoff := retry.DefaultRetry
	backoff.Steps = 50
	Expect(retry.RetryOnConflict(backoff, func() error {
		if err := f.Refresh(object); err != nil {
			return err
		}
		change()
		return f.Client.Update(background, object)
	})).To(Succeed())
}

// Delete deletes objects, with what they own, and waits until they are gone.
func (f *Framework) Delete(objects ...client.Object) {
	GinkgoHelper()
	for _, object := range objects {
		Expect(f.deleteIfThere(object)).To(Succeed())
	}
	for _, object := range objects {
		Eventually(f.Gone).WithArguments(object).Should(BeTrue(), "%T %s is still there", object, object.GetName())
	}
}

func (f *Framework) deleteIfThere(object client.Object) error {
	return client.IgnoreNotFound(f.Client.Delete(background, object, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

// Gone reports whether an object no longer exists. Another of the same name does not count.
func (f *Framework) Gone(object client.Object) (bool, error) {
	current, _ := object.DeepCopyObject().(client.Object)
	err := f.Refresh(current)
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return err == nil && object.GetUID() != "" && current.GetUID() != object.GetUID(), err
}

// Events returns the events on an object.
func (f *Framework) Events(object client.Object) ([]corev1.Event, error) {
	kind, err := f.Client.GroupVersionKindFor(object)
	if err != nil {
		return nil, err
	}
	var events corev1.EventList
	err = f.Client.List(background, &events, client.InNamespace(object.GetNamespace()),
		client.MatchingFields{"involvedObject.kind": kind.Kind, "involvedObject.name": object.GetName()})
	// The kubelet gives a Node's name as its UID.
	uids := []types.UID{object.GetUID(), types.UID(object.GetName()), ""}
	return slices.DeleteFunc(events.Items, func(event corev1.Event) bool {
		return object.GetUID() != "" && !slices.Contains(uids, event.InvolvedObject.UID)
	}), err
}

// EventText returns a line "Reason: message" for each event on an object.
func (f *Framework) EventText(object client.Object) (string, error) {
	events, err := f.Events(object)
	var text strings.Builder
	for _, event := range events {
		fmt.Fprintf(&text, "%s: %s\n", event.Reason, event.Message)
	}
	return text.String(), err
}

// WaitForEvent waits for an event on an object whose "Reason: message" holds text.
func (f *Framework) WaitForEvent(object client.Object, text string) {
	GinkgoHelper()
	Eventually(f.EventText).WithArguments(object).Should(ContainSubstring(text))
}
