package checkstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// maxParent leaves room in a key for the names that the checks add.
const maxParent = 512

// Flags are what the command line says. Each replaces the class's own setting, unless it is empty.
type Flags struct {
	Bucket, Prefix, Endpoint, Region, Engine, RoleARN, STSEndpoint string
	PathStyle                                                      *bool
	// CA holds PEM certificates.
	CA string
	// Namespace is that of the claim for which a class's templates are filled in.
	Namespace string
}

// Target is a bucket to check, and the volumes for which it is judged.
type Target struct {
	class  *storagev1.StorageClass
	spec   *v1alpha1.MountpointClusterSpec
	volume *volume.Volume
	config store.Config
	// parent is the directory in which the fresh prefix goes.
	parent string
	// hasClass is false if class was made up from the flags. styleGiven is false if the addressing is to be found out.
	hasClass, styleGiven bool
	// otherBucket is true if the bucket only stands in for those of the claims.
	otherBucket bool
	// mounts is nil unless mounts sign in as somebody else than config does.
	mounts  *identity
	secrets secrets
	// notes are always shown, and setUp says what else the class needs once it has passed.
	notes, setUp []string
}

// NewTarget works out what the driver would do with a class and the flags. It sends nothing to the store.
func NewTarget(ctx context.Context, source *Source, flags Flags) (*Target, error) {
	t := &Target{class: source.class.DeepCopy(), spec: &source.cluster.Spec, hasClass: source.class != nil}
	t.styleGiven = t.hasClass || flags.PathStyle != nil || t.spec.S3.Endpoint != ""
	bucket, err := t.locate(flags)
	if err != nil {
		return nil, err
	}
	if !t.hasClass {
		if bucket == "" {
			return nil, errors.New("nothing to check; give --bucket, with --endpoint unless the store is Amazon S3, or a StorageClass")
		}
		t.class = newClass(source.driverName(), bucket, t.parent)
		if t.spec.S3.Endpoint == "" {
			flags.Endpoint = cmp.Or(flags.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
		}
	}
	if err := t.apply(source, flags); err != nil {
		return nil, err
	}
	parsed, warnings, err := t.parse(source)
	if err != nil {
		return nil, err
	}
	pv, err := parsed.SampleVolume(cmp.Or(flags.Namespace, "default"))
	if err != nil {
		return nil, err
	}
	if t.volume, err = volume.Parse(volume.SourceOfPV(pv, t.spec)); err != nil {
		return nil, err
	}
	if err := t.useBucket(parsed, bucket); err != nil {
		return nil, err
	}
	if err := t.signIn(ctx, source, pv, flags.CA); err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		t.notes = append(t.notes, "The class has a warning: "+t.secrets.hideFrom(longKey, warning)+".")
	}
	return t, nil
}

// locate returns the bucket that the flags name, and notes the directory in it.
func (t *Target) locate(flags Flags) (string, error) {
	named := &volume.Volume{}
	if flags.Bucket != "" {
		var err error
		if named, err = volume.Parse(v1alpha1.MountSource{Attributes: map[string]string{volume.AttributeBucketName: flags.Bucket}}); err != nil {
			return "", errors.New(strings.NewReplacer(`attribute "bucketName"`, "--bucket", "the mount option endpoint-url", "--endpoint").Replace(err.Error()))
		}
	}
	typed := strings.Trim(strings.TrimSpace(flags.Prefix), "/")
	inURI := strings.Trim(named.Prefix, "/")
	directory := cmp.Or(typed, inURI)
	switch {
	case typed != "" && inURI != "" && typed != inURI:
		return "", fmt.Errorf("the prefix is given twice, as %q in --bucket and as %q in --prefix; keep one", inURI, typed)
	case len(directory) > maxParent:
		return "", fmt.Errorf("the prefix has %d bytes, and the limit is %d; give a shorter one", len(directory), maxParent)
	case path.Clean("/"+directory) != "/"+directory:
		return "", fmt.Errorf(`the prefix %q has an empty, "." or ".." part; give a plain directory in the bucket`, directory)
	case directory != "":
		t.parent = directory + "/"
	}
	return named.Bucket, nil
}

// apply writes the flags into the class, so that the driver's own parsers judge them.
func (t *Target) apply(source *Source, flags Flags) error {
	if source.live != nil && (flags.Endpoint != "" || flags.STSEndpoint != "") {
		return errors.New("a cluster's keys are sent only where its class points; leave out --endpoint and --sts-endpoint, or give the class in a file with -f")
	}
	options := []volume.Option{{Name: optionEndpoint, Value: flags.Endpoint}, {Name: optionRegion, Value: flags.Region}}
	if flags.PathStyle != nil {
		options = append(options, volume.Option{Name: optionPathStyle, Value: strconv.FormatBool(*flags.PathStyle)})
	}
	for _, option := range options {
		if option.Value = strings.TrimSpace(option.Value); strings.ContainsAny(option.Value, ", \t") {
			return fmt.Errorf("--%s takes one word, with no comma or space", strings.TrimSuffix(option.Name, "-url"))
		}
		if option.Value != "" {
			setOption(t.class, option)
		}
	}
	for name, value := range map[string]string{
		volume.AttributeEngine: flags.Engine, volume.AttributeRoleARN: flags.RoleARN, volume.AttributeSTSEndpoint: flags.STSEndpoint,
	} {
		if value = strings.TrimSpace(value); value != "" {
			setParameter(t.class, name, value)
		}
	}
	return nil
}

func (t *Target) parse(source *Source) (_ *class.Class, warnings []string, err error) {
	// Without a MountpointCluster, nothing says what the driver will be called.
	if other := t.class.Provisioner; other != source.driverName() {
		if source.live != nil || source.cluster.Kind != "" {
			return nil, nil, fmt.Errorf("the StorageClass %q is for the provisioner %q, not for %s; name one of this driver's", t.class.Name, other, source.driverName())
		}
		t.notes = append(t.notes, fmt.Sprintf("The class names the provisioner %q, which is this driver only if spec.driverName says so.", other))
	}
	if warnings, err = class.Validate(t.class, t.spec); err != nil {
		if t.hasClass {
			err = fmt.Errorf("the StorageClass %q cannot be used: %w", t.class.Name, err)
		}
		return nil, nil, err
	}
	parsed, err := class.Parse(t.class)
	return parsed, warnings, err
}

// useBucket never takes a name from a template, since such a bucket would have to be made.
func (t *Target) useBucket(parsed *class.Class, named string) error {
	switch {
	case parsed.ExistingBuckets && named == "":
		return fmt.Errorf("the StorageClass %q lets each claim name a bucket that exists; name one with --bucket, and the claim's namespace with -n", t.class.Name)
	case parsed.ExistingBuckets:
		t.volume.Bucket = named
		t.notes = append(t.notes, "The class lets each claim name a bucket that exists. Only this one was tried.")
	case parsed.Bucket == "" && named == "":
		return fmt.Errorf("the StorageClass %q gives each claim a bucket of its own, and this command makes none; name one that exists with --bucket", t.class.Name)
	case parsed.Bucket == "":
		t.volume.Bucket, t.otherBucket = named, true
		t.notes = append(t.notes, "The class gives each claim a bucket of its own. Making and deleting buckets was not tried.")
	case named != "" && named != t.volume.Bucket:
		return fmt.Errorf("the StorageClass %q has the bucket %q, and --bucket names %q; leave out --bucket", t.class.Name, t.volume.Bucket, named)
	}
	t.config = store.ConfigOf(t.volume)
	if !t.styleGiven {
		t.config.PathStyle = !t.volume.OnAWS()
	}
	t.secrets.shown = []string{t.config.Bucket}
	if u, err := url.Parse(t.config.Endpoint); err == nil && u.Host != "" {
		t.secrets.shown = append(t.secrets.shown, t.config.Endpoint, u.Host)
	}
	return nil
}
