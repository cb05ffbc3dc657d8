apiVersion: v1
kind: Namespace
metadata:
  name: mountpoint-system
  labels:
    app.kubernetes.io/name: mountpoint-operator
    app.kubernetes.io/component: operator
    # The node plugin runs here, and is privileged.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
    security.openshift.io/scc.podSecurityLabelSync: "false"
  annotations:
    # Otherwise OpenShift's default node selector would keep the node plugin off some nodes.
    openshift.io/node-selector: ""
