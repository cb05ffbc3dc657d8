# An empty spec is right for AWS. For every field: kubectl explain mountpointcluster.spec
apiVersion: mountpoint-operator.io/v1alpha1
kind: MountpointCluster
metadata:
  name: cluster
spec: {}
