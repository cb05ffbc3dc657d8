package main

import (
	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/version"
)

// blob is a document of a file-based catalog: a package, a channel or a bundle. The registry's own
// types would bring in its whole module, with SQLite and container storage.
type blob struct {
	Schema  string `json:"schema"`
	Name    string `json:"name"`
	Package string `json:"package,omitempty"`

	DefaultChannel string    `json:"defaultChannel,omitempty"`
	Description    string    `json:"description,omitempty"`
	Icon           *olm.Icon `json:"icon,omitempty"`

	Entries []channelEntry `json:"entries,omitempty"`

	Image         string             `json:"image,omitempty"`
	Properties    []property         `json:"properties,omitempty"`
	RelatedImages []olm.RelatedImage `json:"relatedImages,omitempty"`
}

type channelEntry struct {
	Name      string `json:"name"`
	SkipRange string `json:"skipRange"`
}

type property struct {
	Type  string        `json:"type"`
	Value propertyValue `json:"value"`
}

// propertyValue has the fields of olm.package, olm.gvk and olm.csv.metadata.
type propertyValue struct {
	PackageName string `json:"packageName,omitempty"`
	Group       string `json:"group,omitempty"`
	Kind        string `json:"kind,omitempty"`
	Version     string `json:"version,omitempty"`

	Annotations     map[string]string             `json:"annotations,omitempty"`
	Labels          map[string]string             `json:"labels,omitempty"`
	CRDDescriptions olm.CustomResourceDefinitions `json:"crdDescriptions,omitzero"`
	Description     string                        `json:"description,omitempty"`
	DisplayName     string                        `json:"displayName,omitempty"`
	InstallModes    []olm.InstallMode             `json:"installModes,omitempty"`
	Keywords        []string                      `json:"keywords,omitempty"`
	Links           []olm.AppLink                 `json:"links,omitempty"`
	Maturity        string                        `json:"maturity,omitempty"`
	MinKubeVersion  string                        `json:"minKubeVersion,omitempty"`
	Provider        olm.AppLink                   `json:"provider,omitzero"`
}

// catalog lists this release alone.
func (s *source) catalog() (files, error) {
	csv, err := s.csv()
	if err != nil {
		return nil, err
	}
	content, err := documents(
		blob{Schema: "olm.package", Name: names.Binary, DefaultChannel: channel, Description: csv.Annotations["description"], Icon: &csv.Spec.Icon[0]},
		blob{Schema: "olm.channel", Name: channel, Package: names.Binary, Entries: []channelEntry{{Name: csv.Name, SkipRange: skipRange()}}},
		blob{
			Schema: "olm.bundle", Name: csv.Name, Package: names.Binary, Image: s.bundleImage, Properties: s.properties(csv),
			RelatedImages: append([]olm.RelatedImage{{Name: "bundle", Image: s.bundleImage}}, csv.Spec.RelatedImages...),
		},
	)
	return files{"catalog/" + names.Binary + "/catalog.yaml": content}, err
}

func (s *source) properties(csv *olm.ClusterServiceVersion) []property {
	properties := []property{{"olm.package", propertyValue{PackageName: names.Binary, Version: version.Version}}}
	for _, crd := range s.crds {
		properties = append(properties, property{"olm.gvk", propertyValue{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind, Version: crd.version().Name}})
	}
	spec := csv.Spec
	// The console shows this before the bundle is pulled.
	return append(properties, property{"olm.csv.metadata", propertyValue{
		Annotations: csv.Annotations, Labels: csv.Labels, CRDDescriptions: spec.CustomResourceDefinitions,
		Description: spec.Description, DisplayName: spec.DisplayName, InstallModes: spec.InstallModes, Keywords: spec.Keywords,
		Links: spec.Links, Maturity: spec.Maturity, MinKubeVersion: spec.MinKubeVersion, Provider: spec.Provider,
	}})
}
