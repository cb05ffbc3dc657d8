package volume

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// The volume attributes.
const (
	AttributeBucketName           = "bucketName"
	AttributeEngine               = "engine"
	AttributeStoreGuard           = "storeGuard"
	AttributeAuthenticationSource = "authenticationSource"
	AttributeSTSRegion            = "stsRegion"
	AttributeSTSEndpoint          = "stsEndpoint"
	// AttributeMountOptions holds the options of an inline volume, which has no field for them.
	AttributeMountOptions = "mountOptions"

	attributeCache          = "cache"
	attributeCacheSizeLimit = "cacheEmptyDirSizeLimit"
	attributeCacheMedium    = "cacheEmptyDirMedium"
	attributeCacheClass     = "cacheEphemeralStorageClassName"
	attributeCacheRequest   = "cacheEphemeralStorageResourceRequest"
	attributeServiceAccount = "mountpointPodServiceAccountName"
	attributeRequestsCPU    = "mountpointContainerResourcesRequestsCpu"
	attributeRequestsMemory = "mountpointContainerResourcesRequestsMemory"
	attributeLimitsCPU      = "mountpointContainerResourcesLimitsCpu"
	attributeLimitsMemory   = "mountpointContainerResourcesLimitsMemory"
	attributeEnvPrefix      = "mountpointEnv."
	attributeHTTPSProxy     = attributeEnvPrefix + "HTTPS_PROXY"
	attributeNoProxy        = attributeEnvPrefix + "NO_PROXY"
)

// Limits on a volume's text.
const (
	MaxAttributes      = 64
	MaxAttributeLength = 4096
	MaxOptions         = 64
	MaxOptionLength    = 2048
)

var knownAttributes = []string{
	AttributeBucketName, AttributeEngine, AttributeStoreGuard, AttributeAuthenticationSource,
	AttributeSTSRegion, AttributeSTSEndpoint, AttributeMountOptions,
	AttributeRoleARN, AttributeScopeCredentials,
	attributeCache, attributeCacheSizeLimit, attributeCacheMedium, attributeCacheClass, attributeCacheRequest,
	attributeServiceAccount, attributeRequestsCPU, attributeRequestsMemory, attributeLimitsCPU, attributeLimitsMemory,
	attributeHTTPSProxy, attributeNoProxy,
	AttributeReadAhead, AttributePreload, AttributeKeepMounted,
	AttributeDefaultMountOptions, AttributeRenameByCopy,
	AttributeCountUsage, AttributeEnforceSize,
}

// AttributeNames lists the attributes that a volume can have.
func AttributeNames() []string { return slices.Clone(knownAttributes) }

// readAttributes files each attribute under its proper name.
func (p *parser) readAttributes() error {
	written := p.source.Attributes
	if len(written) > MaxAttributes {
		return fmt.Errorf("the volume has %d attributes, and the limit is %d; remove some", len(written), MaxAttributes)
	}
	p.attributes = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(written)) {
		value := strings.TrimSpace(written[key])
		if len(key)+len(value) > MaxAttributeLength {
			return fmt.Errorf("attribute %.40q is longer than the limit of %d bytes; shorten it", key, MaxAttributeLength)
		}
		name := properName(key)
		if name == "" {
			if err := p.unknownAttribute(key); err != nil {
				return err
			}
			continue
		}
		if name != AttributeMountOptions && strings.ContainsFunc(value, unicode.IsControl) {
			return fmt.Errorf("attribute %q holds a line break or another control character; write it on one line", key)
		}
		if earlier, ok := p.attributes[name]; ok && earlier != value {
			return fmt.Errorf("attribute %q is given twice, in different spellings and with different values; keep only %q", name, name)
		}
		if name != key {
			p.warn("attribute %q is read as %q; write it that way", key, name)
		}
		p.attributes[name] = value
	}
	return nil
}

// NamesBucket reports whether key is a spelling of the attribute bucketName.
func NamesBucket(key string) bool { return properName(key) == AttributeBucketName }

// properName returns the attribute that key spells, in any letter case and with any dashes or underscores.
func properName(key string) string {
	for _, name := range knownAttributes {
		if squash(name) == squash(key) {
			return name
		}
	}
	return ""
}

func squash(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

func (p *parser) unknownAttribute(key string) error {
	hint := attributeHint(key)
	switch {
	case p.source.Inline:
		return fmt.Errorf("attribute %q is not allowed on an inline volume, which takes %s%s",
			key, strings.Join(inlineAttributes, ", "), cmp.Or(hint, "; remove it"))
	case strings.HasPrefix(squash(key), squash(attributeEnvPrefix)):
		return fmt.Errorf("attribute %q is not allowed: only %s and %s can be set; remove it", key, attributeHTTPSProxy, attributeNoProxy)
	case strings.HasPrefix(key, "csi.storage.k8s.io/"), strings.HasPrefix(key, "storage.kubernetes.io/"),
		strings.HasPrefix(key, names.Prefix):
		return nil
	}
	p.warn("unknown attribute %q is ignored%s", key, hint)
	return nil
}

// Nearest returns the known name that a mistyped one most likely stands for, or "".
func Nearest(typed string, known []string) string {
	typed = squash(typed)
	best, bestDistance := "", max(2, len(typed)/3)+1
	for _, name := range known {
		distance := levenshtein.ComputeDistance(typed, squash(name))
		if len(typed) >= 5 && strings.Contains(squash(name), typed) {
			distance = min(distance, 2)
		}
		if distance < bestDistance && distance < len(typed) {
			best, bestDistance = name, distance
		}
	}
	return best
}

func didYouMean(typed string, known []string) string {
	if name := Nearest(typed, known); name != "" {
		return fmt.Sprintf("; did you mean %q?", name)
	}
	return ""
}

// choice returns an attribute's value in its proper spelling, or "" when it is not set.
func (p *parser) choice(name string, choices ...string) (string, error) {
	value := p.attributes[name]
	if value == "" {
		return "", nil
	}
	for _, choice := range choices {
		if strings.EqualFold(choice, value) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("attribute %q is %q; use %s", name, value, strings.Join(choices, " or "))
}

// boolean returns an attribute's value, or unset.
func (p *parser) boolean(name string, unset bool) (bool, error) {
	text := p.attributes[name]
	if text == "" {
		return unset, nil
	}
	value, err := strconv.ParseBool(strings.ToLower(text))
	if err != nil {
		return false, fmt.Errorf(`attribute %q is %q; use "true" or "false"`, name, text)
	}
	return value, nil
}

func (p *parser) identity() error {
	source, err := p.choice(AttributeAuthenticationSource, "driver", "pod", "secret")
	if err != nil {
		return err
	}
	v := p.volume
	v.PodIdentity, v.DriverIdentity = source == "pod", source == "driver"
	v.Anonymous = p.options.takeFlag("no-sign-request")
	switch {
	case source == "secret" && p.source.SecretRef == nil:
		return fmt.Errorf(`attribute %q is "secret", but the volume names no Secret; set nodePublishSecretRef`, AttributeAuthenticationSource)
	case p.source.Inline && (v.DriverIdentity || !v.PodIdentity && !v.Anonymous && p.source.SecretRef == nil):
		return fmt.Errorf("an inline volume cannot use the driver's identity; set nodePublishSecretRef, or the attribute %s: pod", AttributeAuthenticationSource)
	}
	if v.STSRegion = p.attributes[AttributeSTSRegion]; !onlyOf(v.STSRegion, "._-") {
		return fmt.Errorf("attribute %q is %q; give a region such as us-east-1", AttributeSTSRegion, v.STSRegion)
	}
	v.STSEndpoint = cmp.Or(p.attributes[AttributeSTSEndpoint], p.source.S3.STSEndpoint)
	if err := checkURL(v.STSEndpoint); err != nil {
		return fmt.Errorf("attribute %q %w", AttributeSTSEndpoint, err)
	}
	return nil
}

// onlyOf reports whether s has nothing but ASCII letters, digits and the given punctuation.
func onlyOf(s, punctuation string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(punctuation, r)
	})
}
