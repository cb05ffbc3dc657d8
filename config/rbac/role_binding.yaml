apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mountpoint-operator
  labels:
    app.kubernetes.io/name: mountpoint-operator
    app.kubernetes.io/component: operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: mountpoint-operator
subjects:
- kind: ServiceAccount
  name: mountpoint-operator
  namespace: mountpoint-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mountpoint-operator
  namespace: mountpoint-system
  labels:
    app.kubernetes.io/name: mountpoint-operator
    app.kubernetes.io/component: operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mountpoint-operator
subjects:
- kind: ServiceAccount
  name: mountpoint-operator
  namespace: mountpoint-system
