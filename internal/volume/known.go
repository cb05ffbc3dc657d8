package volume

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
)

// kind is the form of an option's value.
type kind int

const (
	kindFlag kind = iota
	// kindText can hold spaces and commas. All other values end at the first of either.
	kindText
	kindWord
	kindNumber
	kindBytes
	kindMiB
	kindMode
	kindTTL
	kindChoice
	kindURL
)

const (
	mib         = 1 << 20
	minPartSize = 5 * mib
	maxPartSize = 5 << 30
)

// knownOption describes one mount option.
type knownOption struct {
	name     string
	kind     kind
	min, max int64
	choices  []string
	// inline is true when any pod author may set the option.
	inline bool
}

var knownOptions = []knownOption{
	{name: "prefix", kind: kindText, inline: true},
	{name: "region", kind: kindWord, inline: true},
	{name: "endpoint-url", kind: kindURL},
	{name: "force-path-style", inline: true},
	{name: "transfer-acceleration", inline: true},
	{name: "dual-stack", inline: true},
	{name: "requester-pays", inline: true},
	{name: "no-sign-request", inline: true},
	{name: "bucket-type", kind: kindChoice, choices: []string{"general-purpose", "directory"}, inline: true},
	{name: "storage-class", kind: kindWord, inline: true},
	{name: "expected-bucket-owner", kind: kindWord, inline: true},
	{name: "sse", kind: kindChoice, choices: []string{"aws:kms", "aws:kms:dsse", "AES256"}, inline: true},
	{name: "sse-kms-key-id", kind: kindWord, inline: true},
	{name: "upload-checksums", kind: kindWord, inline: true},
	{name: "infer-content-type", inline: true},
	{name: "read-only", inline: true},
	{name: "allow-delete", inline: true},
	{name: "allow-overwrite", inline: true},
	{name: "incremental-upload", inline: true},
	{name: "allow-other", inline: true},
	{name: "allow-root", inline: true},
	{name: "uid", kind: kindNumber, max: math.MaxUint32 - 1, inline: true},
	{name: "gid", kind: kindNumber, max: math.MaxUint32 - 1, inline: true},
	{name: "dir-mode", kind: kindMode, inline: true},
	{name: "file-mode", kind: kindMode, inline: true},
	{name: "metadata-ttl", kind: kindTTL, inline: true},
	{name: "negative-metadata-ttl", kind: kindTTL, inline: true},
	{name: "aws-max-attempts", kind: kindNumber, min: 1, max: math.MaxInt32},
	{name: "maximum-throughput-gbps", kind: kindNumber, min: 1, max: math.MaxInt32},
	{name: "max-threads", kind: kindNumber, min: 1, max: math.MaxInt32},
	{name: "memory-target", kind: kindMiB, min: 512, max: math.MaxInt32},
	{name: "part-size", kind: kindBytes, min: minPartSize, max: maxPartSize},
	{name: "read-part-size", kind: kindBytes, min: 1, max: maxPartSize},
	{name: "write-part-size", kind: kindBytes, min: minPartSize, max: maxPartSize},
	{name: "bind", kind: kindWord},
	{name: "cache", kind: kindText},
	{name: "max-cache-size", kind: kindMiB, max: math.MaxInt32},
	{name: "cache-xz", kind: kindWord},
	{name: "debug"},
	{name: "debug-crt"},
	{name: "log-metrics"},
	{name: "no-log"},
	{name: "otlp-endpoint", kind: kindURL},
	{name: "otlp-export-interval", kind: kindNumber, min: 1, max: math.MaxInt32},
	{name: "log-directory", kind: kindText},
	{name: "user-agent-prefix", kind: kindText},
	{name: "auto-unmount"},
	{name: "profile", kind: kindText},
	{name: "ca-bundle", kind: kindText},
}

// withoutEffect are options of mount-s3 and of fstab that ask for what the driver does anyway, or for nothing.
var withoutEffect = []string{
	"foreground", "f", "help", "h", "version", "v",
	"rw", "defaults", "nosuid", "nodev", "noatime", "nofail", "netdev", "default-permissions",
}

// canonical gives an option's name as mount-s3 spells it. Word processors turn two dashes into a long one.
func canonical(typed string) string {
	name := strings.TrimLeft(strings.ReplaceAll(strings.ToLower(typed), "_", "-"), "-–—")
	switch name {
	case "ro":
		return "read-only"
	case "d":
		return "debug"
	case "l":
		return "log-directory"
	}
	return name
}

// optionsByName has knownOptions by their squashed names. The controller parses each volume of a node in every pass.
var optionsByName = sync.OnceValue(func() map[string]knownOption {
	byName := map[string]knownOption{}
	for _, option := range knownOptions {
		byName[squash(option.name)] = option
	}
	return byName
})

func lookUp(typed string) (knownOption, bool) {
	option, known := optionsByName()[squash(canonical(typed))]
	return option, known
}

func optionNames(keep func(knownOption) bool) []string {
	var result []string
	for _, option := range knownOptions {
		if keep(option) {
			result = append(result, option.name)
		}
	}
	return result
}

// normalize checks a value and gives it the form that mount-s3 takes.
func (o knownOption) normalize(value string) (string, error) {
	if value == "" && o.name != "cache" {
		return "", fmt.Errorf("needs a value; write %s=VALUE, or remove it", o.name)
	}
	if bare := strings.Trim(value, `"'“”‘’`); len(value) > 1 && !strings.HasPrefix(value, bare) && !strings.HasSuffix(value, bare) {
		return "", fmt.Errorf("has quotes that would become part of its value; write %s=%s", o.name, bare)
	}
	switch o.kind {
	case kindWord:
		if !onlyOf(value, "._-:/+=@") {
			return "", fmt.Errorf("cannot be %q; use only letters, digits and ._-:/+=@", value)
		}
	case kindNumber, kindBytes, kindMiB:
		return o.number(value)
	case kindMode:
		mode, err := strconv.ParseUint(strings.TrimPrefix(value, "0o"), 8, 32)
		if err != nil || mode > 0o777 {
			return "", fmt.Errorf("cannot be %q; give an octal mode up to 777, such as %s=770", value, o.name)
		}
		return fmt.Sprintf("%03o", mode), nil
	case kindTTL:
		return o.ttl(value)
	case kindChoice:
		i := slices.IndexFunc(o.choices, func(choice string) bool { return strings.EqualFold(choice, value) })
		if i < 0 {
			return "", fmt.Errorf("cannot be %q; use %s", value, strings.Join(o.choices, " or "))
		}
		return o.choices[i], nil
	case kindURL:
		return lowerScheme(value), checkURL(value)
	case kindFlag, kindText:
	}
	return value, nil
}

// number reads an integer. A size can also be a Kubernetes quantity such as 16Mi.
func (o knownOption) number(value string) (string, error) {
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil && o.kind != kindNumber && strings.HasSuffix(strings.TrimSuffix(value, "B"), "i") {
		var size resource.Quantity
		size, err = parseQuantity(strings.TrimSuffix(value, "B"))
		if n = size.Value(); o.kind == kindMiB {
			n /= mib
		}
	}
	if err != nil || n < o.min || n > o.max {
		unit := map[kind]string{kindBytes: " of bytes", kindMiB: " of MiB"}[o.kind]
		return "", fmt.Errorf("cannot be %q; give a whole number%s from %d to %d", value, unit, o.min, o.max)
	}
	return strconv.FormatInt(n, 10), nil
}

// parseQuantity keeps exponents from the library, which computes 1e999999999 in full.
func parseQuantity(value string) (resource.Quantity, error) {
	if _, exponent, ok := strings.Cut(strings.ToLower(value), "e"); len(value) > 32 || ok && len(exponent) > 2 {
		return resource.Quantity{}, errors.New("too large")
	}
	return resource.ParseQuantity(value)
}

func (o knownOption) ttl(value string) (string, error) {
	value = strings.ToLower(value)
	if value == "minimal" || value == "indefinite" {
		return value, nil
	}
	digits, unit := value, uint64(1)
	if i := strings.IndexByte("smh", value[len(value)-1]); i >= 0 {
		digits, unit = value[:len(value)-1], [...]uint64{1, 60, 3600}[i]
	}
	n, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || n*unit > math.MaxUint32 {
		return "", fmt.Errorf("cannot be %q; give seconds, minimal or indefinite, such as %s=60", value, o.name)
	}
	return strconv.FormatUint(n*unit, 10), nil
}
