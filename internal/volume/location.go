package volume

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// MaxKeyLength is S3's limit, in bytes.
const MaxKeyLength = 1024

// location reads the bucket and the prefix.
func (p *parser) location() error {
	written := p.attributes[AttributeBucketName]
	if written == "" {
		return fmt.Errorf("attribute %q is missing; set it to the bucket's name%s", AttributeBucketName, p.mistypedBucketName())
	}
	bucket := bucketOf(written)
	if err := checkBucket(bucket); err != nil {
		return fmt.Errorf("attribute %q %w", AttributeBucketName, err)
	}
	prefix, _ := p.options.take("prefix")
	_, inURI, _ := cutS3URI(written)
	switch inURI = withSlash(inURI); {
	case inURI == "":
		prefix = p.readPrefix(bucket, prefix)
	case prefix != "" && prefix != inURI:
		return fmt.Errorf(`the prefix is given twice, as %q in %s and as %q in the mount option "prefix"; keep one`, inURI, AttributeBucketName, prefix)
	default:
		if prefix = inURI; hasDots(prefix) {
			p.warn(`prefix %q has a "." or ".." part, so on some stores files go where no listing shows them; write it without that part%s`, prefix, staysPut)
		}
	}
	if len(prefix) >= MaxKeyLength {
		return fmt.Errorf("the prefix has %d bytes, and a whole key can have %d; shorten it", len(prefix), MaxKeyLength)
	}
	p.checkPrefixText(prefix)
	p.volume.Bucket, p.volume.Prefix = bucket, prefix
	return nil
}

// WrittenLocations returns each bucket name and each prefix option that a volume has. It reads them as
// Parse does, but past every fault, so it also tells where a volume will point once it is corrected.
func WrittenLocations(source *v1alpha1.MountSource) (bucketNames, prefixes []string) {
	entries := slices.Clone(source.MountOptions)
	for key, value := range source.Attributes {
		switch name := properName(key); {
		case name == AttributeBucketName:
			bucketNames = append(bucketNames, strings.TrimSpace(value))
		case name == AttributeMountOptions && source.Inline:
			entries = append(entries, strings.Split(value, "\n")...)
		}
	}
	for _, entry := range entries {
		for rest := strings.TrimSpace(entry); rest != ""; {
			rest = strings.TrimLeftFunc(rest, isSeparator)
			option, remainder, err := cutOption(rest)
			if err != nil {
				_, remainder = cutFunc(rest, isSeparator)
			} else if alone := (parser{}); option.Name == "prefix" && alone.add(option) == nil {
				prefixes = append(prefixes, alone.options[0].Value)
				if _, path, isURI := cutS3URI(alone.options[0].Value); isURI {
					prefixes = append(prefixes, cmp.Or(path, "/"))
				}
			}
			rest = remainder
		}
	}
	return bucketNames, slices.DeleteFunc(prefixes, func(prefix string) bool { return prefix == "" })
}

func (p *parser) mistypedBucketName() string {
	var typed []string
	for key := range p.source.Attributes {
		if properName(key) == "" && Nearest(key, knownAttributes) == AttributeBucketName {
			typed = append(typed, key)
		}
	}
	if len(typed) == 0 {
		return ""
	}
	return fmt.Sprintf(" (the volume has %q: rename it)", slices.Min(typed))
}

func withSlash(prefix string) string {
	if prefix == "" || strings.HasSuffix(prefix, "/") {
		return prefix
	}
	return prefix + "/"
}

func checkBucket(bucket string) error {
	name, path, hasPath := strings.Cut(bucket, "/")
	switch {
	case IsARN(bucket) && onlyOf(bucket, "._-:/"):
		return nil
	case strings.Contains(bucket, "://"):
		return errors.New("is a URL; give only the bucket's name, and the store's address in the mount option endpoint-url")
	case hasPath && !IsARN(bucket):
		// s3fs and rclone write bucket:/path.
		name = strings.TrimSuffix(name, ":")
		return fmt.Errorf("holds a path; write s3://%s/%s", name, withSlash(path))
	case len(bucket) < 3 || len(bucket) > 255 || !onlyOf(bucket, "._-") || strings.ContainsAny(bucket[:1], "-."):
		return fmt.Errorf("is %.80q; give an ARN, an s3:// URI, or a name of 3 to 255 letters, digits, dots, dashes and underscores that starts with no dot or dash", bucket)
	}
	return nil
}

// IsARN reports whether bucket is the ARN of an access point and not a name.
func IsARN(bucket string) bool { return strings.HasPrefix(bucket, "arn:") }

// DirectoryBucket reports whether the bucket is one of S3 Express One Zone.
func (v *Volume) DirectoryBucket() bool {
	if bucketType, ok := v.Options.Get("bucket-type"); ok {
		return bucketType == "directory"
	}
	return strings.HasSuffix(v.Bucket, "--x-s3")
}

func (p *parser) endpoint() error {
	endpoint, _ := p.options.take("endpoint-url")
	region, _ := p.options.take("region")
	p.options.take("force-path-style")
	if !onlyOf(region, "._-") {
		return fmt.Errorf(`mount option "region" cannot be %q; give a region such as us-east-1`, region)
	}
	p.volume.Endpoint = CleanEndpoint(cmp.Or(endpoint, p.source.S3.Endpoint))
	p.volume.Region = cmp.Or(region, p.source.S3.Region)
	if err := checkURL(p.volume.Endpoint); err != nil {
		return fmt.Errorf("the MountpointCluster's spec.s3.endpoint %w", err)
	}
	return nil
}

// CleanEndpoint gives a store's URL the form that Volume.Endpoint has, so that the two can be compared.
func CleanEndpoint(address string) string { return strings.TrimRight(lowerScheme(address), "/") }

// lowerScheme is for the engines, some of which know no other spelling.
func lowerScheme(address string) string {
	if scheme, rest, found := strings.Cut(address, "://"); found {
		return strings.ToLower(scheme) + "://" + rest
	}
	return address
}

// checkURL accepts an empty value. It never repeats a value that may hold a password.
func checkURL(value string) error {
	if value == "" {
		return nil
	}
	if strings.Contains(value, "@") {
		return errors.New("must not hold a user name or password; put keys in a Secret")
	}
	if !strings.Contains(value, "://") {
		return fmt.Errorf("needs a scheme; write https://%s or http://%[1]s", value)
	}
	u, err := url.Parse(value)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(value, "?# \t") {
		return errors.New("must be an http:// or https:// URL with a host and no query, such as https://s3.example.com")
	}
	return nil
}

func (p *parser) proxy() error {
	v := p.volume
	v.HTTPSProxy, v.NoProxy = p.attributes[attributeHTTPSProxy], p.attributes[attributeNoProxy]
	if v.HTTPSProxy == "" {
		return nil
	}
	address := v.HTTPSProxy
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	if u, err := url.Parse(address); err != nil || u.Hostname() == "" {
		return fmt.Errorf("attribute %q is not a proxy's address; give one such as http://proxy.example.com:3128", attributeHTTPSProxy)
	}
	return nil
}

func (p *parser) storeGuard() error {
	v := p.volume
	wanted, err := p.boolean(AttributeStoreGuard, true)
	if err != nil {
		return err
	}
	v.StoreGuard = wanted && Traits(v.Engine).NeedsGuard && !v.ReadOnly && (!v.OnAWS() || v.EnforceSize) || v.RenameByCopy
	if v.StoreGuard && p.options.Has("bind") {
		return fmt.Errorf(`mount option "bind" cannot work with the store guard, which the engine reaches on loopback; remove it, or set the attribute %s: "false"`, AttributeStoreGuard)
	}
	if v.StoreGuard && p.options.Has("incremental-upload") {
		p.options.take("incremental-upload")
		p.warn(`mount option "incremental-upload" is ignored, as stores other than AWS's can lose appended data: files are uploaded whole and cannot be appended to; remove it, or use the attribute engine: s3fs`)
	}
	return nil
}

// OnAWS reports whether the store is Amazon S3. A store behind one of AWS's load balancers is not.
func (v *Volume) OnAWS() bool {
	if v.Endpoint == "" {
		return true
	}
	u, err := url.Parse(v.Endpoint)
	return err == nil && IsAmazonS3(u.Hostname())
}

// IsAmazonS3 reports whether a host name is one of Amazon S3's.
func IsAmazonS3(host string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	labels := strings.Split(host, ".")
	inDomain := slices.ContainsFunc([]string{".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu", ".api.aws"},
		func(domain string) bool { return strings.HasSuffix(host, domain) })
	return inDomain && !slices.Contains(labels, "elb") && slices.ContainsFunc(labels, func(label string) bool {
		return label == "s3" || strings.HasPrefix(label, "s3-") || strings.HasPrefix(label, "s3express-")
	})
}
