package volume

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// staysPut ends all advice that would point a volume elsewhere.
const staysPut = " (files that the volume already has do not move with it, so copy them first)"

// optionBreak matches what a person may have meant for the end of an option.
var optionBreak = regexp.MustCompile(`[,;]\s*|\s+`)

// swallowedOption returns the end of a free-text value that looks like further options, or "".
// sure is true if that follows a slash, where no name of a directory would have it.
func swallowedOption(value string) (tail string, sure bool) {
	for _, at := range optionBreak.FindAllStringIndex(value, -1) {
		rest := strings.TrimSuffix(value[at[1]:], "/")
		word, after := cutFunc(rest, endsName)
		afterSlash, punctuated := strings.HasSuffix(value[:at[0]], "/"), strings.ContainsAny(value[at[0]:at[1]], ",;")
		// A plain word such as "cache" is as likely to be part of a name.
		optionLike := strings.ContainsAny(word, "-_") || strings.HasPrefix(after, "=")
		named := startsWithOption(rest) || optionLike && nearestOption(word) != ""
		if rest != "" && (afterSlash && punctuated || named && (afterSlash || punctuated || optionLike)) {
			return rest, afterSlash
		}
	}
	return "", false
}

// checkFreeText tells of options that have become part of another's value, and so have no effect.
func (p *parser) checkFreeText() error {
	for _, option := range p.options {
		// The provisioner's prefix is never typed as an option.
		if known, _ := lookUp(option.Name); known.kind != kindText || option.Name == "prefix" && p.source.Provisioned {
			continue
		}
		tail, sure := swallowedOption(option.Value)
		if tail == "" {
			continue
		}
		text := fmt.Sprintf("%.80q is read as part of the value of mount option %q, and has no effect as an option; write each option as a list entry of its own", tail, option.Name)
		switch {
		case option.Name != "prefix":
			p.warn("%s%s", text, adviceFor(tail))
		case sure:
			p.doubtPrefix(text, option.Value)
		default:
			p.warn("%s%s, or leave it if that prefix is meant", text, staysPut)
		}
	}
	return nil
}

// adviceFor adds the caution to advice about options, if they say where the volume points.
func adviceFor(options string) string {
	if text := squash(options); strings.Contains(text, "prefix") || strings.Contains(text, "endpoint") {
		return staysPut
	}
	return ""
}

// doubtPrefix keeps a new volume from a prefix that nobody means. Files may be there all the same, so it
// names a way to reach them: a prefix in bucketName is taken letter for letter.
func (p *parser) doubtPrefix(text, prefix string) {
	bucket := p.attributes[AttributeBucketName]
	if IsARN(bucketOf(bucket)) {
		p.warn("%s%s", text, staysPut) // An ARN has no such form.
		return
	}
	if _, path, isURI := cutS3URI(bucket); isURI && path != "" {
		return
	}
	p.mistake("%s%s, or, to keep files that are under that very prefix, replace the option with the attribute %s: %q",
		text, staysPut, AttributeBucketName, LiteralURI(bucketOf(bucket), prefix))
}

// LiteralURI is the value of bucketName that mounts a prefix exactly as it is written.
func LiteralURI(bucket, prefix string) string { return "s3://" + bucket + "/" + prefix }

func cutS3URI(text string) (bucket, path string, ok bool) {
	scheme, rest, found := strings.Cut(text, "://")
	if !found || !strings.EqualFold(scheme, "s3") {
		return "", "", false
	}
	bucket, path, _ = strings.Cut(rest, "/")
	return bucket, path, true
}

// plainBucketARN is how policies and consoles name a bucket. No engine takes it for one.
var plainBucketARN = regexp.MustCompile(`^arn:[a-z-]+:s3:::([^/]+)/?$`)

// bucketOf returns the bucket that a value of bucketName names.
func bucketOf(text string) string {
	if bucket, _, isURI := cutS3URI(text); isURI {
		return bucket
	}
	return plainBucketARN.ReplaceAllString(text, "$1")
}

// PlainBucket returns the name in a URI or an ARN that stands for a whole bucket, and any other text as it is.
func PlainBucket(text string) string {
	if _, path, _ := cutS3URI(text); path != "" {
		return text
	}
	return bucketOf(text)
}

// readPrefix returns what the option prefix means in the bucket.
func (p *parser) readPrefix(bucket, written string) string {
	named, path, isURI := cutS3URI(written)
	switch {
	case isURI && named == bucket:
		p.volume.FormerPrefix = written
		p.warn("prefix %q is read as %q, unless the bucket has objects under that whole text, as an earlier release stored them; give only the part after the bucket's name%s",
			written, path, staysPut)
		written = path
	case isURI:
		p.doubtPrefix(fmt.Sprintf("prefix %q names another bucket than %q; put the whole URI in %s", written, bucket, AttributeBucketName), written)
	}
	if hasDots(written) {
		p.doubtPrefix(fmt.Sprintf(`prefix %q has a "." or ".." part, which some stores resolve and others keep, so files can go where no listing shows them; write the prefix without it`, written), written)
	}
	return written
}

func hasDots(prefix string) bool {
	return slices.ContainsFunc(strings.Split(prefix, "/"), func(part string) bool { return part == "." || part == ".." })
}

// notLiteral matches what is seldom meant as part of a key: a wildcard, a Windows path, a variable, or a character that cannot be seen.
var notLiteral = regexp.MustCompile(`[*\\\p{Cf}]|\$[{(]|\{\{`)

// checkPrefixText warns of a prefix that is valid, but under which few buckets have anything.
func (p *parser) checkPrefixText(prefix string) {
	if odd := notLiteral.FindString(prefix); odd != "" && !p.source.Provisioned {
		p.warn("prefix %q has %+q, which is taken letter for letter; write the prefix as the bucket's keys begin%s", prefix, odd, staysPut)
	}
	parts := strings.FieldsFunc(prefix, func(r rune) bool { return r == '/' })
	switch plain := withSlash(strings.Join(parts, "/")); {
	case plain == prefix || strings.Contains(prefix, "://"):
	case plain == "":
		p.warn("prefix %q is not the top of the bucket, but the keys that start with a slash; to mount the whole bucket, give no prefix%s", prefix, staysPut)
	default:
		p.warn("prefix %q starts with a slash or has two in a row, which keys seldom do; did you mean %q?%s", prefix, plain, staysPut)
	}
}

// UseFormerPrefix points the volume at its FormerPrefix, which has turned out to hold objects.
func (v *Volume) UseFormerPrefix() error {
	if Traits(v.Engine).honours != nil {
		return fmt.Errorf("the bucket has objects under the whole text of prefix %q, which the %s engine cannot mount; use the attribute engine: mountpoint, or move them to %q",
			v.FormerPrefix, v.Engine, v.Prefix)
	}
	v.Prefix = v.FormerPrefix
	return nil
}
