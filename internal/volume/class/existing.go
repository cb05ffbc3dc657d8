package class

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// ParameterExistingBuckets set to "true" makes each claim name storage that exists. Nothing is made or deleted for it.
const ParameterExistingBuckets = "existingBuckets"

// The annotations in which a claim of such a class names its storage.
const (
	AnnotationClaimBucket = names.Prefix + "bucket"
	AnnotationClaimPrefix = names.Prefix + "prefix"
)

// plainBucket also admits the capitals and underscores of old buckets, and of other stores than Amazon's.
var plainBucket = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,253}[A-Za-z0-9]$`)

func (c *Class) parseExisting(p parameters) (err error) {
	text, found := p.take(ParameterExistingBuckets)
	if !found {
		return nil
	}
	if c.ExistingBuckets, err = strconv.ParseBool(strings.ToLower(strings.TrimSpace(text))); err != nil {
		return fmt.Errorf(`the parameter %q is %q; use "true" or "false"`, ParameterExistingBuckets, text)
	}
	for _, other := range []string{ParameterBucket, ParameterPrefixTemplate, ParameterBucketTemplate} {
		if _, found := p[other]; found && c.ExistingBuckets {
			return fmt.Errorf("the parameters %q and %q exclude each other, as each claim names its own bucket; remove one", ParameterExistingBuckets, other)
		}
	}
	return nil
}

// TeamOf returns the namespace whose claim named a volume's bucket, or "" for any other volume.
func TeamOf(pv *corev1.PersistentVolume) string {
	if pv.Spec.CSI == nil {
		return ""
	}
	return pv.Spec.CSI.VolumeAttributes[volume.AttributeTeam]
}

// pointAtExisting completes a volume that gets no finalizer and no note of storage that was made, so no release reclaims it.
func (c *Class) pointAtExisting(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) error {
	uri, err := NamedStorage(claim)
	if err != nil {
		return err
	}
	// The prefix goes into the URI, so that nothing which the claim's author wrote is ever read as a mount option.
	pv.Spec.CSI.VolumeAttributes[volume.AttributeBucketName] = uri
	pv.Spec.CSI.VolumeAttributes[volume.AttributeTeam] = claim.Namespace
	pv.Annotations = map[string]string{AnnotationProvisionedBy: c.source.Provisioner}
	return nil
}

// CheckAnnotations refuses a claim that names storage which it cannot have. Its error is a problem for the claim's author.
func (c *Class) CheckAnnotations(claim *corev1.PersistentVolumeClaim) error {
	if c.ExistingBuckets {
		_, err := NamedStorage(claim)
		return err
	}
	for _, key := range []string{AnnotationClaimBucket, AnnotationClaimPrefix} {
		if strings.TrimSpace(claim.Annotations[key]) != "" {
			return problem.New("", "the claim has the annotation %s, but the StorageClass %q gives only new, empty volumes", key, c.source.Name).
				WithFix(problem.User, `remove the annotation, or create the claim with a class that has %s: "true"`, ParameterExistingBuckets)
		}
	}
	return nil
}

// NamedStorage returns what a claim's annotations name, as s3://BUCKET/PREFIX/ or s3://BUCKET/.
func NamedStorage(claim *corev1.PersistentVolumeClaim) (string, error) {
	if err := checkSpelling(claim.Annotations); err != nil {
		return "", err
	}
	path, _ := cutScheme(volume.PlainBucket(strings.TrimSpace(claim.Annotations[AnnotationClaimBucket])))
	bucket, inURI, _ := strings.Cut(path, "/")
	switch {
	case path == "":
		return "", badAnnotation(AnnotationClaimBucket, "is missing or empty", "set it to the name of a bucket that exists")
	case strings.Contains(path, "://"):
		return "", badAnnotation(AnnotationClaimBucket, "is a URL, and a claim cannot choose its store", "give only the bucket's name")
	case volume.IsARN(bucket) || reservedSuffix(strings.ToLower(bucket)) != "":
		return "", badAnnotation(AnnotationClaimBucket, "is an ARN, an alias or a directory bucket, which can lead to another endpoint",
			"give a plain bucket's name, or ask an admin for a PersistentVolume")
	case !plainBucket.MatchString(bucket):
		return "", badAnnotation(AnnotationClaimBucket, fmt.Sprintf("names the bucket %.80q", bucket),
			"give 3 to 255 letters, digits, dots, hyphens and underscores, with a letter or digit at each end")
	}
	prefix, isURI := cutScheme(claim.Annotations[AnnotationClaimPrefix])
	if isURI {
		var again string
		if again, prefix, _ = strings.Cut(prefix, "/"); again != bucket {
			return "", badAnnotation(AnnotationClaimPrefix, fmt.Sprintf("names the bucket %.80q and not %q", again, bucket), "give the prefix alone")
		}
	}
	prefix, err := cleanPrefix(AnnotationClaimPrefix, prefix)
	if err != nil {
		return "", err
	}
	if inURI, err = cleanPrefix(AnnotationClaimBucket, inURI); err != nil {
		return "", err
	}
	if prefix != "" && inURI != "" && prefix != inURI {
		return "", badAnnotation(AnnotationClaimPrefix, fmt.Sprintf("is %q, but %s has the prefix %q", prefix, AnnotationClaimBucket, inURI), "keep one")
	}
	return "s3://" + bucket + "/" + cmp.Or(prefix, inURI), nil
}

func badAnnotation(key, cause, fix string) error {
	return problem.New("", "the claim's annotation %s %s", key, cause).WithFix(problem.User, "%s", fix)
}

// cutScheme also drops the space around a value.
func cutScheme(text string) (path string, isURI bool) {
	text = strings.TrimSpace(text)
	if scheme, path, found := strings.Cut(text, "://"); found && strings.EqualFold(scheme, "s3") {
		return path, true
	}
	return text, false
}

// cleanPrefix returns a prefix that is empty or ends in a slash.
func cleanPrefix(key, typed string) (string, error) {
	prefix := strings.TrimSuffix(strings.TrimPrefix(typed, "/"), "/")
	switch {
	case prefix == "":
		return "", nil
	case len(prefix) > maxPrefixLength:
		return "", badAnnotation(key, fmt.Sprintf("has a prefix of %d bytes, and the limit is %d", len(prefix), maxPrefixLength), "name a shorter one")
	}
	if err := checkPrefixParts(prefix); err != nil {
		wrong := problem.Read("", err.Error(), "")
		return "", badAnnotation(key, fmt.Sprintf("has the prefix %.80q, but %s", typed, wrong.Cause), wrong.Fix)
	}
	return prefix + "/", nil
}

// checkSpelling keeps a mistyped key from giving a claim the whole bucket in place of one prefix.
func checkSpelling(annotations map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		domain, name, qualified := strings.Cut(key, "/")
		if !qualified {
			name = key
		}
		meant := volume.Nearest(name, []string{ParameterBucket, optionPrefix})
		if _, found := annotations[names.Prefix+meant]; meant != "" && !found && (!qualified || strings.Contains(strings.ToLower(domain), "mountpoint")) {
			return badAnnotation(key, "is unknown", "write "+names.Prefix+meant)
		}
	}
	return nil
}
