# A volume with its own keys, on its own store. For a private CA, add the entry ca.crt to the Secret.
apiVersion: v1
kind: Secret
metadata:
  name: team-keys
  namespace: default
stringData:
  AWS_ACCESS_KEY_ID: replace-me
  AWS_SECRET_ACCESS_KEY: replace-me
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: team
spec:
  capacity:
    storage: 1Ti # required, and not used
  accessModes: [ReadWriteMany]
  claimRef: {namespace: default, name: team}
  mountOptions:
    - endpoint-url=https://s3.example.com
    - force-path-style
    - allow-delete
    - allow-overwrite
  csi:
    driver: s3.csi.aws.com
    volumeHandle: team # any text that no other volume has
    nodePublishSecretRef: {namespace: default, name: team-keys}
    volumeAttributes:
      bucketName: team-bucket
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: team
  namespace: default
spec:
  accessModes: [ReadWriteMany]
  storageClassName: ""
  volumeName: team
  resources:
    requests:
      storage: 1Ti
