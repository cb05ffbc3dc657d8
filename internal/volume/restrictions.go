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

// checkInlineRegions keeps a pod's author from choosing a host by way of a region, which becomes part of the names
// of Amazon's S3 and STS. With dots it can spell the name of anybody's load balancer under amazonaws.com.
func (p *parser) checkInlineRegions() error {
	v := p.volume
	asksAmazonSTS := v.STSEndpoint == "" && (v.PodIdentity || v.Leases() && v.OnAWS())
	if !p.source.Inline || v.Endpoint != "" && !asksAmazonSTS {
		return nil
	}
	regions := []string{v.Region, v.STSRegion}
	if parts := strings.Split(v.Bucket, ":"); len(parts) > 3 {
		regions = append(regions, parts[3])
	}
	for _, region := range regions {
		if strings.Contains(region, ".") && region != p.source.S3.Region {
			return fmt.Errorf("the region %.80q has a dot, which none of Amazon's has; give a region such as us-east-1", region)
		}
	}
	return nil
}
