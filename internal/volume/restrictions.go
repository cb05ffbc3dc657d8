package volume

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// inlineAttributes leaves out all that would point a mount pod at another address, or spend
// resources outside the author's quota.
var inlineAttributes = []string{
	AttributeBucketName, AttributeMountOptions, AttributeAuthenticationSource, AttributeSTSRegion, AttributeEngine,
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

// checkEngine judges the options that are left for the engine itself.
func (p *parser) checkEngine() error {
	if p.volume.Engine == v1alpha1.EngineRclone {
		return p.checkRclone()
	}
	for _, option := range p.options {
		if _, ok := lookUp(option.Name); !ok {
			p.warn("unknown mount option %q is passed to mount-s3, which may refuse it%s", option.Name, nearestOption(option.Name))
		}
	}
	return nil
}

func (p *parser) checkRclone() error {
	v := p.volume
	for _, option := range p.options {
		switch known, ok := lookUp(option.Name); {
		case !ok:
			return fmt.Errorf("unknown mount option %q: the rclone engine takes only options that it can translate; remove it%s",
				option.Name, nearestOption(option.Name))
		case !known.rclone && option != Option{Name: "upload-checksums", Value: "off"}:
			return fmt.Errorf("the rclone engine cannot honour mount option %q; remove it, or use the attribute engine: mountpoint", option.Name)
		}
	}
	missing := slices.DeleteFunc([]string{"allow-delete", "allow-overwrite"}, p.options.Has)
	switch {
	case !v.ReadOnly && len(missing) > 0:
		return fmt.Errorf("the rclone engine cannot withhold a right from a writable volume; add %s to the mount options, make the volume read-only, or use the attribute engine: mountpoint",
			strings.Join(missing, " and "))
	case IsARN(v.Bucket):
		return errors.New("the rclone engine cannot mount an ARN; give the access point's alias, or use the attribute engine: mountpoint")
	case v.Prefix != "" && path.Clean("/"+v.Prefix)+"/" != "/"+v.Prefix:
		return fmt.Errorf(`the rclone engine cannot mount prefix %q, which has an empty, "." or ".." part; correct it, or use the attribute engine: mountpoint`, v.Prefix)
	}
	if v.Cache != nil && v.Cache.EmptyDir != nil && v.Cache.EmptyDir.SizeLimit != nil {
		p.warn("the cache is not used: rclone keeps whole open files, so it could pass %q and get its pod evicted; use %s: ephemeral, or remove the limit",
			attributeCacheSizeLimit, attributeCache)
		v.Cache = nil
	}
	return nil
}
