{{- if .Values.cluster.create }}
# Removes the driver while the operator is still there to do it. It fails, and deletes nothing, while a volume is in use.
apiVersion: batch/v1
kind: Job
metadata:
  name: mountpoint-operator-uninstall
  namespace: {{ .Release.Namespace | quote }}
  {{- include "mountpoint-operator.hook" "pre-delete" | nindent 2 }}
spec:
  {{- include "mountpoint-operator.job" (dict "root" . "account" "mountpoint-operator" "args" (list "uninstall")) | nindent 2 }}
{{- end }}
