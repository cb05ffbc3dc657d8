apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hello
  namespace: mountpoint-quickstart
spec:
  storageClassName: s3-quickstart
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: hello
  namespace: mountpoint-quickstart
  # A pod that an admin creates could otherwise get a constraint that assigns no uid.
  annotations: {openshift.io/required-scc: restricted-v2}
spec:
  terminationGracePeriodSeconds: 5
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000 # hack/quickstart.sh leaves this out on OpenShift.
    seccompProfile: {type: RuntimeDefault}
  containers:
  - name: shell
    image: docker.io/library/busybox:1.37
    command: [sh, -c, trap exit TERM; sleep 2147483647 & wait]
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
    volumeMounts:
    - {name: data, mountPath: /data}
  volumes:
  - name: data
    persistentVolumeClaim: {claimName: hello}
