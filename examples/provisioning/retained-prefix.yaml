# Mounts a retained prefix whose PersistentVolume is gone. The driver never deletes a static volume's data.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: recovered
spec:
  capacity:
    storage: 1Gi
  accessModes: [ReadWriteMany]
  claimRef:
    namespace: default
    name: recovered
  mountOptions:
  - prefix=default/pvc-5f0c1c52-7d0e-4a53-9c1e-3b8f6a2d9e47/
  - allow-delete
  - allow-overwrite
  - allow-other
  - dir-mode=777
  - file-mode=666
  csi:
    driver: s3.csi.aws.com
    volumeHandle: recovered
    volumeAttributes:
      bucketName: my-cluster-volumes
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: recovered
  namespace: default
spec:
  accessModes: [ReadWriteMany]
  storageClassName: ""
  volumeName: recovered
  resources:
    requests:
      storage: 1Gi
