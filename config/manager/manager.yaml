apiVersion: apps/v1
kind: Deployment
metadata:
  name: mountpoint-operator
  namespace: mountpoint-system
  labels:
    app.kubernetes.io/name: mountpoint-operator
    app.kubernetes.io/component: operator
spec:
  replicas: 1
  # A selector cannot be changed, so this one must stay the same in every release.
  selector:
    matchLabels:
      app.kubernetes.io/name: mountpoint-operator
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mountpoint-operator
        app.kubernetes.io/component: operator
      annotations:
        openshift.io/required-scc: restricted-v2
    spec:
      serviceAccountName: mountpoint-operator
      terminationGracePeriodSeconds: 10
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - key: status-taint.cluster-autoscaler.kubernetes.io/mountpoint-driver-not-ready
        operator: Exists
      - key: s3.csi.aws.com/agent-not-ready
        operator: Exists
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: operator
        # The operands run this image too, unless RELATED_IMAGE_DRIVER names another.
        image: mountpoint-operator:dev
        imagePullPolicy: IfNotPresent
        command: [mountpoint-operator, operator]
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        ports:
        - name: health
          containerPort: 8081
          protocol: TCP
        - name: metrics
          containerPort: 8443
          protocol: TCP
        startupProbe:
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 300
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          timeoutSeconds: 5
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 10m
            memory: 48Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
