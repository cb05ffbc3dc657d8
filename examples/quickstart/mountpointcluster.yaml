# The driver, for the S3 server of s3.yaml. hack/quickstart.sh replaces the host name with the
# Service's address, so that it also works where there is no cluster DNS.
apiVersion: mountpoint-operator.io/v1alpha1
kind: MountpointCluster
metadata:
  name: cluster
spec:
  engine: mountpoint
  s3:
    endpoint: http://s3.mountpoint-quickstart.svc:8333
    region: us-east-1
    forcePathStyle: true
    credentialsSecret: quickstart-keys
  storageClasses:
  - name: s3-quickstart # a new bucket for each claim
  controller:
    replicas: 1
  mountPods:
    env:
    - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
