# Claims of this class refuse writes while they hold more than their size.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: s3-limited
provisioner: s3.csi.aws.com
allowVolumeExpansion: true
parameters:
  bucket: shared
  enforceSize: "true"
