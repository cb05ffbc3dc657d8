package main

import (
	"fmt"
	"slices"
	"strings"

	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

const widgetPrefix = "urn:alm:descriptor:com.tectonic.ui:"

// describe fills in all that the CRD knows, and fails on a descriptor of a field that it lacks.
func (s *source) describe(owned *olm.CRDDescription) error {
	i := slices.IndexFunc(s.crds, func(c crd) bool { return c.Name == owned.Name })
	if i < 0 {
		return fmt.Errorf("there is no CRD %s", owned.Name)
	}
	version := s.crds[i].version()
	schema := *version.Schema.OpenAPIV3Schema
	owned.Kind, owned.Version, owned.Description = s.crds[i].Spec.Names.Kind, version.Name, oneLine(schema.Description)

	for i := range owned.SpecDescriptors {
		descriptor := &owned.SpecDescriptors[i]
		field, err := fieldAt(schema, "spec."+descriptor.Path)
		if err != nil {
			return err
		}
		descriptor.Description = oneLine(field.Description)
		descriptor.XDescriptors = append(descriptor.XDescriptors, widget(field)...)
	}
	for i := range owned.StatusDescriptors {
		descriptor := &owned.StatusDescriptors[i]
		field, err := fieldAt(schema, "status."+descriptor.Path)
		if err != nil {
			return err
		}
		descriptor.Description = oneLine(field.Description)
	}
	return nil
}

// fieldAt follows a descriptor's path, in which "[0]" stands for every item of a list.
func fieldAt(schema apiextensionsv1.JSONSchemaProps, path string) (apiextensionsv1.JSONSchemaProps, error) {
	for step := range strings.SplitSeq(path, ".") {
		name, items := strings.CutSuffix(step, "[0]")
		var found bool
		if schema, found = schema.Properties[name]; !found || items && schema.Items == nil {
			return schema, fmt.Errorf("a descriptor names %s, which the CRD does not have", path)
		}
		if items {
			schema = *schema.Items.Schema
		}
	}
	return schema, nil
}

// widget chooses the console's input for a field. Text needs none.
func widget(field apiextensionsv1.JSONSchemaProps) []string {
	switch field.Type {
	case "boolean":
		return []string{widgetPrefix + "booleanSwitch"}
	case "integer":
		return []string{widgetPrefix + "number"}
	}
	var choices []string
	for _, value := range field.Enum {
		choices = append(choices, widgetPrefix+"select:"+strings.Trim(string(value.Raw), `"`))
	}
	return choices
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
