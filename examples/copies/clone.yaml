# A new claim with the files of the claim "data".
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: experiment
spec:
  storageClassName: s3
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
  dataSource:
    kind: PersistentVolumeClaim
    name: data
