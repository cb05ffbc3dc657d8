# Claims in another account's bucket. Each mount pod gets keys for its own claim's prefix, and nothing wider.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: s3-scoped
provisioner: s3.csi.aws.com
parameters:
  bucket: shared-data
  roleArn: arn:aws:iam::444455556666:role/shared-data # leave it out on MinIO
  scopeCredentials: "true"
