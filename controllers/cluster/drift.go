package cluster

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// upToDate reports whether applying wanted would change nothing: it is what we last applied, and each
// of its fields is still ours. The API server takes a field from us when anyone changes or removes it.
func upToDate(wanted *unstructured.Unstructured, current client.Object) bool {
	owned := &fieldpath.Set{}
	for _, entry := range current.GetManagedFields() {
		if entry.Manager == fieldOwner && entry.FieldsV1 != nil && owned.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
			return false
		}
	}
	// The server records no owner for what identifies an object.
	fields := wanted.DeepCopy()
	fields.SetName("")
	fields.SetNamespace("")
	delete(fields.Object, "apiVersion")
	delete(fields.Object, "kind")
	return current.GetAnnotations()[annotationApplied] == wanted.GetAnnotations()[annotationApplied] && ownsAll(owned, fields.Object)
}

// ownsAll reports whether owned has each part of a JSON object or list.
func ownsAll(owned *fieldpath.Set, wanted any) bool {
	switch wanted := wanted.(type) {
	case map[string]any:
		for name, field := range wanted {
			if !owns(owned, fieldpath.FieldNameElement(name), field) {
				return false
			}
		}
	case []any:
		return !slices.ContainsFunc(wanted, func(item any) bool { return !owns(owned, elementOf(owned, item), item) })
	}
	return true
}

// owns reports whether owned has one field or item: part by part, or else whole.
func owns(owned *fieldpath.Set, element fieldpath.PathElement, wanted any) bool {
	if parts, found := owned.Children.Get(element); found {
		return ownsAll(parts, wanted)
	}
	object, isObject := wanted.(map[string]any)
	return owned.Members.Has(element) || isObject && len(object) == 0 // An empty struct has nothing to own.
}

// elementOf returns the name of a list's item: its key, part of which the server may have defaulted, or else its value.
func elementOf(owned *fieldpath.Set, item any) fieldpath.PathElement {
	fields, _ := item.(map[string]any)
	differs := func(key value.Field) bool {
		field, set := fields[key.Name]
		return set && !value.Equals(key.Value, value.NewValueInterface(field))
	}
	// An item that is owned whole is a member, and any other a child.
	for _, element := range slices.AppendSeq(slices.Collect(owned.Children.All()), owned.Members.All()) {
		if element.Key != nil && !slices.ContainsFunc(*element.Key, differs) {
			return element
		}
	}
	return fieldpath.ValueElement(value.NewValueInterface(item))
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
