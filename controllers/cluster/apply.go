package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const (
	// fieldOwner is the field manager of all that the units apply.
	fieldOwner = names.Binary + "-units"
	// annotationApplied is a hash of the object as last applied. It shows that a field has left the spec.
	annotationApplied = names.Prefix + "applied"
)

var errTerminating = errors.New("it is made again once its deletion has finished")

// takenError says that an object's name is in use by one that the operator did not make.
type takenError struct{ object string }

func (e *takenError) Error() string {
	return e.object + " exists, but the operator did not make it and so leaves it alone; delete it, or choose another name"
}

// ours reports whether a unit made the object. The field manager tells even if the label was removed.
func ours(object client.Object) bool {
	return object.GetLabels()[names.LabelUnit] != "" || applied(object)
}

func applied(object client.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == fieldOwner })
}

// apply makes each object exist as given, by server-side apply, and leaves in it what the server
// holds, status included. It writes nothing for an object that is already right.
func (p *pass) apply(ctx context.Context, objects ...client.Object) error {
	for _, object := range objects {
		if err := p.applyOne(ctx, object); err != nil {
			return fmt.Errorf("applying %s: %w", p.describe(object), err)
		}
	}
	return nil
}

func (p *pass) applyOne(ctx context.Context, object client.Object) error {
	wanted, err := p.intent(object)
	if err != nil {
		return err
	}
	// The cache answers for nearly every pass. Before a write the API server is asked, as the cache
	// can lag and lacks other people's objects.
	var current client.Object
	for _, reader := range []client.Reader{p.client, p.live} {
		if current, err = fetch(ctx, reader, object); err != nil {
			return err
		}
		if current != nil && current.GetDeletionTimestamp().IsZero() && upToDate(wanted, current) {
			overwrite(object, current)
			return nil
		}
	}
	switch {
	case current == nil:
	case !ours(current):
		if _, ok := object.(*corev1.ServiceAccount); ok {
			overwrite(object, current) // Tools such as eksctl make the account, with its IAM role, beforehand.
			return nil
		}
		return &takenError{p.describe(object)}
	case !current.GetDeletionTimestamp().IsZero():
		return errTerminating
	}

	err = p.send(ctx, wanted, object)
	if current != nil && blamesImmutableField(err, wanted.GetKind()) && p.onlyImmutableFieldsDiffer(ctx, wanted) {
		log.FromContext(ctx).Info("Recreating an object whose immutable field must change", "object", p.describe(object))
		if err := p.deleteExactly(ctx, current); err != nil {
			return err
		}
		err = p.send(ctx, wanted, object)
	}
	return err
}

func (p *pass) send(ctx context.Context, wanted *unstructured.Unstructured, into client.Object) error {
	body, err := json.Marshal(wanted)
	if err != nil {
		return err
	}
	result := blank(into)
	if err := p.client.Patch(ctx, result, client.RawPatch(types.ApplyPatchType, body), client.FieldOwner(fieldOwner), client.ForceOwnership); err != nil {
		return err
	}
	overwrite(into, result)
	log.FromContext(ctx).Info("Applied", "unit", p.unit, "object", p.describe(into))
	return nil
}

// immutable matches the ways in which the API server says that a field cannot be updated.
var immutable = regexp.MustCompile(`field is immutable|updates to \w+ are forbidden|may not be changed|may not change|cannot change`)

// blamesImmutableField is false for an update that is invalid for another reason, such as a clash
// with somebody else's field or an admission policy, neither of which is worth an outage.
func blamesImmutableField(err error, kind string) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil {
		return false
	}
	workload := kind == "DaemonSet" || kind == "Deployment"
	return slices.ContainsFunc(refusal.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool {
		return cause.Field != "" && immutable.MatchString(cause.Message) && (!workload || cause.Field == "spec.selector")
	})
}

// onlyImmutableFieldsDiffer tells a refused change from an object that is wrong in itself, for which
// the old one must not be given up: the server validates a new object before it looks for the name.
func (p *pass) onlyImmutableFieldsDiffer(ctx context.Context, wanted *unstructured.Unstructured) bool {
	if wanted.GetKind() == "Namespace" {
		return false // Deleting it would end every mount.
	}
	return apierrors.IsAlreadyExists(p.client.Create(ctx, wanted.DeepCopy(), client.DryRunAll))
}

// intent returns the fields to apply: those that the object sets, and the marks of its unit.
func (p *pass) intent(object client.Object) (*unstructured.Unstructured, error) {
	kind, err := p.client.GroupVersionKindFor(object)
	if err != nil {
		return nil, err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
	if err != nil {
		return nil, err
	}
	delete(fields, "status")
	dropNulls(fields)
	wanted := &unstructured.Unstructured{Object: fields}
	wanted.SetGroupVersionKind(kind)
	wanted.SetLabels(merged(names.ComponentOperator.Labels(), wanted.GetLabels(), map[string]string{names.LabelUnit: p.unit}))
	encoded, err := json.Marshal(wanted)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(encoded)
	wanted.SetAnnotations(merged(wanted.GetAnnotations(), map[string]string{annotationApplied: hex.EncodeToString(sum[:12])}))
	return wanted, nil
}

// fetch returns the stored object of like's kind and name, or nil.
func fetch(ctx context.Context, reader client.Reader, like client.Object) (client.Object, error) {
	stored := blank(like)
	if err := reader.Get(ctx, client.ObjectKeyFromObject(like), stored); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return stored, nil
}

// blank returns an object with like's kind and name, and nothing else.
func blank(like client.Object) client.Object {
	object := reflect.New(reflect.TypeOf(like).Elem()).Interface().(client.Object)
	object.GetObjectKind().SetGroupVersionKind(like.GetObjectKind().GroupVersionKind())
	object.SetNamespace(like.GetNamespace())
	object.SetName(like.GetName())
	return object
}

func overwrite(object, with client.Object) {
	reflect.ValueOf(object).Elem().Set(reflect.ValueOf(with).Elem())
}

func (p *pass) describe(object client.Object) string {
	name := object.GetName()
	if object.GetNamespace() != "" {
		name = object.GetNamespace() + "/" + name
	}
	kind, err := p.client.GroupVersionKindFor(object)
	if err != nil {
		return name
	}
	return kind.Kind + " " + name
}

// merged returns the union of the maps, in which later ones win.
func merged(all ...map[string]string) map[string]string {
	union := map[string]string{}
	for _, m := range all {
		maps.Copy(union, m)
	}
	return union
}
