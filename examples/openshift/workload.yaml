apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hello
spec:
  storageClassName: s3
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: hello
  # A pod that an admin creates could otherwise get a constraint that assigns no uid.
  annotations: {openshift.io/required-scc: restricted-v2}
spec:
  # No uid: OpenShift assigns one from the project's range.
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
  - name: shell
    image: registry.access.redhat.com/ubi9/ubi-minimal
    command: [sh, -c, trap exit TERM; sleep infinity & wait]
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
    volumeMounts:
    - {name: data, mountPath: /data}
  volumes:
  - name: data
    persistentVolumeClaim: {claimName: hello}
