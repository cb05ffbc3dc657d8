# Generated from config/ by `make bundle`. Do not edit.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  annotations:
    alm-examples: |-
      [
        {
          "apiVersion": "mountpoint-operator.io/v1alpha1",
          "kind": "MountpointCluster",
          "metadata": {
            "name": "cluster"
          },
          "spec": {}
        },
        {
          "apiVersion": "mountpoint-operator.io/v1alpha1",
          "kind": "S3Mount",
          "metadata": {
            "name": "made-by-the-controller"
          },
          "spec": {
            "image": "mountpoint-operator:dev",
            "nodeName": "node-1",
            "source": {
              "attributes": {
                "bucketName": "my-bucket"
              },
              "engine": "mountpoint",
              "volumeHandle": "my-volume",
              "volumeName": "my-volume"
            }
          }
        }
      ]
    capabilities: Seamless Upgrades
    categories: Storage
    containerImage: mountpoint-operator:dev
    description: Makes S3 buckets ordinary Kubernetes volumes.
    features.operators.openshift.io/cnf: "false"
    features.operators.openshift.io/cni: "false"
    features.operators.openshift.io/csi: "true"
    features.operators.openshift.io/disconnected: "false"
    features.operators.openshift.io/fips-compliant: "false"
    features.operators.openshift.io/proxy-aware: "true"
    features.operators.openshift.io/tls-profiles: "false"
    features.operators.openshift.io/token-auth-aws: "true"
    features.operators.openshift.io/token-auth-azure: "false"
    features.operators.openshift.io/token-auth-gcp: "false"
    olm.skipRange: <0.1.0
    operatorframework.io/initialization-resource: '{"apiVersion":"mountpoint-operator.io/v1alpha1","kind":"MountpointCluster","metadata":{"name":"cluster"},"spec":{}}'
    operatorframework.io/suggested-namespace: mountpoint-system
    operatorframework.io/suggested-namespace-template: |-
      {
        "kind": "Namespace",
        "apiVersion": "v1",
        "metadata": {
          "name": "mountpoint-system",
          "labels": {
            "app.kubernetes.io/component": "operator",
            "app.kubernetes.io/name": "mountpoint-operator",
            "pod-security.kubernetes.io/audit": "privileged",
            "pod-security.kubernetes.io/enforce": "privileged",
            "pod-security.kubernetes.io/warn": "privileged",
            "security.openshift.io/scc.podSecurityLabelSync": "false"
          },
          "annotations": {
            "openshift.io/node-selector": ""
          }
        }
      }
    operators.operatorframework.io/internal-objects: '["s3mounts.mountpoint-operator.io"]'
    repository: https://github.com/mountpoint-operator/mountpoint-operator
  labels:
    app.kubernetes.io/component: operator
    app.kubernetes.io/name: mountpoint-operator
    operatorframework.io/arch.amd64: supported
    operatorframework.io/arch.arm64: supported
    operatorframework.io/os.linux: supported
  name: mountpoint-operator.v0.1.0
spec:
  apiservicedefinitions: {}
  cleanup:
    enabled: false
  customresourcedefinitions:
    owned:
    - description: MountpointCluster installs and configures the driver that makes
        S3 buckets volumes. There is one, named "cluster". An empty spec is right
        for AWS.
      displayName: Mountpoint Cluster
      kind: MountpointCluster
      name: mountpointclusters.mountpoint-operator.io
      resources:
      - kind: DaemonSet
        name: ""
        version: v1
      - kind: Deployment
        name: ""
        version: v1
      - kind: StorageClass
        name: ""
        version: v1
      specDescriptors:
      - description: S3 holds defaults for every volume and for the provisioner.
        displayName: S3
        path: s3
      - description: Endpoint is the store's URL. Leave it empty for AWS. The mount
          option "endpoint-url" overrides it.
        displayName: Endpoint
        path: s3.endpoint
      - description: Region is the buckets' region. When empty, the engine finds it.
          The mount option "region" overrides it.
        displayName: Region
        path: s3.region
      - description: ForcePathStyle puts the bucket in the URL's path, not its host
          name. Most stores other than AWS need it.
        displayName: Path-style addressing
        path: s3.forcePathStyle
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: 'CredentialsSecret names a Secret in the operator''s namespace
          with the driver''s keys: key_id, access_key and optionally session_token,
          or the AWS_ACCESS_KEY_ID family. If it is named and missing, mounts fail.
          When empty, the driver uses IRSA, EKS Pod Identity or the node''s role.'
        displayName: Credentials
        path: s3.credentialsSecret
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes:Secret
      - description: Name is the ConfigMap's name.
        displayName: CA bundle
        path: s3.caBundle.name
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes:ConfigMap
      - description: StorageClasses are made and kept up to date by the operator.
          A class that leaves this list is deleted; its volumes stay.
        displayName: Storage classes
        path: storageClasses
      - description: Name is the StorageClass's name.
        displayName: Name
        path: storageClasses[0].name
      - description: Bucket is an existing bucket in which each claim gets a prefix.
          When empty, each claim gets a new bucket.
        displayName: Bucket
        path: storageClasses[0].bucket
      - description: ReclaimPolicy says whether deleting a claim deletes its objects
          (Delete) or keeps them (Retain).
        displayName: Reclaim policy
        path: storageClasses[0].reclaimPolicy
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:select:Delete
        - urn:alm:descriptor:com.tectonic.ui:select:Retain
      - description: Default makes this the class of claims that name none.
        displayName: Default class
        path: storageClasses[0].default
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: 'Engine serves volumes that do not set the attribute "engine":
          mountpoint (Mountpoint for Amazon S3), s3fs for ordinary programs, or rclone
          for writes that must not wait for the store.'
        displayName: Engine
        path: engine
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:select:mountpoint
        - urn:alm:descriptor:com.tectonic.ui:select:s3fs
        - urn:alm:descriptor:com.tectonic.ui:select:rclone
      - description: InlineVolumes lets pod authors write "csi:" volumes in a pod.
          Such a volume can use only that author's Secret or pod identity, and only
          options from an allow-list. Off by default.
        displayName: Inline volumes
        path: inlineVolumes
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: DriverName is the CSI driver name that volumes and StorageClasses
          use. The default is that of AWS's driver, so its PersistentVolumes work
          unchanged; choose another to run beside it. It cannot be changed.
        displayName: Driver name
        path: driverName
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: Node configures the node plugin.
        displayName: Node plugin
        path: node
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: HostPID runs the plugin in the node's PID namespace. Without
          it, a writer that starts a child process ends its upload early, so turning
          it off raises a condition.
        displayName: Host PID namespace
        path: node.hostPID
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: KubeletDir is the kubelet's root directory on the nodes. It cannot
          be changed.
        displayName: Kubelet directory
        path: node.kubeletDir
      - description: Resources replaces the container's default requests and limits.
        displayName: Resources
        path: node.resources
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:resourceRequirements
      - description: Controller configures the controller.
        displayName: Controller
        path: controller
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: Replicas is the number of controller pods. One leads; all serve
          the webhook.
        displayName: Replicas
        path: controller.replicas
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:number
      - description: Resources replaces the container's default requests and limits.
        displayName: Resources
        path: controller.resources
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:resourceRequirements
      - description: MountPods configures the unprivileged pods in which the engines
          run.
        displayName: Mount pods
        path: mountPods
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: Spare keeps an idle mount pod on each node, which makes a first
          mount fast and holds a pod slot for it.
        displayName: Spare on each node
        path: mountPods.spare
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: WhenNodeFull is Wait, or Reschedule to evict a workload that
          has not started, and that a controller will recreate, when its mount pod
          does not fit.
        displayName: When a node is full
        path: mountPods.whenNodeFull
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:select:Wait
        - urn:alm:descriptor:com.tectonic.ui:select:Reschedule
      - description: Upgrade is OnNextMount, where only new mounts get a new image
          or new settings, or Live, which also moves running workloads to them, a
          few at a time.
        displayName: Upgrade policy
        path: mountPods.upgrade
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:select:OnNextMount
        - urn:alm:descriptor:com.tectonic.ui:select:Live
      - description: Resources replaces the container's default requests and limits.
        displayName: Resources
        path: mountPods.resources
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:resourceRequirements
      - description: NodeProtection keeps new pods off nodes whose plugin is down.
        displayName: Node protection
        path: nodeProtection
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: Enabled turns the taint on. Turning it off removes it from every
          node.
        displayName: Enabled
        path: nodeProtection.enabled
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:booleanSwitch
      - description: Certificates configures the admission webhook's serving certificate.
        displayName: Webhook certificate
        path: certificates
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      - description: Monitoring configures optional metrics.
        displayName: Monitoring
        path: monitoring
        x-descriptors:
        - urn:alm:descriptor:com.tectonic.ui:advanced
      statusDescriptors:
      - description: Conditions has one entry for each unit, and Ready, which sums
          them up.
        displayName: Conditions
        path: conditions
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.conditions
      - description: ReadyNodes counts the nodes whose plugin is ready.
        displayName: Ready nodes
        path: readyNodes
      - description: Mounts counts the S3Mounts.
        displayName: Mounts
        path: mounts
      - description: Volumes counts the driver's PersistentVolumes.
        displayName: Volumes
        path: volumes
      version: v1alpha1
    - description: S3Mount is one volume mounted on one node, shared by the pods that
        need the same mount. The controller writes its spec and the node's plugin
        its status; users only read it.
      displayName: S3 Mount
      kind: S3Mount
      name: s3mounts.mountpoint-operator.io
      specDescriptors:
      - description: NodeName is the node of the mount and of all its workloads.
        displayName: Node
        path: nodeName
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes:Node
      - description: VolumeName is the PersistentVolume's name, or for an inline volume
          its name in the pod.
        displayName: Volume
        path: source.volumeName
      statusDescriptors:
      - description: Phase is where the mount is in its life.
        displayName: Phase
        path: phase
        x-descriptors:
        - urn:alm:descriptor:io.kubernetes.phase
      version: v1alpha1
  description: |
    Makes buckets of Amazon S3, or of another S3 store, ordinary volumes. It runs its own CSI driver, which serves
    volumes with Mountpoint for Amazon S3, s3fs or rclone, provisions a prefix or a bucket for each claim, and repairs
    mounts inside running containers. A bucket is not a full POSIX file system: read the manual's limits first.

    ### Install
    Install into the suggested namespace, for that namespace alone. The node plugin is privileged, so any other
    namespace needs the label `pod-security.kubernetes.io/enforce=privileged` and the annotation
    `openshift.io/node-selector: ""`. Then create the **MountpointCluster** named `cluster`. On AWS the region is found,
    but the driver needs an identity: a role ARN, which this installation asks for on a cluster that uses STS, or a
    Secret under **S3**. For another store, fill in the rest of **S3** too.

    ### Uninstall
    Delete the MountpointCluster first, and wait until it is gone. Its deletion waits while a pod uses a volume.
    Under OLM Classic, removing the operator alone leaves a working driver. Under OLM v1 it does not: deleting the
    ClusterExtension also deletes the CRDs, and with them the records of all running mounts.

    This operator has not yet been run on OpenShift itself. If mounts fail there, see `spec.node.hostPID` in the
    installation guide. This project is not affiliated with Amazon Web Services.
  displayName: Mountpoint Operator
  icon:
  - base64data: PHN2ZyB4bWxucz0iaHR0cDovL3d3dy53My5vcmcvMjAwMC9zdmciIHZpZXdCb3g9IjAgMCAxMjggMTI4Ij4KICA8cmVjdCB3aWR0aD0iMTI4IiBoZWlnaHQ9IjEyOCIgcng9IjI0IiBmaWxsPSIjMTIzOTViIi8+CiAgPHBhdGggZD0iTTI2IDY0IDUyIDIybDE1IDI0IDEwLTE0IDI1IDMyeiIgZmlsbD0iI2U4ZjRmYiIvPgogIDxwYXRoIGQ9Ik0yNiA3MGg3NmwtOSAzNGE2IDYgMCAwIDEtNiA0SDQxYTYgNiAwIDAgMS02LTR6IiBmaWxsPSIjMmJiM2EzIi8+CiAgPGNpcmNsZSBjeD0iNjQiIGN5PSI4OCIgcj0iNiIgZmlsbD0iIzEyMzk1YiIvPgo8L3N2Zz4K
    mediatype: image/svg+xml
  install:
    spec:
      clusterPermissions:
      - rules:
        - apiGroups:
          - ""
          resources:
          - events
          verbs:
          - create
          - list
          - patch
        - apiGroups:
          - ""
          resources:
          - namespaces
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - nodes
          verbs:
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - persistentvolumeclaims
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - ""
          resources:
          - persistentvolumeclaims/status
          verbs:
          - patch
        - apiGroups:
          - ""
          resources:
          - persistentvolumes
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - pods
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - ""
          resources:
          - pods/eviction
          verbs:
          - create
        - apiGroups:
          - ""
          resources:
          - secrets
          verbs:
          - get
        - apiGroups:
          - ""
          resources:
          - serviceaccounts
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - admissionregistration.k8s.io
          resources:
          - validatingadmissionpolicies
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - admissionregistration.k8s.io
          resources:
          - validatingadmissionpolicybindings
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - admissionregistration.k8s.io
          resources:
          - validatingwebhookconfigurations
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - admissionregistration.k8s.io
          resourceNames:
          - mountpoint-webhook
          resources:
          - validatingwebhookconfigurations
          verbs:
          - get
        - apiGroups:
          - apps
          resources:
          - daemonsets
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - authentication.k8s.io
          resources:
          - tokenreviews
          verbs:
          - create
        - apiGroups:
          - authorization.k8s.io
          resources:
          - subjectaccessreviews
          verbs:
          - create
        - apiGroups:
          - batch
          resources:
          - jobs
          verbs:
          - get
        - apiGroups:
          - events.k8s.io
          resources:
          - events
          verbs:
          - create
          - patch
        - apiGroups:
          - mountpoint-operator.io
          resources:
          - mountpointclusters
          verbs:
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - mountpoint-operator.io
          resources:
          - mountpointclusters/status
          verbs:
          - update
        - apiGroups:
          - mountpoint-operator.io
          resources:
          - s3mounts
          verbs:
          - create
          - delete
          - get
          - list
          - update
          - watch
        - apiGroups:
          - mountpoint-operator.io
          resources:
          - s3mounts/status
          verbs:
          - update
        - apiGroups:
          - networking.k8s.io
          resources:
          - networkpolicies
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - rbac.authorization.k8s.io
          resources:
          - clusterrolebindings
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - rbac.authorization.k8s.io
          resources:
          - clusterroles
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - rbac.authorization.k8s.io
          resources:
          - rolebindings
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - rbac.authorization.k8s.io
          resources:
          - roles
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - scheduling.k8s.io
          resources:
          - priorityclasses
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - security.openshift.io
          resourceNames:
          - hostnetwork-v2
          resources:
          - securitycontextconstraints
          verbs:
          - use
        - apiGroups:
          - security.openshift.io
          resourceNames:
          - privileged
          resources:
          - securitycontextconstraints
          verbs:
          - use
        - apiGroups:
          - snapshot.storage.k8s.io
          resources:
          - volumesnapshotclasses
          verbs:
          - get
        - apiGroups:
          - snapshot.storage.k8s.io
          resources:
          - volumesnapshotcontents
          verbs:
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - snapshot.storage.k8s.io
          resources:
          - volumesnapshotcontents/status
          verbs:
          - patch
        - apiGroups:
          - snapshot.storage.k8s.io
          resources:
          - volumesnapshots
          verbs:
          - get
        - apiGroups:
          - storage.k8s.io
          resources:
          - csidrivers
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - storage.k8s.io
          resources:
          - csinodes
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - storage.k8s.io
          resources:
          - storageclasses
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - nonResourceURLs:
          - /metrics
          verbs:
          - get
        serviceAccountName: mountpoint-operator
      deployments:
      - label:
          app.kubernetes.io/component: operator
          app.kubernetes.io/name: mountpoint-operator
        name: mountpoint-operator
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
                - name: RELATED_IMAGE_DRIVER
                  value: mountpoint-operator:dev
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
      permissions:
      - rules:
        - apiGroups:
          - ""
          resources:
          - configmaps
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - update
          - watch
        - apiGroups:
          - ""
          resources:
          - events
          verbs:
          - list
        - apiGroups:
          - ""
          resources:
          - secrets
          verbs:
          - create
          - get
          - list
          - watch
        - apiGroups:
          - ""
          resourceNames:
          - mountpoint-metrics-reader
          resources:
          - secrets
          verbs:
          - delete
          - patch
        - apiGroups:
          - ""
          resourceNames:
          - mountpoint-webhook-self-signed
          resources:
          - secrets
          verbs:
          - delete
          - patch
          - update
        - apiGroups:
          - ""
          resources:
          - services
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - apps
          resources:
          - daemonsets
          verbs:
          - get
          - list
          - watch
        - apiGroups:
          - apps
          resources:
          - deployments
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - coordination.k8s.io
          resources:
          - leases
          verbs:
          - create
          - delete
          - get
          - update
        - apiGroups:
          - monitoring.coreos.com
          resources:
          - podmonitors
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - monitoring.coreos.com
          resources:
          - prometheusrules
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - policy
          resources:
          - poddisruptionbudgets
          verbs:
          - create
          - delete
          - get
          - list
          - patch
          - watch
        - apiGroups:
          - security.openshift.io
          resourceNames:
          - privileged
          resources:
          - securitycontextconstraints
          verbs:
          - use
        serviceAccountName: mountpoint-operator
    strategy: deployment
  installModes:
  - supported: true
    type: OwnNamespace
  - supported: false
    type: SingleNamespace
  - supported: false
    type: MultiNamespace
  - supported: true
    type: AllNamespaces
  keywords:
  - s3
  - storage
  - csi
  - mountpoint
  - s3fs
  - rclone
  links:
  - name: Installation guide
    url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/install.md
  - name: Source code
    url: https://github.com/mountpoint-operator/mountpoint-operator
  maturity: alpha
  minKubeVersion: 1.31.0
  provider:
    name: mountpoint-operator
    url: https://github.com/mountpoint-operator/mountpoint-operator
  relatedImages:
  - image: mountpoint-operator:dev
    name: driver
  version: 0.1.0
