// Package class reads this driver's StorageClasses, and describes the PersistentVolumes that are
// made from them. It does no I/O.
package class

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// Parameters that the provisioner reads. All others but the Secret references become volume attributes.
const (
	// ParameterBucket names an existing bucket in which each claim gets a prefix.
	ParameterBucket = "bucket"
	// ParameterPrefixTemplate names a claim's prefix in that bucket.
	ParameterPrefixTemplate = "prefixTemplate"
	// ParameterBucketTemplate names a claim's own bucket.
	ParameterBucketTemplate = "bucketTemplate"
	// ParameterNamespaceSelector is a label selector, in kubectl's syntax, for the claims' namespaces.
	ParameterNamespaceSelector = "namespaceSelector"
)

const (
	optionPrefix    = "prefix"
	defaultTemplate = "${pv.name}"
)

// Class is a parsed StorageClass.
type Class struct {
	// Bucket is the bucket that the claims share. It is empty if each gets its own.
	Bucket string
	// Namespaces selects the namespaces whose claims may use the class. It is empty if all may.
	Namespaces labels.Selector
	// ExistingBuckets is true if each claim names storage that exists.
	ExistingBuckets bool

	source     *storagev1.StorageClass
	template   string
	secrets    map[secretKind]secretTemplate
	attributes map[string]string
}

// Parse reads the provisioner's parameters. Its error names the cause and the fix.
func Parse(source *storagev1.StorageClass) (*Class, error) {
	c := &Class{source: source, attributes: map[string]string{}}
	rest, err := readParameters(source.Parameters)
	if err != nil {
		return nil, err
	}
	for _, parse := range []func(parameters) error{c.parseExisting, c.parseNaming, c.parseNamespaces, c.parseSecrets, c.parseAttributes} {
		if err := parse(rest); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(source.MountOptions, isPrefixOption) {
		return nil, fmt.Errorf("the mount option %q is set for each claim by the provisioner; remove it, and use the parameter %q to choose prefixes",
			optionPrefix, ParameterPrefixTemplate)
	}
	// What fails for a claim with short, plain names is a fault of the class.
	if _, err := c.Volume(sampleClaim()); err != nil {
		return nil, err
	}
	return c, nil
}

// Validate checks a class as Parse does, and then the volumes that it would make.
func Validate(source *storagev1.StorageClass, spec *v1alpha1.MountpointClusterSpec) (warnings []string, err error) {
	c, err := Parse(source)
	if err != nil {
		return nil, err
	}
	pv, err := c.Volume(sampleClaim())
	if err != nil {
		return nil, err
	}
	parsed, err := volume.Parse(volume.SourceOfPV(pv, spec))
	if err != nil {
		return nil, err
	}
	if err := parsed.CheckNew(); err != nil {
		return nil, err
	}
	warnings = parsed.Warnings
	if dropped := volume.MissingDefaults(volume.SourceOfPV(pv, spec)); len(dropped) > 0 {
		warnings = append(warnings, fmt.Sprintf(`mountOptions replace the defaults, so pods can be refused for lack of %s; set the parameter %s: "true" to keep them, or "false" if this is meant`,
			strings.Join(dropped, ", "), volume.AttributeDefaultMountOptions))
	}
	unique := strings.Contains(c.template, "${"+variableVolume+"}") ||
		strings.Contains(c.template, "${"+variableNamespace+"}") && strings.Contains(c.template, "${"+variableClaim+"}")
	if !unique {
		warnings = append(warnings, fmt.Sprintf("the template %q can give two claims one name, and the second is then refused; add ${%s}", c.template, variableVolume))
	}
	return warnings, nil
}

// parameters are those that no step of Parse has taken yet.
type parameters map[string]string

func (p parameters) take(key string) (value string, found bool) {
	value, found = p[key]
	delete(p, key)
	return value, found
}

func (c *Class) parseNaming(p parameters) error {
	bucket, shared := p.take(ParameterBucket)
	prefixTemplate, hasPrefixTemplate := p.take(ParameterPrefixTemplate)
	bucketTemplate, hasBucketTemplate := p.take(ParameterBucketTemplate)
	c.Bucket, c.template = bucket, defaultTemplate
	switch {
	case shared && bucket == "":
		return errors.New(`the parameter "bucket" is empty; name an existing bucket, or remove the parameter to give each claim a new one`)
	case shared && strings.Contains(bucket, "/") && !strings.HasPrefix(bucket, "arn:"):
		return fmt.Errorf(`the parameter "bucket" is %q; give the bucket's name alone, and put any path in "prefixTemplate"`, bucket)
	case shared && hasBucketTemplate:
		return errors.New(`the parameters "bucket" and "bucketTemplate" exclude each other; keep "bucket" for a prefix per claim, or "bucketTemplate" for a bucket per claim`)
	case !shared && hasPrefixTemplate:
		return errors.New(`the parameter "prefixTemplate" needs the parameter "bucket"; name the bucket that holds the prefixes, or use "bucketTemplate" for a bucket per claim`)
	case hasPrefixTemplate:
		c.template = prefixTemplate
	case hasBucketTemplate:
		c.template = bucketTemplate
	}
	return nil
}

func (c *Class) parseNamespaces(p parameters) (err error) {
	text, _ := p.take(ParameterNamespaceSelector)
	if c.Namespaces, err = labels.Parse(text); err != nil {
		return fmt.Errorf(`the parameter %q is not a label selector such as "team=a,stage in (test,prod)": %w`, ParameterNamespaceSelector, err)
	}
	return nil
}

func (c *Class) parseAttributes(p parameters) error {
	p.take(reservedPrefix + "fstype") // Charts set it by habit, and it means nothing for a bucket.
	own := []string{ParameterBucket, ParameterPrefixTemplate, ParameterBucketTemplate, ParameterNamespaceSelector, ParameterExistingBuckets}
	for _, key := range slices.Sorted(maps.Keys(p)) {
		// Taken for an attribute, a misspelt parameter would silently put data elsewhere or lift a limit.
		meant := volume.Nearest(key, slices.Concat(own, volume.AttributeNames()))
		switch {
		case c.Bucket == "" && misspellsBucketName(key):
			return fmt.Errorf("the parameter %q is unknown; write %q", key, ParameterBucket)
		case key == volume.AttributeTeam:
			return fmt.Errorf("the attribute %q is set for each claim by the provisioner; use the parameter %q", key, ParameterExistingBuckets)
		case slices.Contains(own, meant):
			return fmt.Errorf("the parameter %q is unknown; write %q", key, meant)
		case key == optionPrefix:
			return fmt.Errorf("the parameter %q is unknown; use %q to choose prefixes", key, ParameterPrefixTemplate)
		case strings.HasPrefix(key, reservedPrefix):
			return fmt.Errorf("the parameter %q is unknown, and names that start with %q are reserved; correct or remove it", key, reservedPrefix)
		}
		c.attributes[key] = p[key]
	}
	return nil
}

// isPrefixOption knows the plain spellings. The volume's parser refuses a second prefix in any other.
func isPrefixOption(option string) bool {
	name, _, _ := strings.Cut(strings.Replace(strings.TrimLeft(option, "- "), " ", "=", 1), "=")
	return name == optionPrefix
}

func sampleClaim() *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{}
	claim.Namespace, claim.Name, claim.UID = "ns1", "pvc", sampleUID
	claim.Annotations = map[string]string{AnnotationClaimBucket: "s3://sample/sample/"}
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	return claim
}

const sampleUID = "00000000-0000-0000-0000-000000000000"
