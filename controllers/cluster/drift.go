package cluster

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// fieldSet is a field manager's record, as in metadata.managedFields. Keys are "f:" and a field's
// name, or "k:" or "v:" and a list item's identity. A value that is owned whole has no children.
type fieldSet map[string]fieldSet

// upToDate reports whether applying wanted would change nothing: each of its fields has its value,
// and is still ours. Comparing values alone would miss an addition to a value that is owned whole,
// such as a list of arguments, which cannot be told from the server's defaults.
func upToDate(wanted *unstructured.Unstructured, current client.Object) bool {
	var owned fieldSet
	for _, entry := range current.GetManagedFields() {
		if entry.Manager == fieldOwner && entry.FieldsV1 != nil {
			raw, err := entry.FieldsV1.MarshalJSON()
			if err != nil || json.Unmarshal(raw, &owned) != nil {
				return false
			}
		}
	}
	stored, err := runtime.DefaultUnstructuredConverter.ToUnstructured(current)
	if err != nil || owned == nil {
		return false
	}
	// The server records no owner for what identifies an object.
	fields := maps.Clone(wanted.Object)
	delete(fields, "apiVersion")
	delete(fields, "kind")
	fields["metadata"] = map[string]any{"labels": jsonMap(wanted.GetLabels()), "annotations": jsonMap(wanted.GetAnnotations())}
	return holds(stored, fields, owned)
}

// holds reports whether the JSON value stored has all of wanted, under the ownership that owned records.
func holds(stored, wanted any, owned fieldSet) bool {
	switch wanted := wanted.(type) {
	case map[string]any:
		stored, ok := stored.(map[string]any)
		return ok && holdsFields(stored, wanted, owned)
	case []any:
		stored, _ := stored.([]any)
		return holdsItems(stored, wanted, owned)
	default:
		return stored == wanted
	}
}

func holdsFields(stored, wanted map[string]any, owned fieldSet) bool {
	for name, value := range wanted {
		child, isOurs := owned["f:"+name]
		if inner, ok := value.(map[string]any); ok && len(inner) == 0 {
			isOurs = true // An empty struct has nothing to own.
		}
		if len(owned) > 0 && !isOurs || !holds(stored[name], value, child) {
			return false
		}
	}
	return true
}

func holdsItems(stored, wanted []any, owned fieldSet) bool {
	if len(owned) == 0 {
		return slices.EqualFunc(stored, wanted, func(stored, wanted any) bool { return holds(stored, wanted, nil) })
	}
	// The list is merged by key, so others may have items of their own in it.
	for _, item := range wanted {
		if !slices.ContainsFunc(stored, func(candidate any) bool { return holds(candidate, item, owned.ofItem(candidate)) }) {
			return false
		}
	}
	return true
}

// ofItem returns the record of one stored item of a list that is merged by key.
func (f fieldSet) ofItem(item any) fieldSet {
	for key, child := range f {
		var identity any
		if encoded, ok := strings.CutPrefix(key, "k:"); ok && utiljson.Unmarshal([]byte(encoded), &identity) == nil && holds(item, identity, nil) {
			return child
		}
	}
	return nil
}

func jsonMap(m map[string]string) map[string]any {
	out := make(map[string]any, len(m))
	for key, value := range m {
		out[key] = value
	}
	return out
}

// dropNulls removes the nulls that Go's zero values leave in a JSON value.
func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, child any) bool { return child == nil })
		for _, child := range value {
			dropNulls(child)
		}
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
}
