# A model in a bucket, and a server that loads it. docs/models.md explains the attributes.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: model
spec:
  capacity:
    storage: 1Ti # required, and not used
  accessModes: [ReadOnlyMany]
  claimRef: {namespace: default, name: model}
  mountOptions:
    - allow-other
  csi:
    driver: s3.csi.aws.com
    volumeHandle: model # any text that no other volume has
    volumeAttributes:
      bucketName: s3://my-bucket/models/v1/
      cache: emptyDir
      cacheEmptyDirSizeLimit: 20Gi # a tenth more than the model
      preload: "*.json, **/*.safetensors"
      keepMounted: 30m
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: model
  namespace: default
spec:
  accessModes: [ReadOnlyMany]
  storageClassName: ""
  volumeName: model
  resources:
    requests:
      storage: 1Ti
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: model-server
  namespace: default
spec:
  selector:
    matchLabels: {app: model-server}
  template:
    metadata:
      labels: {app: model-server}
    spec:
      terminationGracePeriodSeconds: 2
      securityContext: {runAsUser: 1000, runAsNonRoot: true}
      containers:
        - name: main
          image: docker.io/library/busybox:1.37 # your model server
          command: [sh, -ec, "md5sum /model/*.safetensors; touch /tmp/loaded; sleep infinity"]
          # The volume is there before the model is, so give the load time.
          startupProbe:
            exec: {command: [test, -e, /tmp/loaded]}
            periodSeconds: 2
            failureThreshold: 900
          volumeMounts:
            - {name: model, mountPath: /model}
      volumes:
        - name: model
          persistentVolumeClaim: {claimName: model}
