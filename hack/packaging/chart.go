package main

import (
	"bytes"
	"errors"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/version"
)

const chartDir = "charts/" + names.Binary

// chartMetadata is Chart.yaml.
type chartMetadata struct {
	APIVersion  string   `json:"apiVersion"`
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Version     string   `json:"version"`
	AppVersion  string   `json:"appVersion"`
	KubeVersion string   `json:"kubeVersion"`
	Home        string   `json:"home"`
	Keywords    []string `json:"keywords"`
}

// chart returns the chart's generated files. The hand-written templates lay the values over
// files/deployment.yaml, so that no field of the Deployment is written twice.
func (s *source) chart() (files, error) {
	metadata, metadataErr := documents(chartMetadata{
		APIVersion: "v2", Name: names.Binary, Description: s.baseCSV.Annotations["description"],
		Version: version.Version, AppVersion: "v" + version.Version,
		// Without "-0", versions such as 1.31.2-eks-1 would not match.
		KubeVersion: ">=" + s.baseCSV.Spec.MinKubeVersion + "-0",
		Home:        s.baseCSV.Spec.Provider.URL, Keywords: s.baseCSV.Spec.Keywords,
	})
	deployment, deploymentErr := documents(s.deployment)
	access, accessErr := documents(s.access...)
	out := files{
		chartDir + "/Chart.yaml":            metadata,
		chartDir + "/files/deployment.yaml": deployment,
		chartDir + "/templates/rbac.yaml": bytes.ReplaceAll(access,
			[]byte("namespace: "+names.DefaultNamespace+"\n"), []byte("namespace: {{ .Release.Namespace | quote }}\n")),
	}
	for _, crd := range s.crds {
		out[chartDir+"/crds/"+crd.file] = crd.content
	}
	return out, errors.Join(metadataErr, deploymentErr, accessErr)
}
