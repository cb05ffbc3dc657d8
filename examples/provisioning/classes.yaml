# Two classes that the operator makes and keeps up to date.
apiVersion: mountpoint-operator.io/v1alpha1
kind: MountpointCluster
metadata:
  name: cluster
spec:
  storageClasses:
  - name: s3 # A prefix per claim, in a bucket that exists.
    bucket: my-cluster-volumes
    parameters:
      prefixTemplate: ${pvc.namespace}/${pv.name}
  - name: s3-bucket # A new bucket per claim, kept when the claim is deleted.
    reclaimPolicy: Retain
    namespaceSelector:
      matchLabels:
        example.com/own-buckets: "true"
