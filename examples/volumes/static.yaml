# A prefix of an existing bucket, for a pod that does not run as root.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: reports
spec:
  capacity:
    storage: 1Ti # required, and not used
  accessModes: [ReadWriteMany]
  claimRef: {namespace: default, name: reports}
  mountOptions:
    - prefix=reports/
    - region=eu-west-1
    - allow-delete
    - allow-overwrite
  csi:
    driver: s3.csi.aws.com
    volumeHandle: reports # any text that no other volume has
    volumeAttributes:
      bucketName: my-bucket
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: reports
  namespace: default
spec:
  accessModes: [ReadWriteMany]
  storageClassName: ""
  volumeName: reports
  resources:
    requests:
      storage: 1Ti
---
apiVersion: v1
kind: Pod
metadata:
  name: reports
  namespace: default
spec:
  restartPolicy: Never
  securityContext: # on OpenShift, leave this out: each pod is given a user and a group
    runAsUser: 1000
    fsGroup: 1000 # lets this user in
  containers:
    - name: main
      image: docker.io/library/busybox:1.37
      command: [sh, -c, "date > /data/today && cat /data/today"]
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: reports}
