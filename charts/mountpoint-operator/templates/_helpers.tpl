{{- define "mountpoint-operator.labels" -}}
app.kubernetes.io/name: mountpoint-operator
app.kubernetes.io/component: operator
{{- end }}

{{/* The image. It takes the packaged one as "packaged", and .Values.image as "values". */}}
{{- define "mountpoint-operator.image" -}}
{{- $repository := regexReplaceAll "(:[^:/@]+)?(@.*)?$" .packaged "" }}
{{- .values.repository | default $repository }}
{{- if .values.digest }}@{{ .values.digest }}
{{- else if .values.tag }}:{{ .values.tag }}
{{- else }}{{ trimPrefix $repository .packaged }}
{{- end }}
{{- end }}

{{/* The operator's Deployment: the one in config/, with the values laid over it. */}}
{{- define "mountpoint-operator.deployment" -}}
{{- $deployment := .Files.Get "files/deployment.yaml" | fromYaml }}
{{- $_ := unset $deployment "status" }}
{{- $_ = set $deployment.metadata "namespace" .Release.Namespace }}

{{- $metadata := $deployment.spec.template.metadata }}
{{- $_ = merge $metadata (dict "labels" .Values.podLabels "annotations" .Values.podAnnotations | deepCopy) }}

{{- $pod := $deployment.spec.template.spec }}
{{- $_ = merge $pod (pick .Values "nodeSelector" | deepCopy) }}
{{- range $key, $value := pick .Values "imagePullSecrets" "affinity" "priorityClassName" }}
  {{- if $value }}{{ $_ = set $pod $key $value }}{{ end }}
{{- end }}
{{- $tolerations := concat $pod.tolerations (.Values.tolerations | default list) }}
{{- with (.Values.cluster.spec | default dict).driverName }}
  {{- $tolerations = append $tolerations (dict "key" (printf "%s/agent-not-ready" .) "operator" "Exists") }}
{{- end }}
{{- $_ = set $pod "tolerations" (uniq $tolerations) }}

{{- $container := first $pod.containers }}
{{- $_ = set $container "image" (include "mountpoint-operator.image" (dict "packaged" $container.image "values" .Values.image)) }}
{{- $_ = set $container "env" (concat $container.env (.Values.env | default list)) }}
{{- with .Values.image.pullPolicy }}{{ $_ = set $container "imagePullPolicy" . }}{{ end }}
{{- with .Values.resources }}{{ $_ = set $container "resources" . }}{{ end }}
{{- with .Values.logLevel }}{{ $_ = set $container "args" (list (printf "--log-level=%s" .)) }}{{ end }}
{{- toYaml $deployment }}
{{- end }}

{{/*
The spec of a hook's Job, whose pod is placed and confined as the operator's is. It takes "root",
"account", "args", and optionally "configMap", which is mounted at /crds.
*/}}
{{- define "mountpoint-operator.job" -}}
{{- $template := (include "mountpoint-operator.deployment" .root | fromYaml).spec.template }}
{{- /* The operator's Deployment and monitor select by this label. */}}
{{- $_ := set $template.metadata.labels "app.kubernetes.io/component" "hook" }}
{{- $container := omit (first $template.spec.containers) "ports" "startupProbe" "livenessProbe" "readinessProbe" "args" }}
{{- $_ = set $container "name" "hook" }}
{{- $_ = set $container "command" (prepend .args "mountpoint-operator") }}
{{- $_ = set $container "terminationMessagePolicy" "FallbackToLogsOnError" }}
{{- with .configMap }}
  {{- $_ = set $container "volumeMounts" (list (dict "name" "crds" "mountPath" "/crds" "readOnly" true)) }}
  {{- $_ = set $template.spec "volumes" (list (dict "name" "crds" "configMap" (dict "name" .))) }}
{{- end }}
{{- $_ = mergeOverwrite $template.spec (dict "containers" (list $container) "serviceAccountName" .account "restartPolicy" "Never") }}
{{- toYaml (dict "backoffLimit" 0 "template" $template) }}
{{- end }}

{{/* The metadata of a hook, but for its name. It takes the events on which the hook runs. */}}
{{- define "mountpoint-operator.hook" -}}
labels:
  {{- include "mountpoint-operator.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: {{ . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  helm.sh/hook-output-log-policy: hook-failed
{{- end }}
