{{- /*
Helm creates the CRDs in crds/ but never updates them, and --create-namespace sets no label. This
hook does both. The CRDs cannot be templates, as the MountpointCluster could then not be in a first install.
*/}}
{{- $name := "mountpoint-operator-prepare" }}
{{- $hook := include "mountpoint-operator.hook" "pre-install,pre-upgrade" }}
{{- $crds := .Files.Glob "crds/*.yaml" }}
{{- $args := list "prepare" "--crds=/crds" }}
{{- if .Values.labelNamespace }}
{{- $args = append $args (printf "--label-namespace=%s" .Release.Namespace) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- $hook | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{- $hook | nindent 2 }}
rules:
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames:
  {{- range $path, $_ := $crds }}
  - {{ ($.Files.Get $path | fromYaml).metadata.name }}
  {{- end }}
  verbs: [create, patch]
{{- if .Values.labelNamespace }}
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [{{ .Release.Namespace | quote }}]
  verbs: [get, patch]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  {{- $hook | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
- kind: ServiceAccount
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- $hook | nindent 2 }}
data:
  {{- $crds.AsConfig | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- $hook | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  {{- include "mountpoint-operator.job" (dict "root" . "account" $name "args" $args "configMap" $name) | nindent 2 }}
