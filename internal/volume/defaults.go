package volume

import (
	"slices"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// AttributeDefaultMountOptions set to "true" adds each default option that the volume does not name itself.
const AttributeDefaultMountOptions = "defaultMountOptions"

// defaultOptions let any uid write, overwrite and delete, on every engine.
var defaultOptions = Options{{Name: "allow-delete"}, {Name: "allow-overwrite"}, {Name: "allow-other"}, {"dir-mode", "777"}, {"file-mode", "666"}}

// addDefaults comes while a flag that is turned off is still among the options, so that it stays off.
func (p *parser) addDefaults() error {
	wanted, err := p.boolean(AttributeDefaultMountOptions, false)
	unnamed := slices.DeleteFunc(slices.Clone(defaultOptions), func(o Option) bool { return p.options.Has(o.Name) })
	switch {
	case wanted:
		p.options = append(p.options, unnamed...)
	case p.attributes[AttributeDefaultMountOptions] == "":
		p.missingDefaults = unnamed
	}
	return err
}

// MissingDefaults lists the default options of which a volume says nothing, neither in its options nor
// with AttributeDefaultMountOptions. It leaves out what a read-only volume has no use for. Parse reports bad input.
func MissingDefaults(source v1alpha1.MountSource) []string {
	p := &parser{source: source, volume: &Volume{}}
	if p.readAttributes() != nil || p.readOptions() != nil {
		return nil
	}
	var missing []string
	for _, option := range p.missingDefaults {
		if !p.options.Has("read-only") || option.Name == "allow-other" {
			missing = append(missing, option.Argument()[len("--"):])
		}
	}
	return missing
}
