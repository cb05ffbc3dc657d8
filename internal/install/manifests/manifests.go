// Package manifests renders the embedded files of config/ for a namespace and an image.
package manifests

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"unicode"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/config"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// Options are what differs between installations.
type Options struct {
	Image     string
	Namespace string
	// DriverName, if set, is a driver whose start-up taint the operator must tolerate as well.
	DriverName string
}

// Validate returns an error that names the first flag with a wrong value.
func (o Options) Validate() error {
	if o.Image == "" || strings.ContainsFunc(o.Image, unicode.IsSpace) {
		return fmt.Errorf("%q is not an image; give the operator's image with --image, such as registry.example.com/mountpoint-operator:v1", o.Image)
	}
	if problems := validation.IsDNS1123Label(o.Namespace); len(problems) > 0 {
		return fmt.Errorf("--namespace %q: %s", o.Namespace, problems[0])
	}
	if problems := validation.IsDNS1123Subdomain(o.DriverName); o.DriverName != "" && len(problems) > 0 {
		return fmt.Errorf("--driver-name %q: %s", o.DriverName, problems[0])
	}
	return nil
}

// Render returns the whole installation as YAML: the CRDs, then Objects.
func Render(options Options) ([]byte, error) {
	objects, err := Objects(options)
	if err != nil {
		return nil, err
	}
	crds, err := fs.Glob(config.Files, "crd/bases/*.yaml")
	if err != nil {
		return nil, err
	}
	var out []byte
	for _, path := range crds {
		crd, err := config.Files.ReadFile(path)
		if err != nil {
			return nil, err
		}
		out = fmt.Appendf(out, "---\n%s", bytes.TrimPrefix(crd, []byte("---\n")))
	}
	for _, object := range objects {
		document, err := yaml.Marshal(object)
		if err != nil {
			return nil, err
		}
		out = fmt.Appendf(out, "---\n%s", document)
	}
	return out, nil
}

// Objects returns all of the installation but the CRDs, in the order in which it can be applied.
func Objects(options Options) ([]client.Object, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	var all []client.Object
	for _, path := range []string{
		"manager/namespace.yaml", "rbac/service_account.yaml", "rbac/role.yaml", "rbac/role_binding.yaml", "manager/manager.yaml",
	} {
		objects, err := decode(path)
		if err != nil {
			return nil, fmt.Errorf("reading config/%s: %w", path, err)
		}
		all = append(all, objects...)
	}
	for _, object := range all {
		options.customize(object)
	}
	return all, nil
}

func decode(path string) ([]client.Object, error) {
	content, err := config.Files.ReadFile(path)
	if err != nil {
		return nil, err
	}
	decoder := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content)))
	var objects []client.Object
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			return nil, err
		}
		decoded, _, err := decoder.Decode(document, nil, nil)
		if err != nil {
			return nil, err
		}
		object, ok := decoded.(client.Object)
		if !ok {
			return nil, fmt.Errorf("%T is not an object", decoded)
		}
		objects = append(objects, object)
	}
}

func (o Options) customize(object client.Object) {
	if object.GetNamespace() != "" {
		object.SetNamespace(o.Namespace)
	}
	switch object := object.(type) {
	case *corev1.Namespace:
		object.Name = o.Namespace
	case *rbacv1.ClusterRoleBinding:
		object.Subjects[0].Namespace = o.Namespace
	case *rbacv1.RoleBinding:
		object.Subjects[0].Namespace = o.Namespace
	case *appsv1.Deployment:
		pod := &object.Spec.Template.Spec
		pod.Containers[0].Image = o.Image
		if o.DriverName != "" {
			pod.Tolerations = append(pod.Tolerations,
				corev1.Toleration{Key: names.StartupTaint(o.DriverName), Operator: corev1.TolerationOpExists})
		}
	}
}
