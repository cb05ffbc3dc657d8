package volume

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// inlineAttributes leaves out all that would point a mount pod at another address, or spend
// resources outside the author's quota.
var inlineAttributes = []string{
	AttributeBucketName, AttributeMountOptions, AttributeAuthenticationSource, AttributeSTSRegion, AttributeEngine,
	AttributeDefaultMountOptions, AttributeRenameByCopy, AttributeRoleARN, AttributeScopeCredentials,
}

func (p *parser) checkInline() error {
	if !p.source.Inline {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(p.attributes)) {
		if !slices.Contains(inlineAttributes, name) {
			return fmt.Errorf("attribute %q is not allowed on an inline volume, which takes %s; remove it, or use a PersistentVolume",
				name, strings.Join(inlineAttributes, ", "))
		}
	}
	for _, option := range p.options {
		if known, _ := lookUp(option.Name); !known.inline {
			return fmt.Errorf("mount option %q is not allowed on an inline volume; remove it, or use a PersistentVolume%s",
				option.Name, didYouMean(option.Name, optionNames(func(o knownOption) bool { return o.inline })))
		}
	}
	return nil
}
