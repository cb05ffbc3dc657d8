# The driver signs in through IRSA. The controller needs a role only to provision volumes.
apiVersion: mountpoint-operator.io/v1alpha1
kind: MountpointCluster
metadata:
  name: cluster
spec:
  node:
    serviceAccountAnnotations:
      eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/s3-driver
  controller:
    serviceAccountAnnotations:
      eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/s3-driver
