# A snapshot that is in the store already, given to the namespace "default".
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata:
  name: imported
spec:
  driver: s3.csi.aws.com
  deletionPolicy: Retain
  source:
    # The first content's status.snapshotHandle.
    snapshotHandle: s3://my-cluster-volumes/.snapshots/snapshot-0b9d1c1e-6f0a-4c57-9d43-52f1a7e0c8aa/
  volumeSnapshotRef:
    namespace: default
    name: imported
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata:
  namespace: default
  name: imported
spec:
  source:
    volumeSnapshotContentName: imported
