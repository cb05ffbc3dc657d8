// Package mountpod names mounts and builds their pods. It does no I/O.
package mountpod

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// digest hashes named values. An empty value adds nothing, so a field that a later release adds
// leaves existing names alone while it is unset. Names and their order must never change.
type digest struct{ hash hash.Hash }

func newDigest() digest { return digest{sha256.New()} }

func (d digest) text(name, value string) {
	if value != "" {
		d.always(name, value)
	}
}

// always adds a value whose presence matters even when it is empty.
func (d digest) always(name, value string) {
	_, _ = fmt.Fprintf(d.hash, "%s:%d:%s\n", name, len(value), value) // A hash takes every write.
}

func (d digest) flag(name string, value bool) {
	if value {
		d.always(name, "true")
	}
}

func (d digest) hex(bytes int) string { return hex.EncodeToString(d.hash.Sum(nil)[:bytes]) }

// MountName is the name of the S3Mount with the spec's sharing key: its node, source and image.
// It is also a valid label value. The hash has 128 bits, as two keys with one name would share credentials.
func MountName(spec *v1alpha1.S3MountSpec) string {
	d := newDigest()
	d.text("node", spec.NodeName)
	d.text("image", spec.Image)
	d.volume(&spec.Source)
	d.identity(&spec.Source)
	d.store(&spec.Source.S3)
	return "s3m-" + d.hex(16)
}

func (d digest) volume(source *v1alpha1.MountSource) {
	d.text("volume", source.VolumeName)
	d.text("handle", source.VolumeHandle)
	d.flag("inline", source.Inline)
	d.flag("provisioned", source.Provisioned)
	for _, key := range slices.Sorted(maps.Keys(source.Attributes)) {
		d.always("attribute", key)
		d.always("value", source.Attributes[key])
	}
	for _, option := range source.MountOptions {
		d.always("option", option)
	}
	d.flag("readOnly", source.ReadOnly)
	d.text("engine", string(source.Engine))
}

func (d digest) identity(source *v1alpha1.MountSource) {
	if secret := source.SecretRef; secret != nil {
		d.always("secret.namespace", secret.Namespace)
		d.always("secret.name", secret.Name)
	}
	if identity := source.PodIdentity; identity != nil {
		d.always("identity.namespace", identity.Namespace)
		d.always("identity.serviceAccount", identity.ServiceAccountName)
		d.text("identity.role", identity.RoleARN)
	}
	if source.FSGroup != nil {
		d.always("fsGroup", strconv.FormatInt(*source.FSGroup, 10))
	}
}

func (d digest) store(s3 *v1alpha1.S3Spec) {
	d.text("s3.endpoint", s3.Endpoint)
	d.text("s3.region", s3.Region)
	d.flag("s3.forcePathStyle", s3.ForcePathStyle)
	d.text("s3.credentialsSecret", s3.CredentialsSecret)
	if s3.CABundle != nil {
		d.always("s3.caBundle.name", s3.CABundle.Name)
		d.always("s3.caBundle.key", s3.CABundle.Key)
	}
	d.text("s3.stsEndpoint", s3.STSEndpoint)
	d.text("s3.containerCredentialsURI", s3.ContainerCredentialsURI)
}

// PodName is the name of the mount's next pod. It follows from the pod that the mount has now, so
// two attempts to replace that pod make one successor.
func PodName(mount *v1alpha1.S3Mount) string {
	var previous types.UID
	if mount.Spec.MountPod != nil {
		previous = mount.Spec.MountPod.UID
	}
	d := newDigest()
	d.text("mount", mount.Name)
	d.text("uid", string(mount.UID))
	d.text("previous", string(previous))
	return "mp-" + d.hex(10)
}
