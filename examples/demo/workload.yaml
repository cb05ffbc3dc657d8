# The bucket "demo" as a volume, and a pod that writes to it.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: demo
spec:
  capacity:
    storage: 1Gi # Required, and ignored.
  accessModes: [ReadWriteMany]
  claimRef:
    namespace: default
    name: demo
  mountOptions: [allow-delete, allow-overwrite, prefix hello/]
  csi:
    driver: s3.csi.aws.com
    volumeHandle: demo # Unique among PersistentVolumes.
    volumeAttributes:
      bucketName: demo
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: demo
  namespace: default
spec:
  accessModes: [ReadWriteMany]
  storageClassName: ""
  volumeName: demo
  resources:
    requests:
      storage: 1Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: demo
  namespace: default
spec:
  securityContext: # on OpenShift, leave this out: each pod is given a user
    runAsUser: 1000
    fsGroup: 1000 # lets this user in
  containers:
  - name: main
    image: busybox:1.37
    command: [sh, -ec, 'echo "Hello from a pod" >/data/hello.txt; trap exit TERM; sleep 86400 & wait']
    volumeMounts:
    - name: data
      mountPath: /data
  volumes:
  - name: data
    persistentVolumeClaim:
      claimName: demo
