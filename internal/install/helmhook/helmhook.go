// Package helmhook is the Helm chart's pre-install and pre-upgrade hook. It does what Helm does not:
// update the CRDs, and label a namespace that --create-namespace made.
package helmhook

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/internal/install/manifests"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const enforceLabel = "pod-security.kubernetes.io/enforce"

// ApplyCRDs applies each .yaml file in dir.
func ApplyCRDs(ctx context.Context, c client.Client, dir string, out io.Writer) error {
	paths, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if err != nil || len(paths) == 0 {
		return fmt.Errorf("--crds %q holds no .yaml file", dir)
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		crd := &metav1.PartialObjectMetadata{}
		if err := yaml.Unmarshal(content, crd); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		// Helm made them, so under its name a field that a release drops leaves the CRD.
		if err := c.Patch(ctx, crd, client.RawPatch(types.ApplyYAMLPatchType, content), client.FieldOwner("helm"), client.ForceOwnership); err != nil {
			return fmt.Errorf("applying %s: %w", path, err)
		}
		_, _ = fmt.Fprintf(out, "Applied the CRD %s.\n", crd.Name)
	}
	return nil
}

// LabelNamespace adds the labels and annotations of config/'s namespace. It changes none that is there.
func LabelNamespace(ctx context.Context, c client.Client, name string, out io.Writer) error {
	namespace := &corev1.Namespace{}
	if err := c.Get(ctx, client.ObjectKey{Name: name}, namespace); err != nil {
		return fmt.Errorf("reading the namespace: %w", err)
	}
	if level, chosen := namespace.Labels[enforceLabel]; chosen {
		_, _ = fmt.Fprintf(out, "The namespace %s keeps its Pod Security level, %s.\n", name, level)
		return nil
	}
	wanted, err := namespaceMarks()
	if err != nil {
		return err
	}
	patch := client.MergeFromWithOptions(namespace.DeepCopy(), client.MergeFromWithOptimisticLock{})
	for key, value := range wanted.Labels {
		if !metav1.HasLabel(namespace.ObjectMeta, key) {
			metav1.SetMetaDataLabel(&namespace.ObjectMeta, key, value)
		}
	}
	maps.Copy(wanted.Annotations, namespace.Annotations)
	namespace.Annotations = wanted.Annotations
	if err := c.Patch(ctx, namespace, patch); err != nil {
		return fmt.Errorf("labelling the namespace: %w; label it yourself and set labelNamespace=false", err)
	}
	_, _ = fmt.Fprintf(out, "Labelled the namespace %s as privileged.\n", name)
	return nil
}

// namespaceMarks leaves out the labels that would claim the namespace as ours.
func namespaceMarks() (*metav1.ObjectMeta, error) {
	objects, err := manifests.Objects(manifests.Options{Image: names.Binary, Namespace: names.DefaultNamespace})
	if err != nil {
		return nil, err
	}
	labels := objects[0].GetLabels() // the namespace is applied first
	delete(labels, names.LabelName)
	delete(labels, names.LabelComponent)
	return &metav1.ObjectMeta{Labels: labels, Annotations: objects[0].GetAnnotations()}, nil
}
