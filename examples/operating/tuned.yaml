# The driver on a pool of nodes, with its own limits, an IAM role and a certificate from elsewhere.
apiVersion: mountpoint-operator.io/v1alpha1
kind: MountpointCluster
metadata:
  name: cluster
spec:
  node:
    kubeletDir: /var/lib/k0s/kubelet
    nodeSelector:
      example.com/s3: "true"
    serviceAccountAnnotations:
      eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/mountpoint-node
    imagePullSecrets:
    - name: registry
  controller:
    logLevel: debug
    tolerations:
    - key: node-role.kubernetes.io/control-plane
      operator: Exists
    imagePullSecrets:
    - name: registry
  mountPods:
    upgrade: Live
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 2Gi}
    labels:
      example.com/cost-center: storage
    imagePullSecrets:
    - name: registry # in the namespace mountpoint-mounts
  certificates:
    secretName: mountpoint-webhook-tls
