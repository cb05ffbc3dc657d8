# A store inside the cluster whose certificate is from OpenShift's service CA, such as NooBaa.
# OpenShift writes that CA into this ConfigMap, under the key service-ca.crt.
apiVersion: v1
kind: ConfigMap
metadata:
  name: service-ca
  namespace: mountpoint-system
  annotations: {service.beta.openshift.io/inject-cabundle: "true"}
---
apiVersion: mountpoint-operator.io/v1alpha1
kind: MountpointCluster
metadata:
  name: cluster
spec:
  s3:
    endpoint: https://s3.openshift-storage.svc
    forcePathStyle: true
    credentialsSecret: aws-secret
    caBundle: {name: service-ca, key: service-ca.crt}
