apiVersion: v1
kind: Namespace
metadata:
  name: mountpoint-system
  labels:
    # The node plugin runs here, and is privileged.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
    security.openshift.io/scc.podSecurityLabelSync: "false"
  annotations:
    # Otherwise OpenShift's default node selector would keep the node plugin off some nodes.
    openshift.io/node-selector: ""
---
# Volumes work in every namespace in either mode. Without targetNamespaces (AllNamespaces), OLM would
# also widen the operator's Role, with its right to read Secrets, to the whole cluster.
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata:
  name: mountpoint-operator
  namespace: mountpoint-system
spec:
  targetNamespaces: [mountpoint-system]
