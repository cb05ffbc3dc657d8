# An admin makes the class once.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: s3
driver: s3.csi.aws.com
deletionPolicy: Delete
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata:
  name: before-job
spec:
  volumeSnapshotClassName: s3
  source:
    persistentVolumeClaimName: data
