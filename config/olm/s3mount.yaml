# OLM wants an example of every kind. Only the controller makes S3Mounts, and the console hides them.
apiVersion: mountpoint-operator.io/v1alpha1
kind: S3Mount
metadata:
  name: made-by-the-controller
spec:
  nodeName: node-1
  image: mountpoint-operator:dev
  source:
    volumeName: my-volume
    volumeHandle: my-volume
    engine: mountpoint
    attributes: {bucketName: my-bucket}
