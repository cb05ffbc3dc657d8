# For files that are written once, from start to end. A file whose fsync succeeded is in S3.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: s3-mountpoint
provisioner: s3.csi.aws.com
allowVolumeExpansion: true
parameters:
  bucket: my-bucket
  engine: mountpoint
