# The driver, set up for the local cluster's S3 server.
apiVersion: v1
kind: Secret
metadata:
  name: aws-secret
  namespace: mountpoint-system
stringData:
  key_id: local-access-key
  access_key: local-secret-key
---
apiVersion: mountpoint-operator.io/v1alpha1
kind: MountpointCluster
metadata:
  name: cluster
spec:
  engine: mountpoint
  s3:
    endpoint: http://10.77.0.1:8333
    region: us-east-1
    forcePathStyle: true
    credentialsSecret: aws-secret
  storageClasses:
  - name: s3
    bucket: demo
