# A read-only data set with a cache on the node's disk, and a memory limit for its mount pods.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: dataset
spec:
  capacity:
    storage: 1Ti # required, and not used
  accessModes: [ReadOnlyMany]
  claimRef: {namespace: default, name: dataset}
  mountOptions:
    - allow-other
    - metadata-ttl=indefinite
  csi:
    driver: s3.csi.aws.com
    volumeHandle: dataset # any text that no other volume has
    volumeAttributes:
      bucketName: s3://my-bucket/datasets/v3/
      cache: emptyDir
      cacheEmptyDirSizeLimit: 20Gi
      mountpointContainerResourcesRequestsMemory: 1Gi
      mountpointContainerResourcesLimitsMemory: 4Gi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dataset
  namespace: default
spec:
  accessModes: [ReadOnlyMany]
  storageClassName: ""
  volumeName: dataset
  resources:
    requests:
      storage: 1Ti
