# For programs that rename, append or write at random. A file reaches S3 only some time after
# its close, and until then it is on the node's disk alone.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: s3-rclone
provisioner: s3.csi.aws.com
allowVolumeExpansion: true
parameters:
  bucket: my-bucket
  engine: rclone
