package class

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// DataPrefix is where a claim's own bucket is mounted, which keeps the proof of ownership out of reach.
const DataPrefix = "data/"

// maxPrefixLength leaves room for file names in S3's keys of 1,024 bytes.
const maxPrefixLength = 512

// Location is the storage that was made for one volume.
type Location struct {
	Bucket string
	// Prefix ends in a slash. It is empty if the whole bucket is the volume's.
	Prefix string
}

// OwnBucket reports whether the bucket was made for the volume.
func (l Location) OwnBucket() bool { return l.Prefix == "" }

// MountPrefix is the prefix that workloads see. It is never empty.
func (l Location) MountPrefix() string {
	if l.OwnBucket() {
		return DataPrefix
	}
	return l.Prefix
}

func (l Location) String() string { return "s3://" + l.Bucket + "/" + l.Prefix }

func (c *Class) locate(claim *corev1.PersistentVolumeClaim) (Location, error) {
	parameter, check := ParameterPrefixTemplate, checkPrefix
	if c.Bucket == "" {
		parameter, check = ParameterBucketTemplate, checkBucketName
	}
	name, err := expand(c.template, claim, variableVolume, variableNamespace, variableClaim)
	if err != nil {
		return Location{}, fmt.Errorf("in the parameter %q, %w", parameter, err)
	}
	if err := check(name); err != nil {
		return Location{}, fmt.Errorf("the parameter %q gives %q, but %w", parameter, name, err)
	}
	if c.Bucket == "" {
		return Location{Bucket: name}, nil
	}
	return Location{Bucket: c.Bucket, Prefix: strings.TrimSuffix(name, "/") + "/"}, nil
}

// checkPrefix accepts only prefixes with one spelling, since some stores read keys as paths.
func checkPrefix(prefix string) error {
	if strings.Trim(prefix, "/ ") == "" {
		return errors.New("an empty prefix is the whole bucket; use a template such as ${pvc.namespace}/${pv.name}")
	}
	prefix = strings.TrimSuffix(prefix, "/")
	if len(prefix) > maxPrefixLength {
		return fmt.Errorf("a prefix has at most %d bytes; shorten the template or the claim's name", maxPrefixLength)
	}
	return checkPrefixParts(prefix)
}

func checkPrefixParts(prefix string) error {
	for part := range strings.SplitSeq(prefix, "/") {
		switch {
		case part == "":
			return errors.New("a prefix cannot start with a slash or have two in a row; remove the extra one")
		case part[0] == '.':
			return errors.New("no part of a prefix can start with a dot; remove it")
		case part != strings.TrimSpace(part):
			return errors.New("no part of a prefix can start or end with a space; remove it")
		case strings.ContainsFunc(part, func(r rune) bool { return r == '\\' || r == unicode.ReplacementChar || !unicode.IsPrint(r) }):
			return errors.New("a prefix cannot hold a backslash or an unprintable character; remove it")
		}
	}
	return nil
}

func checkBucketName(name string) error {
	if len(name) < 3 || len(name) > 63 {
		return errors.New("a bucket's name has 3 to 63 characters; change the template or the claim's name")
	}
	if _, err := netip.ParseAddr(name); err == nil || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return errors.New("a bucket's name has only lower-case letters, digits, dots and hyphens, starts and ends with a letter or digit, and is no IP address; change the template or the claim's name")
	}
	if suffix := reservedSuffix(name); suffix != "" {
		return fmt.Errorf("S3 reserves names that end in %q; change the template or the claim's name", suffix)
	}
	return nil
}

// reservedSuffix returns the ending, if any, for which S3 clients send a bucket's requests to another host.
// A claim's author can choose the ending.
func reservedSuffix(name string) string {
	for _, suffix := range []string{"-s3alias", "--ol-s3", "--op-s3", ".mrap", "--x-s3", "--xa-s3", "--table-s3"} {
		if strings.HasSuffix(name, suffix) {
			return suffix
		}
	}
	return ""
}
