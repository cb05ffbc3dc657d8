# For files that are read often and seldom change.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: s3-read-mostly
provisioner: s3.csi.aws.com
allowVolumeExpansion: true
parameters:
  bucket: my-bucket
  engine: mountpoint
  cache: emptyDir
  cacheEmptyDirSizeLimit: 10Gi
  defaultMountOptions: "true" # Or the options below would replace those that let any uid write.
mountOptions:
  # How long a node trusts what it knows of a file, without asking S3. A file that was added,
  # replaced or deleted elsewhere can look unchanged for that long. By default every open asks S3.
  - metadata-ttl=300
  # Notice new files sooner than changed ones.
  - negative-metadata-ttl=10
