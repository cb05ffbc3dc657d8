package checkstore

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// maxFileSize is far more than a few manifests with a bundle of CAs.
const maxFileSize = 8 << 20

// Source has a class and what it refers to, from a file or from a cluster. The zero value has nothing.
type Source struct {
	class   *storagev1.StorageClass
	cluster v1alpha1.MountpointCluster
	// live is nil for a file, whose objects follow.
	live       *view.View
	secrets    []corev1.Secret
	configMaps []corev1.ConfigMap
	classes    []storagev1.StorageClass
}

// FromCluster reads the named class, and the MountpointCluster if there is one.
func FromCluster(ctx context.Context, v *view.View, name string) (*Source, error) {
	found, cluster := view.Get[storagev1.StorageClass](ctx, v, "", name), v.Cluster(ctx)
	if err := cmp.Or(found.Err, cluster.Err); err != nil {
		return nil, err
	}
	if found.Missing() {
		return nil, fmt.Errorf("the cluster has no StorageClass %q; check the name, or give a file with -f, or a bucket with --bucket", name)
	}
	s := &Source{class: found.Value, live: v}
	if cluster.Value != nil {
		s.cluster = *cluster.Value
	}
	return s, nil
}

// FromFile reads manifests, and passes over other kinds than it needs. name picks one of several classes.
func FromFile(file io.Reader, name string) (*Source, error) {
	text, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB; keep only the StorageClass and what it refers to", maxFileSize>>20)
	}
	s := &Source{}
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return s, s.choose(name)
		}
		if err == nil {
			err = s.add(document)
		}
		if err != nil {
			return nil, fmt.Errorf("it is not a valid manifest: %w", err)
		}
	}
}

func (s *Source) add(document []byte) error {
	var head metav1.List
	if err := yaml.Unmarshal(document, &head); err != nil {
		return err
	}
	switch head.Kind {
	case "StorageClass":
		return decodeOnto(&s.classes, document)
	case "Secret":
		return decodeOnto(&s.secrets, document)
	case "ConfigMap":
		return decodeOnto(&s.configMaps, document)
	case "MountpointCluster":
		return yaml.UnmarshalStrict(document, &s.cluster)
	case "List":
		for _, item := range head.Items {
			if err := s.add(item.Raw); err != nil {
				return err
			}
		}
	}
	return nil
}

// decodeOnto is strict, since a misspelt mountOptions would have another store checked than the one that is meant.
func decodeOnto[T storagev1.StorageClass | corev1.Secret | corev1.ConfigMap](list *[]T, document []byte) error {
	var object T
	err := yaml.UnmarshalStrict(document, &object)
	*list = append(*list, object)
	return err
}

func (s *Source) choose(name string) error {
	for _, entry := range s.cluster.Spec.StorageClasses {
		made, err := class.FromSpec(entry, s.driverName())
		if err != nil {
			return fmt.Errorf("its class %q cannot be used: %w", entry.Name, err)
		}
		s.classes = append(s.classes, *made)
	}
	var all []string
	for _, found := range s.classes {
		all = append(all, found.Name)
	}
	switch i := slices.Index(all, name); {
	case name != "" && i >= 0:
		s.class = &s.classes[i]
	case name == "" && len(all) == 1:
		s.class = &s.classes[0]
	case len(all) > 0:
		return fmt.Errorf("it has the classes %s; name one of them", strings.Join(all, ", "))
	case name != "" || s.cluster.Kind == "":
		return errors.New(`it has no object with "kind: StorageClass"; give a file that has one`)
	}
	return nil
}

func (s *Source) driverName() string { return cmp.Or(s.cluster.Spec.DriverName, names.DefaultDriver) }

// namespace is the operator's.
func (s *Source) namespace() string {
	return cmp.Or(s.cluster.Status.Namespace, names.DefaultNamespace)
}

// is lets an object in a file leave out its namespace.
func is(object metav1.ObjectMeta, namespace, name string) bool {
	return object.Name == name && cmp.Or(object.Namespace, namespace) == namespace
}

// secret returns a Secret's entries, or nil if there is no such Secret.
func (s *Source) secret(ctx context.Context, ref corev1.SecretReference) (map[string][]byte, error) {
	var found *corev1.Secret
	if s.live != nil {
		seen := view.Get[corev1.Secret](ctx, s.live, ref.Namespace, ref.Name)
		if seen.Err != nil {
			return nil, fmt.Errorf("%w; to use keys of your own instead, save the class in a file and give that with -f", seen.Err)
		}
		found = seen.Value
	} else if i := slices.IndexFunc(s.secrets, func(o corev1.Secret) bool { return is(o.ObjectMeta, ref.Namespace, ref.Name) }); i >= 0 {
		found = &s.secrets[i]
	}
	if found == nil {
		return nil, nil
	}
	entries := map[string][]byte{}
	maps.Copy(entries, found.Data)
	for key, value := range found.StringData {
		entries[key] = []byte(value)
	}
	return entries, nil
}

// authorities returns the certificates that spec.s3.caBundle names. A file need not have them.
func (s *Source) authorities(ctx context.Context) (string, error) {
	ref := s.cluster.Spec.S3.CABundle
	if ref == nil {
		return "", nil
	}
	key := cmp.Or(ref.Key, credentials.CAKey)
	if s.live == nil {
		if i := slices.IndexFunc(s.configMaps, func(o corev1.ConfigMap) bool { return is(o.ObjectMeta, s.namespace(), ref.Name) }); i >= 0 {
			return s.configMaps[i].Data[key], nil
		}
		return "", nil
	}
	bundle := view.Get[corev1.ConfigMap](ctx, s.live, s.namespace(), ref.Name)
	if bundle.Err != nil {
		return "", bundle.Err
	}
	if bundle.Missing() || bundle.Value.Data[key] == "" {
		return "", fmt.Errorf("the ConfigMap %s/%s, which spec.s3.caBundle names, is missing or has no key %q; create or correct it", s.namespace(), ref.Name, key)
	}
	return bundle.Value.Data[key], nil
}
