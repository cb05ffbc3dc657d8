# A volume written in the pod. It needs spec.inlineVolumes: true on the MountpointCluster.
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
kind: Pod
metadata:
  name: inline
  namespace: default
spec:
  restartPolicy: Never
  securityContext: # on OpenShift, leave this out: each pod is given a user
    runAsUser: 1000
  containers:
    - name: main
      image: docker.io/library/busybox:1.37
      command: [ls, /data]
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      csi:
        driver: s3.csi.aws.com
        readOnly: true
        nodePublishSecretRef: {name: team-keys}
        volumeAttributes:
          bucketName: my-bucket
          mountOptions: prefix=reports/,allow-other
