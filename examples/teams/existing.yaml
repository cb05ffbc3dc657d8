# A team's claim on a bucket of its own. Without the second annotation it gets the whole bucket.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: archive
  annotations:
    mountpoint-operator.io/bucket: my-archive
    mountpoint-operator.io/prefix: reports/
spec:
  accessModes: [ReadWriteMany]
  storageClassName: s3-existing
  resources:
    requests:
      storage: 1Gi # required, and not used
