# Each replica gets a prefix of its own from the class "s3".
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: journal
spec:
  replicas: 3
  selector:
    matchLabels:
      app: journal
  template:
    metadata:
      labels:
        app: journal
    spec:
      securityContext: # on OpenShift, leave this out: each pod is given a user
        runAsUser: 1000
      containers:
      - name: main
        image: busybox:1.37
        command: [sh, -ec, 'hostname >/data/started-$(date +%s); trap exit TERM; sleep 86400 & wait']
        volumeMounts:
        - name: data
          mountPath: /data
  volumeClaimTemplates:
  - metadata:
      name: data
    spec:
      storageClassName: s3
      accessModes: [ReadWriteOnce]
      resources:
        requests:
          storage: 1Gi # Nominal.
