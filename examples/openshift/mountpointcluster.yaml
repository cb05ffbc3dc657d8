# The driver for Amazon S3, with a class that gives each claim a prefix in a bucket that exists.
apiVersion: mountpoint-operator.io/v1alpha1
kind: MountpointCluster
metadata:
  name: cluster
spec:
  # Leave this out if the Subscription has ROLEARN.
  s3: {credentialsSecret: aws-secret}
  storageClasses:
  - {name: s3, bucket: my-bucket}
