# For ordinary programs, which rename, append, make links and set modes. A file is in S3 once its close has succeeded.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: s3-s3fs
provisioner: s3.csi.aws.com
allowVolumeExpansion: true
parameters:
  bucket: my-bucket
  engine: s3fs
