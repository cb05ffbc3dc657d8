# Each pod that uses this volume signs in as its own service account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trainer
  namespace: default
  annotations:
    # Leave this out to use EKS Pod Identity.
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/trainer
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: shared
spec:
  capacity:
    storage: 1Ti # required, and not used
  accessModes: [ReadWriteMany]
  claimRef: {namespace: default, name: shared}
  mountOptions:
    - region=eu-west-1
  csi:
    driver: s3.csi.aws.com
    volumeHandle: shared # any text that no other volume has
    volumeAttributes:
      bucketName: my-bucket
      authenticationSource: pod
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shared
  namespace: default
spec:
  accessModes: [ReadWriteMany]
  storageClassName: ""
  volumeName: shared
  resources:
    requests:
      storage: 1Ti
