package operator

import (
	"context"
	"fmt"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/controllers/cluster"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const (
	envPodName      = "POD_NAME"
	envPodNamespace = "POD_NAMESPACE"
	// envImage has the form that the tools for disconnected installations look for.
	envImage = "RELATED_IMAGE_DRIVER"
	// envRoleARN is set by OLM on an OpenShift cluster that uses STS.
	envRoleARN = "ROLEARN"
)

// discover learns how and where the operator is installed.
func (o options) discover(ctx context.Context, reader client.Reader, mapper meta.RESTMapper) (cluster.Config, error) {
	config := cluster.Config{Namespace: o.namespace, Image: o.image, RoleARN: os.Getenv(envRoleARN)}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"} {
		if value := os.Getenv(name); value != "" {
			config.Proxy = append(config.Proxy, corev1.EnvVar{Name: name, Value: value})
		}
	}
	_, err := mapper.RESTMapping(schema.GroupKind{Group: "security.openshift.io", Kind: "SecurityContextConstraints"}, "v1")
	if err != nil && !meta.IsNoMatchError(err) {
		// Guessing would take rights away from a running plugin.
		return cluster.Config{}, fmt.Errorf("finding out whether this is OpenShift: %w", err)
	}
	config.OpenShift = err == nil
	if config.Image == "" {
		if config.Image, err = o.ownImage(ctx, reader); err != nil {
			return cluster.Config{}, fmt.Errorf("finding the operator's own image: %w; set --image or $%s", err, envImage)
		}
	}
	return config, nil
}

// ownImage reads the operator's pod, so that whatever set its image has set the operands' too.
func (o options) ownImage(ctx context.Context, reader client.Reader) (string, error) {
	name := os.Getenv(envPodName)
	if name == "" {
		return "", fmt.Errorf("$%s is not set", envPodName)
	}
	pod := &corev1.Pod{}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: o.namespace, Name: name}, pod); err != nil {
		return "", err
	}
	i := slices.IndexFunc(pod.Spec.Containers, func(container corev1.Container) bool { return container.Name == string(names.ComponentOperator) })
	if i < 0 {
		return "", fmt.Errorf("pod %s has no container named %s", name, names.ComponentOperator)
	}
	return pod.Spec.Containers[i].Image, nil
}
