package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/version"
)

const (
	channel = "stable"
	// envImage names the operands' image, in the form that mirroring tools look for.
	envImage = "RELATED_IMAGE_DRIVER"
)

// skipRange lets any earlier release upgrade straight to this one.
func skipRange() string { return "<" + version.Version }

func bundleAnnotations() map[string]string {
	const prefix = "operators.operatorframework.io.bundle."
	return map[string]string{
		prefix + "mediatype.v1":       "registry+v1",
		prefix + "manifests.v1":       "manifests/",
		prefix + "metadata.v1":        "metadata/",
		prefix + "package.v1":         names.Binary,
		prefix + "channels.v1":        channel,
		prefix + "channel.default.v1": channel,
		// OpenShift 4.18 is Kubernetes 1.31.
		"com.redhat.openshift.versions": "v4.18",
	}
}

// manifest is an object without a status.
type manifest[Spec any] struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     Spec              `json:"spec,omitzero"`
}

func (s *source) bundle() (files, error) {
	csv, err := s.csv()
	if err != nil {
		return nil, err
	}
	annotations := bundleAnnotations()
	out := files{"bundle.Dockerfile": bundleDockerfile(annotations)}
	if out["bundle/metadata/annotations.yaml"], err = documents(map[string]map[string]string{"annotations": annotations}); err != nil {
		return nil, err
	}
	for _, crd := range s.crds {
		out["bundle/manifests/"+crd.file] = crd.content
	}
	out["bundle/manifests/"+names.Binary+".clusterserviceversion.yaml"], err =
		documents(manifest[*olm.ClusterServiceVersionSpec]{csv.TypeMeta, csv.ObjectMeta, &csv.Spec})
	return out, err
}

func bundleDockerfile(labels map[string]string) []byte {
	out := []byte("# " + notice + "\nFROM scratch\n")
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		out = fmt.Appendf(out, "LABEL %s=%q\n", key, labels[key])
	}
	return append(out, "COPY bundle/manifests /manifests/\nCOPY bundle/metadata /metadata/\n"...)
}

// csv completes the hand-written ClusterServiceVersion.
func (s *source) csv() (*olm.ClusterServiceVersion, error) {
	csv := s.baseCSV.DeepCopy()
	csv.Name = names.Binary + ".v" + version.Version
	if err := csv.Spec.Version.UnmarshalJSON([]byte(strconv.Quote(version.Version))); err != nil {
		return nil, fmt.Errorf("the version %q: %w", version.Version, err)
	}
	maps.Copy(csv.Labels, names.ComponentOperator.Labels())
	if err := s.annotate(csv.Annotations); err != nil {
		return nil, err
	}
	csv.Spec.Icon = []olm.Icon{{Data: base64.StdEncoding.EncodeToString(s.icon), MediaType: "image/svg+xml"}}
	csv.Spec.RelatedImages = []olm.RelatedImage{{Name: "driver", Image: s.image}}
	csv.Spec.InstallStrategy = s.strategy()
	for i := range csv.Spec.CustomResourceDefinitions.Owned {
		if err := s.describe(&csv.Spec.CustomResourceDefinitions.Owned[i]); err != nil {
			return nil, fmt.Errorf("config/olm/clusterserviceversion.yaml: %w", err)
		}
	}
	return csv, nil
}

func (s *source) annotate(annotations map[string]string) error {
	examples, err := json.MarshalIndent([]json.RawMessage{s.clusterExample, s.mountExample}, "", "  ")
	if err != nil {
		return err
	}
	namespace, err := json.MarshalIndent(manifest[struct{}]{TypeMeta: s.namespace.TypeMeta, Metadata: s.namespace.ObjectMeta}, "", "  ")
	maps.Copy(annotations, map[string]string{
		"alm-examples":             string(examples),
		"containerImage":           s.image,
		olm.SkipRangeAnnotationKey: skipRange(),
		"operatorframework.io/initialization-resource":      string(s.clusterExample),
		"operatorframework.io/suggested-namespace":          s.namespace.Name,
		"operatorframework.io/suggested-namespace-template": string(namespace),
		// OpenShift's mirrors serve images by digest.
		"features.operators.openshift.io/disconnected": strconv.FormatBool(strings.Contains(s.image, "@")),
	})
	return err
}

func (s *source) strategy() olm.NamedInstallStrategy {
	deployment := s.deployment.DeepCopy()
	pod := &deployment.Spec.Template.Spec
	pod.Containers[0].Env = append(pod.Containers[0].Env, corev1.EnvVar{Name: envImage, Value: s.image})
	return olm.NamedInstallStrategy{
		StrategyName: olm.InstallStrategyNameDeployment,
		StrategySpec: olm.StrategyDetailsDeployment{
			DeploymentSpecs:    []olm.StrategyDeploymentSpec{{Name: deployment.Name, Label: deployment.Labels, Spec: deployment.Spec}},
			Permissions:        []olm.StrategyDeploymentPermissions{{ServiceAccountName: pod.ServiceAccountName, Rules: s.role.Rules}},
			ClusterPermissions: []olm.StrategyDeploymentPermissions{{ServiceAccountName: pod.ServiceAccountName, Rules: s.clusterRole.Rules}},
		},
	}
}
