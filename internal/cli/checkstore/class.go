package checkstore

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/gather"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

const (
	optionEndpoint  = "endpoint-url"
	optionRegion    = "region"
	optionPathStyle = "force-path-style"

	secretName = "s3-keys"
	// longKey is the length from which a key cannot be an ordinary word of a class.
	longKey = 10
)

// newClass is for a store that is given by flags alone.
func newClass(driverName, bucket, parent string) *storagev1.StorageClass {
	made := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "s3"}, Provisioner: driverName, AllowVolumeExpansion: new(true),
		Parameters: map[string]string{class.ParameterBucket: bucket},
	}
	if parent != "" {
		made.Parameters[class.ParameterPrefixTemplate] = parent + "${pv.name}"
	}
	return made
}

// useSecret points a class that was made up to a Secret, and says how to make that.
func (t *Target) useSecret(namespace string, withCA bool) {
	for _, parameter := range []string{class.ParameterProvisionerSecretName, class.ParameterNodePublishSecretName} {
		setParameter(t.class, parameter, secretName)
		setParameter(t.class, parameter+"space", namespace)
	}
	command := fmt.Sprintf(`kubectl -n %s create secret generic %s --from-literal=key_id="$AWS_ACCESS_KEY_ID" --from-literal=access_key="$AWS_SECRET_ACCESS_KEY"`,
		namespace, secretName)
	if withCA {
		command += " --from-file=ca.crt=CA_FILE"
	}
	t.setUp = append(t.setUp, "The class needs its keys in a Secret: "+command)
}

func setParameter(c *storagev1.StorageClass, name, value string) {
	if c.Parameters == nil {
		c.Parameters = map[string]string{}
	}
	c.Parameters[name] = value
}

// setOption gives a mount option a value, and keeps the meaning of the rest of the class.
func setOption(c *storagev1.StorageClass, option volume.Option) {
	// A class's first option would otherwise replace the defaults.
	if len(c.MountOptions) == 0 && len(volume.MissingDefaults(v1alpha1.MountSource{Attributes: c.Parameters})) > 0 {
		setParameter(c, volume.AttributeDefaultMountOptions, "true")
	}
	written := func(o volume.Option) string { return strings.TrimPrefix(o.Argument(), "--") }
	var kept []string
	for _, entry := range c.MountOptions {
		// An entry can hold several options. One that cannot be read is left for the class's parser to refuse.
		options, err := volume.WrittenOptions([]string{entry})
		if err != nil || !options.Has(option.Name) {
			kept = append(kept, entry)
			continue
		}
		for _, other := range slices.DeleteFunc(options, func(o volume.Option) bool { return o.Name == option.Name }) {
			kept = append(kept, written(other))
		}
	}
	if option.Name == optionPathStyle && option.Value == "true" {
		option.Value = ""
	}
	c.MountOptions = append(kept, written(option))
}

// workingClass returns the class with the region and the addressing that worked, and with nothing of a cluster's or of a key.
func (r *run) workingClass() *storagev1.StorageClass {
	c := r.class.DeepCopy()
	c.TypeMeta = metav1.TypeMeta{APIVersion: storagev1.SchemeGroupVersion.String(), Kind: "StorageClass"}
	isDefault := c.Annotations[class.AnnotationDefault]
	if c.ObjectMeta = (metav1.ObjectMeta{Name: c.Name}); isDefault != "" {
		c.Annotations = map[string]string{class.AnnotationDefault: isDefault}
	}
	if region := r.worked.Region; region != r.volume.Region && (r.volume.Region != "" || !r.hasClass || region != store.DefaultRegion) {
		setOption(c, volume.Option{Name: optionRegion, Value: region})
	}
	if r.worked.PathStyle != r.volume.PathStyle && !volume.IsARN(r.worked.Bucket) {
		setOption(c, volume.Option{Name: optionPathStyle, Value: strconv.FormatBool(r.worked.PathStyle)})
	}
	gather.RedactVolume(c.Parameters, c.MountOptions)
	for key, value := range c.Parameters {
		c.Parameters[key] = r.secrets.hideFrom(longKey, value)
	}
	for i, option := range c.MountOptions {
		c.MountOptions[i] = r.secrets.hideFrom(longKey, option)
	}
	return c
}
