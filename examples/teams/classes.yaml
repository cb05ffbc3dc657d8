# Each claim gets a prefix of its own in one bucket, under its team's name.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: s3-teams
provisioner: s3.csi.aws.com
allowVolumeExpansion: true
parameters:
  bucket: my-teams
  prefixTemplate: ${pvc.namespace}/${pv.name}
  namespaceSelector: example.com/team
  enforceSize: "true"
  scopeCredentials: "true"
---
# Each claim names a bucket that its team has already, and is mounted with that team's Secret s3-keys.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: s3-existing
provisioner: s3.csi.aws.com
parameters:
  existingBuckets: "true"
  namespaceSelector: example.com/team
  csi.storage.k8s.io/node-publish-secret-name: s3-keys
  csi.storage.k8s.io/node-publish-secret-namespace: ${pvc.namespace}
