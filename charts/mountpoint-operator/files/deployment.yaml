# Generated from config/ by `make bundle`. Do not edit.
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: mountpoint-operator
  name: mountpoint-operator
  namespace: mountpoint-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: operator
      app.kubernetes.io/name: mountpoint-operator
  strategy: {}
  template:
    metadata:
      annotations:
        openshift.io/required-scc: restricted-v2
      labels:
        app.kubernetes.io/component: operator
        app.kubernetes.io/name: mountpoint-operator
    spec:
      containers:
      - command:
        - mountpoint-operator
        - operator
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        image: mountpoint-operator:dev
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          timeoutSeconds: 5
        name: operator
        ports:
        - containerPort: 8081
          name: health
          protocol: TCP
        - containerPort: 8443
          name: metrics
          protocol: TCP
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
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 300
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 1
          timeoutSeconds: 5
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: mountpoint-operator
      terminationGracePeriodSeconds: 10
      tolerations:
      - key: status-taint.cluster-autoscaler.kubernetes.io/mountpoint-driver-not-ready
        operator: Exists
      - key: s3.csi.aws.com/agent-not-ready
        operator: Exists
status: {}
