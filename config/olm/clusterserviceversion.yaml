# The hand-written part of the ClusterServiceVersion. `make bundle` adds the version, the deployment,
# the permissions, the examples and the icon, and takes each descriptor's text and widget from the CRD.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  labels:
    operatorframework.io/arch.amd64: supported
    operatorframework.io/arch.arm64: supported
    operatorframework.io/os.linux: supported
  annotations:
    capabilities: Seamless Upgrades
    categories: Storage
    description: Makes S3 buckets ordinary Kubernetes volumes.
    repository: https://github.com/mountpoint-operator/mountpoint-operator
    operators.operatorframework.io/internal-objects: '["s3mounts.mountpoint-operator.io"]'
    # "disconnected" is added by the generator, and is true only for an image named by digest.
    features.operators.openshift.io/csi: "true"
    features.operators.openshift.io/proxy-aware: "true"
    features.operators.openshift.io/token-auth-aws: "true"
    features.operators.openshift.io/token-auth-azure: "false"
    features.operators.openshift.io/token-auth-gcp: "false"
    features.operators.openshift.io/fips-compliant: "false"
    features.operators.openshift.io/tls-profiles: "false"
    features.operators.openshift.io/cnf: "false"
    features.operators.openshift.io/cni: "false"
spec:
  displayName: Mountpoint Operator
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
  keywords: [s3, storage, csi, mountpoint, s3fs, rclone]
  maturity: alpha
  minKubeVersion: 1.31.0
  provider:
    name: mountpoint-operator
    url: https://github.com/mountpoint-operator/mountpoint-operator
  links:
  - name: Installation guide
    url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/install.md
  - name: Source code
    url: https://github.com/mountpoint-operator/mountpoint-operator
  installModes:
  - {type: OwnNamespace, supported: true}
  - {type: SingleNamespace, supported: false}
  - {type: MultiNamespace, supported: false}
  - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned:
    - name: mountpointclusters.mountpoint-operator.io
      displayName: Mountpoint Cluster
      resources:
      - {kind: DaemonSet, version: v1, name: ""}
      - {kind: Deployment, version: v1, name: ""}
      - {kind: StorageClass, version: v1, name: ""}
      specDescriptors:
      - {path: s3, displayName: S3}
      - {path: s3.endpoint, displayName: Endpoint}
      - {path: s3.region, displayName: Region}
      - {path: s3.forcePathStyle, displayName: Path-style addressing}
      - {path: s3.credentialsSecret, displayName: Credentials, x-descriptors: ["urn:alm:descriptor:io.kubernetes:Secret"]}
      - {path: s3.caBundle.name, displayName: CA bundle, x-descriptors: ["urn:alm:descriptor:io.kubernetes:ConfigMap"]}
      - {path: storageClasses, displayName: Storage classes}
      - {path: "storageClasses[0].name", displayName: Name}
      - {path: "storageClasses[0].bucket", displayName: Bucket}
      - {path: "storageClasses[0].reclaimPolicy", displayName: Reclaim policy}
      - {path: "storageClasses[0].default", displayName: Default class}
      - {path: engine, displayName: Engine}
      - {path: inlineVolumes, displayName: Inline volumes}
      - {path: driverName, displayName: Driver name, x-descriptors: [&advanced "urn:alm:descriptor:com.tectonic.ui:advanced"]}
      - {path: node, displayName: Node plugin, x-descriptors: [*advanced]}
      - {path: node.hostPID, displayName: Host PID namespace}
      - {path: node.kubeletDir, displayName: Kubelet directory}
      - {path: node.resources, displayName: Resources, x-descriptors: [&resources "urn:alm:descriptor:com.tectonic.ui:resourceRequirements"]}
      - {path: controller, displayName: Controller, x-descriptors: [*advanced]}
      - {path: controller.replicas, displayName: Replicas}
      - {path: controller.resources, displayName: Resources, x-descriptors: [*resources]}
      - {path: mountPods, displayName: Mount pods, x-descriptors: [*advanced]}
      - {path: mountPods.spare, displayName: Spare on each node}
      - {path: mountPods.whenNodeFull, displayName: When a node is full}
      - {path: mountPods.upgrade, displayName: Upgrade policy}
      - {path: mountPods.resources, displayName: Resources, x-descriptors: [*resources]}
      - {path: nodeProtection, displayName: Node protection, x-descriptors: [*advanced]}
      - {path: nodeProtection.enabled, displayName: Enabled}
      - {path: certificates, displayName: Webhook certificate, x-descriptors: [*advanced]}
      - {path: monitoring, displayName: Monitoring, x-descriptors: [*advanced]}
      statusDescriptors:
      - {path: conditions, displayName: Conditions, x-descriptors: ["urn:alm:descriptor:io.kubernetes.conditions"]}
      - {path: readyNodes, displayName: Ready nodes}
      - {path: mounts, displayName: Mounts}
      - {path: volumes, displayName: Volumes}
    - name: s3mounts.mountpoint-operator.io
      displayName: S3 Mount
      specDescriptors:
      - {path: nodeName, displayName: Node, x-descriptors: ["urn:alm:descriptor:io.kubernetes:Node"]}
      - {path: source.volumeName, displayName: Volume}
      statusDescriptors:
      - {path: phase, displayName: Phase, x-descriptors: ["urn:alm:descriptor:io.kubernetes.phase"]}
