{{ include "mountpoint-operator.deployment" . }}
