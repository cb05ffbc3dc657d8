package volume

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
)

const (
	// AttributeRoleARN names a role that the volume's identity assumes.
	AttributeRoleARN = "roleArn"
	// AttributeScopeCredentials set to "true" gives the mount pod keys that reach only the volume.
	AttributeScopeCredentials = "scopeCredentials"

	// maxPolicyLength is STS's limit on a session policy.
	maxPolicyLength = 2048
)

// roleARN leaves the account free, since Ceph and SeaweedFS have roles without one.
var roleARN = regexp.MustCompile(`^arn:[\w-]+:iam:[\w:-]*:role/[!-~]+$`)

// Leases reports whether the mount pod gets short-lived keys from STS in place of the volume's identity.
func (v *Volume) Leases() bool { return v.RoleARN != "" || v.ScopeCredentials }

// RoleEndpoint is the URL of the STS that takes the volume's keys, or "" for AWS's. Other stores have theirs at their own address.
func (v *Volume) RoleEndpoint() string {
	if v.STSEndpoint != "" || v.OnAWS() {
		return v.STSEndpoint
	}
	return v.Endpoint
}

func (p *parser) lease() (err error) {
	v := p.volume
	if v.ScopeCredentials, err = p.boolean(AttributeScopeCredentials, false); err != nil {
		return err
	}
	// Ignored like another unknown attribute, a misspelt one would leave the mount pod with wide keys.
	for _, key := range slices.Sorted(maps.Keys(p.source.Attributes)) {
		if properName(key) == "" && strings.HasPrefix(squash(key), "scop") && Nearest(key, knownAttributes) == AttributeScopeCredentials {
			return fmt.Errorf("attribute %q is unknown; write %q", key, AttributeScopeCredentials)
		}
	}
	v.RoleARN = p.attributes[AttributeRoleARN]
	switch {
	case strings.Contains(v.RoleARN, "${"):
		return fmt.Errorf("attribute %q is %.200q, but takes no variable; name one role, and make a class for each", AttributeRoleARN, v.RoleARN)
	case v.RoleARN != "" && !roleARN.MatchString(v.RoleARN):
		return fmt.Errorf("attribute %q is %.200q; give a role's ARN, such as arn:aws:iam::111122223333:role/NAME", AttributeRoleARN, v.RoleARN)
	case v.Leases() && v.Anonymous:
		return fmt.Errorf(`the attributes %q and %q need an identity, and the mount option "no-sign-request" has none; remove them, or the option`,
			AttributeRoleARN, AttributeScopeCredentials)
	case v.ScopeCredentials:
		return p.checkScope()
	}
	return nil
}

// checkScope refuses a volume that no session policy can describe exactly.
func (p *parser) checkScope() error {
	v := p.volume
	refuse := func(what, fix string) error {
		return fmt.Errorf("attribute %q cannot limit keys to %s; %s, or remove the attribute", AttributeScopeCredentials, what, fix)
	}
	switch {
	case IsARN(v.Bucket) || v.OnAWS() && strings.HasSuffix(v.Bucket, "-s3alias"):
		return refuse("an access point", "name the bucket itself")
	case v.OnAWS() && (&Volume{Bucket: v.Bucket, Options: p.options}).DirectoryBucket():
		return refuse("a part of a directory bucket", "use a general purpose bucket")
	case v.FormerPrefix != "":
		// Such keys could not look for the files that an earlier release stored under the whole text.
		return refuse("a prefix that is written as a URI", "give only the part after the bucket's name"+staysPut)
	case p.options.Has("cache-xz"):
		return refuse(`a volume with the mount option "cache-xz", whose bucket other volumes share`, "remove the option")
	case !v.OnAWS() && (strings.ContainsAny(v.Prefix, "*?") || strings.Contains(v.Prefix, "${")):
		return refuse(fmt.Sprintf("the prefix %q, as only Amazon S3 has a way to write *, ? and ${ in a policy", v.Prefix), "use a prefix without them")
	case len(v.SessionPolicy("aws-us-gov")) > maxPolicyLength:
		return refuse(fmt.Sprintf("a prefix this long, as a session policy has at most %d characters", maxPolicyLength), "shorten the prefix")
	}
	return nil
}

type policy struct {
	Version   string
	Statement []statement
}

type statement struct {
	Effect           string
	Action, Resource []string
	Condition        map[string]map[string][]string `json:",omitempty"`
}

func allow(resource string, actions ...string) statement {
	return statement{Effect: "Allow", Action: actions, Resource: []string{resource}}
}

func (s statement) where(key, pattern string) statement {
	s.Condition = map[string]map[string][]string{"StringLike": {key: {pattern}}}
	return s
}

// SessionPolicy allows what the engines do with the volume's own objects, and nothing else. partition is
// the second part of an ARN, which is "aws" outside China and the like.
func (v *Volume) SessionPolicy(partition string) string {
	bucket, prefix := "arn:"+partition+":s3:::"+v.Bucket, v.Prefix
	if v.OnAWS() {
		prefix = strings.NewReplacer("*", "${*}", "?", "${?}", "$", "${$}").Replace(prefix)
	}
	list := allow(bucket, "s3:ListBucket")
	if prefix != "" {
		list = list.where("s3:prefix", prefix+"*")
	}
	objects := allow(bucket+"/"+prefix+"*", "s3:GetObject")
	encryption := allow("*", "kms:Decrypt").where("kms:ViaService", "s3.*")
	if !v.ReadOnly {
		// rclone reads back the version that it has stored, and a rename copies an object's tags.
		objects.Action = append(objects.Action, "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts",
			"s3:GetObjectVersion", "s3:GetObjectTagging", "s3:PutObjectTagging")
		encryption.Action = append(encryption.Action, "kms:GenerateDataKey")
	}
	statements := []statement{list, objects, encryption}
	if !v.OnAWS() {
		objects.Action = append(objects.Action, seaweedActions(v.ReadOnly)...)
		statements = []statement{list, objects}
	}
	encoded, _ := json.Marshal(policy{"2012-10-17", statements}) // Strings always encode.
	return visibleASCII(string(encoded))
}

// seaweedActions give other stores nothing more. SeaweedFS takes a listing for a request about its prefix, and
// wants CreateMultipartUpload, UploadPart and CompleteMultipartUpload allowed by those names. MinIO and Ceph refuse
// a name that they do not know, so each pattern also matches one of theirs, even with Ceph's matcher, which never goes back.
func seaweedActions(readOnly bool) []string {
	if readOnly {
		return []string{"s3:ListBucket"}
	}
	return []string{"s3:ListBucket", "s3:*MultipartUpload", "s3:*U*Part*"}
}

// visibleASCII escapes all else in compact JSON: AWS takes no character beyond Latin-1, and Ceph no space.
func visibleASCII(compact string) string {
	var text strings.Builder
	for _, unit := range utf16.Encode([]rune(compact)) {
		if unit > ' ' && unit <= '~' {
			text.WriteRune(rune(unit))
		} else {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String()
}
