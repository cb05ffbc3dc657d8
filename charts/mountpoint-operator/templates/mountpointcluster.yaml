{{- if .Values.cluster.create }}
apiVersion: mountpoint-operator.io/v1alpha1
kind: MountpointCluster
metadata:
  name: cluster
  labels:
    {{- include "mountpoint-operator.labels" . | nindent 4 }}
  annotations:
    # Only the pre-delete hook deletes it, so an upgrade that forgets the values cannot remove the driver.
    helm.sh/resource-policy: keep
spec:
  {{- .Values.cluster.spec | default dict | toYaml | nindent 2 }}
{{- else if .Values.cluster.spec }}
{{- fail "cluster.spec has no effect unless cluster.create is true; add --set cluster.create=true" }}
{{- end }}
