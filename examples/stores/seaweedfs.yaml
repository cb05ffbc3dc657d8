# A class whose claims each get a prefix in one bucket of SeaweedFS. Make the bucket first, and fill in the address and the keys.
apiVersion: v1
kind: Secret
metadata:
  name: seaweedfs
  namespace: mountpoint-system
stringData:
  key_id: ACCESS_KEY_ID
  access_key: SECRET_ACCESS_KEY
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: seaweedfs
provisioner: s3.csi.aws.com
allowVolumeExpansion: true
parameters:
  bucket: volumes
  defaultMountOptions: "true"
  csi.storage.k8s.io/provisioner-secret-name: seaweedfs
  csi.storage.k8s.io/provisioner-secret-namespace: mountpoint-system
  csi.storage.k8s.io/node-publish-secret-name: seaweedfs
  csi.storage.k8s.io/node-publish-secret-namespace: mountpoint-system
mountOptions:
  - endpoint-url=http://seaweedfs.example.com:8333
  - region=us-east-1
  - force-path-style
