# A store other than AWS's, with a private CA. The Secret and the ConfigMap are in the operator's namespace.
apiVersion: mountpoint-operator.io/v1alpha1
kind: MountpointCluster
metadata:
  name: cluster
spec:
  s3:
    endpoint: https://s3.example.com
    region: us-east-1
    forcePathStyle: true
    credentialsSecret: aws-secret
    caBundle: {name: store-ca, key: ca.crt}
    stsEndpoint: https://sts.example.com # only for pod identity, or if roles are not assumed at the endpoint
