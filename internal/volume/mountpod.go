package volume

import (
	"fmt"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Cache is a mount pod's cache volume. One of EmptyDir and Ephemeral is set.
type Cache struct {
	EmptyDir  *corev1.EmptyDirVolumeSource
	Ephemeral *EphemeralCache
	// MaxMiB bounds what the engine keeps there. When it is nil, the free space does.
	MaxMiB *int64
}

// HowToEnlarge names the setting that gives the cache more room. own is false where the cache, or the lack of one, is on the node's disk.
func (c *Cache) HowToEnlarge() (fix string, own bool) {
	switch {
	case c != nil && c.Ephemeral != nil:
		return "raise the attribute " + attributeCacheRequest, true
	case c != nil && c.EmptyDir.Medium == corev1.StorageMediumMemory:
		return "raise the attribute " + attributeCacheSizeLimit, true
	}
	return fmt.Sprintf("free space on the node's disk, or give it a disk of its own with the attributes %s: ephemeral, %s and %s", attributeCache, attributeCacheClass, attributeCacheRequest), false
}

// EphemeralCache describes a generic ephemeral volume.
type EphemeralCache struct {
	StorageClassName string
	Request          resource.Quantity
}

// The engine sees the node's whole disk under an emptyDir, and the kubelet evicts a pod that
// passes the limit, so the engine is told to stay below it.
const cachePercentOfLimit = 95

func (p *parser) cache() error {
	kind, err := p.choice(attributeCache, "emptyDir", "ephemeral")
	if err != nil {
		return err
	}
	if p.options.takeFlag("cache") {
		if kind != "" {
			return fmt.Errorf(`the cache is set by both the mount option "cache" and the attribute %q; remove the option`, attributeCache)
		}
		kind = "emptyDir"
	}
	cache := &Cache{}
	// An engine that cannot honour the option refuses it later.
	if Traits(p.volume.Engine).Honours(Option{Name: "max-cache-size"}) {
		if size, ok := p.options.takeNumber("max-cache-size", 10); ok {
			cache.MaxMiB = &size
		}
	}
	p.warnUnless(kind, "emptyDir", attributeCacheSizeLimit, attributeCacheMedium)
	p.warnUnless(kind, "ephemeral", attributeCacheClass, attributeCacheRequest)
	switch {
	case kind == "emptyDir":
		p.volume.Cache = cache
		return p.emptyDirCache(cache)
	case kind == "ephemeral":
		p.volume.Cache = cache
		return p.ephemeralCache(cache)
	case cache.MaxMiB != nil:
		return fmt.Errorf(`mount option "max-cache-size" needs a cache; set the attribute %s: emptyDir`, attributeCache)
	}
	return nil
}

func (p *parser) warnUnless(kind, needed string, attributes ...string) {
	for _, name := range attributes {
		if kind != needed && p.attributes[name] != "" {
			p.warn("attribute %q is ignored; it needs the attribute %s: %s", name, attributeCache, needed)
		}
	}
}

func (p *parser) emptyDirCache(cache *Cache) error {
	medium, err := p.choice(attributeCacheMedium, string(corev1.StorageMediumMemory))
	if err != nil {
		return fmt.Errorf("%w, or leave it empty for the node's disk", err)
	}
	limit, err := p.quantity(attributeCacheSizeLimit)
	if err != nil {
		return err
	}
	cache.EmptyDir = &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMedium(medium), SizeLimit: limit}
	if limit == nil || limit.IsZero() {
		return nil
	}
	if cache.MaxMiB != nil && *cache.MaxMiB > limit.Value()/mib {
		return fmt.Errorf(`mount option "max-cache-size" is %d MiB, more than the %s of attribute %q; lower it or raise the limit`,
			*cache.MaxMiB, limit, attributeCacheSizeLimit)
	}
	safe := int64(limit.AsApproximateFloat64() * cachePercentOfLimit / 100 / mib)
	if medium == "" && (cache.MaxMiB == nil || *cache.MaxMiB > safe) {
		cache.MaxMiB = &safe
	}
	return nil
}

func (p *parser) ephemeralCache(cache *Cache) error {
	class := p.attributes[attributeCacheClass]
	request, err := p.quantity(attributeCacheRequest)
	if err != nil {
		return err
	}
	if class == "" || request == nil || request.IsZero() {
		return fmt.Errorf("an ephemeral cache needs a class and a size; set the attributes %q and %q", attributeCacheClass, attributeCacheRequest)
	}
	cache.Ephemeral = &EphemeralCache{StorageClassName: class, Request: *request}
	return p.checkObjectName(attributeCacheClass)
}

// quantity returns nil when the attribute is not set.
func (p *parser) quantity(name string) (*resource.Quantity, error) {
	value := p.attributes[name]
	if value == "" {
		return nil, nil
	}
	quantity, err := parseQuantity(value)
	if err == nil && quantity.Sign() >= 0 {
		p.checkUnit(name, quantity)
		return &quantity, nil
	}
	example := "500m, 512Mi or 2Gi"
	corrected := strings.TrimSuffix(strings.ReplaceAll(value, " ", ""), "B")
	if quantity, err := parseQuantity(corrected); err == nil && quantity.Sign() >= 0 {
		example = corrected
	}
	return nil, fmt.Errorf("attribute %q is %q; give a quantity such as %s", name, value, example)
}

// checkUnit warns of a size such as 512m, which to Kubernetes is half a byte.
func (p *parser) checkUnit(name string, quantity resource.Quantity) {
	if name == attributeRequestsCPU || name == attributeLimitsCPU || quantity.IsZero() || quantity.CmpInt64(mib) >= 0 {
		return
	}
	value := p.attributes[name]
	p.warn(`attribute %q is %q, which is less than 1 MiB: a bare number is bytes, and "m" is thousandths of a byte; did you mean %sMi?`,
		name, value, strings.TrimRightFunc(value, unicode.IsLetter))
}

func (p *parser) checkObjectName(attribute string) error {
	if name := p.attributes[attribute]; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("attribute %q is %q; give an object's name, of lower-case letters, digits, dots and dashes", attribute, name)
	}
	return nil
}

func (p *parser) mountPod() error {
	p.volume.ServiceAccountName = p.attributes[attributeServiceAccount]
	if err := p.checkObjectName(attributeServiceAccount); err != nil {
		return err
	}
	if err := p.resource(corev1.ResourceCPU, attributeRequestsCPU, attributeLimitsCPU); err != nil {
		return err
	}
	return p.resource(corev1.ResourceMemory, attributeRequestsMemory, attributeLimitsMemory)
}

func (p *parser) resource(name corev1.ResourceName, requestAttribute, limitAttribute string) error {
	request, err := p.quantity(requestAttribute)
	if err != nil {
		return err
	}
	limit, err := p.quantity(limitAttribute)
	if err != nil {
		return err
	}
	if request != nil && limit != nil && request.Cmp(*limit) > 0 {
		return fmt.Errorf("attribute %q (%s) is more than %q (%s); lower it or raise the limit", requestAttribute, request, limitAttribute, limit)
	}
	setQuantity(&p.volume.Resources.Requests, name, request)
	setQuantity(&p.volume.Resources.Limits, name, limit)
	return nil
}

func setQuantity(list *corev1.ResourceList, name corev1.ResourceName, quantity *resource.Quantity) {
	if quantity == nil {
		return
	}
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[name] = *quantity
}
