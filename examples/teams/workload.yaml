# What a team applies in its own namespace: a claim, and a pod that writes to it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec:
  accessModes: [ReadWriteMany]
  storageClassName: s3-teams
  resources:
    requests:
      storage: 15Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: app
spec:
  securityContext: # on OpenShift, leave this out: each pod is given a user
    runAsUser: 1000
  containers:
    - name: app
      image: docker.io/library/busybox:1.37
      command: [sh, -c, "echo hello >/data/hello; trap exit TERM; sleep 86400 & wait"]
      volumeMounts:
        - name: data
          mountPath: /data
  volumes:
    - name: data
      persistentVolumeClaim:
        claimName: data
