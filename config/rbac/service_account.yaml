apiVersion: v1
kind: ServiceAccount
metadata:
  name: mountpoint-operator
  namespace: mountpoint-system
  labels:
    app.kubernetes.io/name: mountpoint-operator
    app.kubernetes.io/component: operator
