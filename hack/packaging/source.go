package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/internal/install/manifests"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// source is what config/ says, for one image.
type source struct {
	image, bundleImage string

	namespace   *corev1.Namespace
	deployment  *appsv1.Deployment
	role        *rbacv1.Role
	clusterRole *rbacv1.ClusterRole
	// access is the service account, the roles and their bindings.
	access []client.Object
	crds   []crd

	baseCSV olm.ClusterServiceVersion
	icon    []byte
	// clusterExample and mountExample are JSON.
	clusterExample, mountExample []byte
}

type crd struct {
	apiextensionsv1.CustomResourceDefinition
	file    string
	content []byte
}

// version is the one that the CRD stores.
func (c crd) version() apiextensionsv1.CustomResourceDefinitionVersion {
	for _, version := range c.Spec.Versions {
		if version.Storage {
			return version
		}
	}
	return apiextensionsv1.CustomResourceDefinitionVersion{}
}

func readSource(root, image, bundleImage string) (*source, error) {
	for _, reference := range []string{image, bundleImage} {
		if _, err := name.ParseReference(reference); err != nil {
			return nil, fmt.Errorf("%q is not an image, such as registry.example.com/mountpoint-operator:v1", reference)
		}
	}
	s := &source{image: image, bundleImage: bundleImage}
	for _, read := range []func(string) error{s.readOLM, s.readCRDs} {
		if err := read(filepath.Join(root, "config")); err != nil {
			return nil, err
		}
	}
	return s, s.readObjects()
}

func (s *source) readObjects() error {
	objects, err := manifests.Objects(manifests.Options{Image: s.image, Namespace: names.DefaultNamespace})
	if err != nil {
		return err
	}
	for _, object := range objects {
		switch object := object.(type) {
		case *corev1.Namespace:
			s.namespace = object
			continue
		case *appsv1.Deployment:
			s.deployment = object
			continue
		case *rbacv1.Role:
			s.role = object
		case *rbacv1.ClusterRole:
			s.clusterRole = object
		case *corev1.ServiceAccount, *rbacv1.RoleBinding, *rbacv1.ClusterRoleBinding:
		default:
			return fmt.Errorf("config/ has a %T, for which the bundle and the chart have no place yet", object)
		}
		s.access = append(s.access, object)
	}
	return nil
}

func (s *source) readCRDs(config string) error {
	paths, err := filepath.Glob(filepath.Join(config, "crd", "bases", "*.yaml"))
	if err != nil {
		return err
	}
	for _, path := range paths {
		c := crd{file: filepath.Base(path)}
		if c.content, err = os.ReadFile(path); err != nil {
			return err
		}
		if err := yaml.UnmarshalStrict(c.content, &c.CustomResourceDefinition); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		s.crds = append(s.crds, c)
	}
	return nil
}

func (s *source) readOLM(config string) (err error) {
	if s.icon, err = os.ReadFile(filepath.Join(config, "olm", "icon.svg")); err != nil {
		return fmt.Errorf("%w; run this in the repository's root", err)
	}
	if s.clusterExample, err = readAsJSON(filepath.Join(config, "samples", "mountpointcluster.yaml")); err != nil {
		return err
	}
	if s.mountExample, err = readAsJSON(filepath.Join(config, "olm", "s3mount.yaml")); err != nil {
		return err
	}
	base, err := readAsJSON(filepath.Join(config, "olm", "clusterserviceversion.yaml"))
	if err != nil {
		return err
	}
	return yaml.UnmarshalStrict(base, &s.baseCSV)
}

func readAsJSON(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if content, err = yaml.YAMLToJSONStrict(content); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return content, nil
}

// documents returns a generated YAML file with one document for each value.
func documents[T any](values ...T) ([]byte, error) {
	out := []byte("# " + notice + "\n")
	for i, value := range values {
		document, err := yaml.Marshal(value)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, "---\n"...)
		}
		out = append(out, document...)
	}
	return out, nil
}
