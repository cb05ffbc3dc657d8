package volume

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Option is one mount option, spelled as mount-s3 spells it. A flag has no value.
type Option struct {
	Name  string
	Value string
}

// Argument gives the option as one command-line argument, so that its value is never read as a flag.
func (o Option) Argument() string {
	if o.Value == "" {
		return "--" + o.Name
	}
	return "--" + o.Name + "=" + o.Value
}

// Options is a list of mount options.
type Options []Option

// Get returns the value of the named option.
func (o Options) Get(name string) (string, bool) {
	for _, option := range o {
		if option.Name == name {
			return option.Value, true
		}
	}
	return "", false
}

// Has reports whether the named option is set.
func (o Options) Has(name string) bool {
	_, ok := o.Get(name)
	return ok
}

func (o *Options) take(name string) (string, bool) {
	value, ok := o.Get(name)
	*o = slices.DeleteFunc(*o, func(option Option) bool { return option.Name == name })
	return value, ok
}

func (o *Options) takeFlag(name string) bool {
	_, ok := o.take(name)
	return ok
}

// takeNumber is for options whose value has been checked.
func (o *Options) takeNumber(name string, base int) (int64, bool) {
	value, _ := o.take(name)
	n, err := strconv.ParseInt(value, base, 64)
	return n, err == nil
}

// off is the value, while options are being read, of a flag written as "flag=false".
const off = "false"

func (p *parser) readOptions() error {
	entries := p.source.MountOptions
	if text := p.attributes[AttributeMountOptions]; p.source.Inline {
		entries = strings.Split(text, "\n")
	} else if text != "" {
		p.warn("attribute %q is for inline volumes and is ignored here; move its options to the field mountOptions%s", AttributeMountOptions, adviceFor(text))
	}
	for _, entry := range entries {
		if err := p.readEntry(entry); err != nil {
			return err
		}
		if len(entries) > MaxOptions || len(p.options) > MaxOptions {
			return fmt.Errorf("the volume has more than the limit of %d mount options; remove some", MaxOptions)
		}
	}
	if err := p.addDefaults(); err != nil {
		return err
	}
	pathStyle, set := p.options.Get("force-path-style")
	p.volume.PathStyle = set && pathStyle != off || !set && p.source.S3.ForcePathStyle
	p.options = slices.DeleteFunc(p.options, func(o Option) bool {
		known, ok := lookUp(o.Name)
		return ok && known.kind == kindFlag && o.Value == off
	})
	slices.SortStableFunc(p.options, func(a, b Option) int { return cmp.Compare(a.Name, b.Name) })
	return nil
}

// readEntry reads one list entry, which can hold several options.
func (p *parser) readEntry(entry string) error {
	if len(entry) > MaxOptionLength {
		return fmt.Errorf("mount option %.40q is longer than the limit of %d bytes; shorten it", entry, MaxOptionLength)
	}
	entry = strings.TrimSpace(entry)
	if !utf8.ValidString(entry) || strings.ContainsFunc(entry, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		return fmt.Errorf("mount option %.40q holds a line break or another control character; write each option as a list entry of its own", entry)
	}
	for rest := entry; ; {
		if rest = strings.TrimLeftFunc(rest, isSeparator); rest == "" {
			return nil
		}
		option, remainder, err := cutOption(rest)
		if err == nil {
			err = p.add(option)
		}
		if err != nil {
			return err
		}
		rest = remainder
	}
}

func isSeparator(r rune) bool { return r == ',' || unicode.IsSpace(r) }

func endsName(r rune) bool { return isSeparator(r) || r == '=' || r == ':' }

func cutFunc(s string, ends func(rune) bool) (before, rest string) {
	if i := strings.IndexFunc(s, ends); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}

// cutOption takes the first option off text.
func cutOption(text string) (Option, string, error) {
	typed, rest := cutFunc(text, endsName)
	rest = strings.TrimSpace(strings.TrimPrefix(rest, ":"))
	rest, assigned := strings.CutPrefix(rest, "=")
	rest = strings.TrimSpace(rest)

	name := canonical(typed)
	known, isKnown := lookUp(name)
	switch {
	case name == "o":
		return Option{}, "", fmt.Errorf(`mount option "-o" is fstab syntax; write the options without it, such as %q`, cmp.Or(rest, "allow-other"))
	case name == "" || !onlyOf(name, "-"):
		return Option{}, "", fmt.Errorf("%.40q is not the name of a mount option; write NAME or NAME=VALUE%s", typed, nearestOption(typed))
	case isKnown:
		name = known.name
	}

	var value string
	switch {
	case !assigned && (strings.HasPrefix(rest, ",") && name != "prefix" || strings.HasPrefix(rest, "--") && known.kind != kindText):
	case isKnown && known.kind == kindFlag || slices.Contains(withoutEffect, name):
		if word, after := cutFunc(rest, isSeparator); assigned || !startsWithOption(rest) {
			value, rest = word, after
		}
	case !isKnown:
		value, rest = rest, ""
	case known.kind == kindText:
		value, rest = cutText(rest)
	default:
		value, rest = cutWord(rest)
	}
	return Option{Name: name, Value: value}, rest, nil
}

// cutWord ends a one-word value at a separator. What follows stays in the value unless it looks like another option.
func cutWord(text string) (value, rest string) {
	value, rest = cutFunc(text, isSeparator)
	if rest != "" && !startsWithOption(rest) && !strings.HasPrefix(rest, ",") && !strings.HasPrefix(strings.TrimSpace(rest), "--") {
		return value + rest, ""
	}
	return value, rest
}

// cutText ends a free-text value where a known option follows a comma or two dashes. A value
// that ends in a slash is a whole prefix, whatever it holds.
func cutText(text string) (value, rest string) {
	if strings.HasSuffix(text, "/") {
		return text, ""
	}
	for i := range len(text) {
		tail := text[i:]
		if tail == "," || (tail[0] == ',' || strings.HasPrefix(tail, " --") || strings.HasSuffix(text[:i], "/") && tail[0] == ' ') && startsWithOption(tail) {
			return strings.TrimSpace(text[:i]), tail
		}
	}
	return text, ""
}

func startsWithOption(text string) bool {
	typed, _ := cutFunc(strings.TrimLeftFunc(text, isSeparator), endsName)
	_, ok := lookUp(typed)
	return ok || slices.Contains(withoutEffect, canonical(typed))
}

func nearestOption(typed string) string {
	return didYouMean(typed, optionNames(func(knownOption) bool { return true }))
}

// add checks an option and merges it with an earlier one of the same name.
func (p *parser) add(option Option) error {
	if slices.Contains(withoutEffect, option.Name) {
		return nil
	}
	var err error
	known, isKnown := lookUp(option.Name)
	switch {
	case isKnown && known.kind == kindFlag:
		option.Value, err = flagValue(option)
	case isKnown:
		option.Value, err = known.normalize(option.Value)
	}
	if err != nil {
		return fmt.Errorf("mount option %q %w", option.Name, err)
	}
	if option.Name == "prefix" {
		option.Value = withSlash(option.Value)
	}
	if slices.Contains(p.options, option) {
		return nil
	}
	if earlier, ok := p.options.Get(option.Name); ok && isKnown && option.Name != "bind" {
		return fmt.Errorf("mount option %q is given twice, as %q and %q; keep one",
			option.Name, cmp.Or(earlier, "true"), cmp.Or(option.Value, "true"))
	}
	p.options = append(p.options, option)
	return nil
}

func flagValue(option Option) (string, error) {
	switch strings.ToLower(option.Value) {
	case "", "true", "yes", "on", "1":
		return "", nil
	case off, "no", "off", "0":
		return off, nil
	}
	return "", fmt.Errorf("takes no value, but has %q; write just %s", option.Value, option.Name)
}

// checkConflicts refuses what the engine would refuse less clearly, and what would make it read a file.
func (p *parser) checkConflicts() error {
	has := p.options.Has
	sse, _ := p.options.Get("sse")
	switch {
	case has("ca-bundle"):
		return errors.New(`mount option "ca-bundle" is not allowed; put the certificates in the MountpointCluster's spec.s3.caBundle, or under the key ca.crt of the volume's Secret`)
	case has("profile"):
		return errors.New(`mount option "profile" is not allowed, as mount pods have no AWS configuration file; remove it and use nodePublishSecretRef or authenticationSource`)
	case has("part-size") && (has("read-part-size") || has("write-part-size")):
		return errors.New(`mount option "part-size" sets both "read-part-size" and "write-part-size"; keep either it or them`)
	case has("sse-kms-key-id") && !strings.HasPrefix(sse, "aws:kms"):
		return errors.New(`mount option "sse-kms-key-id" needs KMS encryption; set sse=aws:kms`)
	case has("otlp-export-interval") && !has("otlp-endpoint"):
		return errors.New(`mount option "otlp-export-interval" needs "otlp-endpoint"; add that, or remove the interval`)
	}
	return nil
}
