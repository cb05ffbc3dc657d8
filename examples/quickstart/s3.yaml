# An S3 server for trying things out. Its data goes when its pod goes.
# hack/quickstart.sh makes the namespace, and the Secret with random keys.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: s3
  namespace: mountpoint-quickstart
spec:
  selector:
    matchLabels: {app: s3}
  template:
    metadata:
      labels: {app: s3}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000 # hack/quickstart.sh leaves this out on OpenShift.
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: seaweedfs
        image: docker.io/chrislusf/seaweedfs:4.18
        # Only S3 checks keys, so SeaweedFS's other servers stay on loopback.
        command: [weed, server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3, -s3.ip.bind=0.0.0.0,
          -s3.port.iceberg=0, -s3.allowDeleteBucketNotEmpty=false, -master.peers=none, -master.telemetry=false,
          -master.volumeSizeLimitMB=256, -volume.max=100, -volume.minFreeSpace=100MiB]
        env:
        # By default each bucket takes seven volume files.
        - {name: WEED_MASTER_VOLUME_GROWTH_COPY_1, value: "1"}
        envFrom:
        - secretRef: {name: quickstart-keys}
        ports:
        - {name: s3, containerPort: 8333}
        readinessProbe:
          tcpSocket: {port: s3}
          periodSeconds: 2
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: data, mountPath: /data}
      volumes:
      - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: s3
  namespace: mountpoint-quickstart
spec:
  selector: {app: s3}
  ports:
  - {name: s3, port: 8333}
