# The data set: a prefix of an existing bucket, which any user may read and nobody may change.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: dataset
spec:
  capacity:
    storage: 1Ti # required, and not used
  accessModes: [ReadOnlyMany]
  claimRef: {namespace: default, name: dataset}
  mountOptions:
    - prefix=dataset/
    - read-only
    - allow-other
  csi:
    driver: s3.csi.aws.com
    volumeHandle: dataset
    volumeAttributes:
      bucketName: my-datasets
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dataset
  namespace: default
spec:
  accessModes: [ReadOnlyMany]
  storageClassName: ""
  volumeName: dataset
  resources:
    requests:
      storage: 1Ti
---
# The checkpoints: each claim of this class gets a prefix of its own, in which programs can rename.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: checkpoints
provisioner: s3.csi.aws.com
parameters:
  bucket: my-checkpoints
  engine: s3fs
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: checkpoints
  namespace: default
spec:
  accessModes: [ReadWriteMany]
  storageClassName: checkpoints
  resources:
    requests:
      storage: 100Gi
