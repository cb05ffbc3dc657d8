---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: s3mounts.mountpoint-operator.io
spec:
  group: mountpoint-operator.io
  names:
    categories:
    - mountpoint
    kind: S3Mount
    listKind: S3MountList
    plural: s3mounts
    shortNames:
    - s3m
    singular: s3mount
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .spec.source.volumeName
      name: Volume
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.mountPod.name
      name: Mount Pod
      type: string
    - jsonPath: .status.repairs
      name: Repairs
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.source.engine
      name: Engine
      priority: 1
      type: string
    - jsonPath: .status.preload.phase
      name: Preload
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          S3Mount is one volume mounted on one node, shared by the pods that need the same mount.
          The controller writes its spec and the node's plugin its status; users only read it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec says what to mount, for whom, and in which mount pod.
            properties:
              image:
                description: Image is the mount pod image at the time the S3Mount
                  was made. A later mount pod can have a newer one.
                type: string
                x-kubernetes-validations:
                - message: image is part of the sharing key and cannot be changed
                  rule: self == oldSelf
              keep:
                description: Keep is set while the mount may stay after its last workload,
                  as the attribute keepMounted asks.
                properties:
                  until:
                    description: Until is when the mount ends unless a workload comes.
                      It is set once the last one has gone.
                    format: date-time
                    type: string
                type: object
              mountPod:
                description: MountPod is the pod that should serve the mount. When
                  it changes, the plugin hands the mount over.
                properties:
                  cause:
                    description: |-
                      Cause says what became of the pod before this one, such as "mount pod mp-1 was evicted".
                      It is empty for the first.
                    type: string
                  failures:
                    description: |-
                      Failures counts the pods in a row before this one that failed without having served.
                      The wait before the next replacement grows with it.
                    format: int32
                    type: integer
                  name:
                    description: Name is the pod's name.
                    type: string
                  uid:
                    description: UID is the pod's UID.
                    pattern: ^[0-9a-f-]{36}$
                    type: string
                required:
                - name
                - uid
                type: object
              nodeName:
                description: NodeName is the node of the mount and of all its workloads.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: nodeName is part of the sharing key and cannot be changed
                  rule: self == oldSelf
              problem:
                description: Problem says why there is no working mount pod, in the
                  scheduler's, kubelet's or admission's words.
                type: string
              problemFix:
                description: ProblemFix is the end of the problem's text, which says
                  what to do.
                type: string
              problemReason:
                description: ProblemReason names the problem in one CamelCase word.
                type: string
              source:
                description: Source is what is mounted, and as whom.
                properties:
                  attributes:
                    additionalProperties:
                      type: string
                    description: Attributes are the volume's attributes, as written.
                    type: object
                  engine:
                    description: Engine serves the mount.
                    enum:
                    - mountpoint
                    - s3fs
                    - rclone
                    type: string
                  fsGroup:
                    description: FSGroup is the workloads' fsGroup.
                    format: int64
                    type: integer
                  inline:
                    description: Inline is true for a "csi:" volume written in a pod.
                    type: boolean
                  mountOptions:
                    description: MountOptions are the volume's mount options, as written.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  podIdentity:
                    description: PodIdentity is set when the volume signs in as its
                      workloads' service account.
                    properties:
                      namespace:
                        description: Namespace is the workloads' namespace.
                        type: string
                      roleARN:
                        description: RoleARN is the account's eks.amazonaws.com/role-arn
                          annotation. Without one, EKS Pod Identity is used.
                        type: string
                      serviceAccountName:
                        description: ServiceAccountName is the workloads' service
                          account.
                        type: string
                    required:
                    - namespace
                    - serviceAccountName
                    type: object
                  provisioned:
                    description: Provisioned is true for a volume that was made for
                      a claim, and so is expected to start empty.
                    type: boolean
                  readOnly:
                    description: ReadOnly is true when the volume itself is read-only,
                      whatever its pods ask for.
                    type: boolean
                  s3:
                    description: S3 is the MountpointCluster's spec.s3 at the time
                      the S3Mount was made.
                    properties:
                      caBundle:
                        description: CABundle names PEM certificates that are trusted
                          as well as the system's roots.
                        properties:
                          key:
                            default: ca.crt
                            description: Key is the entry that holds the certificates.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          name:
                            description: Name is the ConfigMap's name.
                            maxLength: 253
                            minLength: 1
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      containerCredentialsURI:
                        description: |-
                          ContainerCredentialsURI is where pod identity tokens are exchanged for a service account
                          without a role annotation. The default is the EKS Pod Identity agent's address.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: containerCredentialsURI must be an http:// or https://
                            URL without a user name
                          rule: self == '' || (isURL(self) && url(self).getScheme()
                            in ['http', 'https'] && url(self).getHostname() != ''
                            && !self.contains('@'))
                      credentialsSecret:
                        description: |-
                          CredentialsSecret names a Secret in the operator's namespace with the driver's keys: key_id,
                          access_key and optionally session_token, or the AWS_ACCESS_KEY_ID family. If it is named and
                          missing, mounts fail. When empty, the driver uses IRSA, EKS Pod Identity or the node's role.
                        maxLength: 253
                        pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                        type: string
                      endpoint:
                        description: Endpoint is the store's URL. Leave it empty for
                          AWS. The mount option "endpoint-url" overrides it.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: endpoint must be an http:// or https:// URL without
                            a user name, such as https://s3.example.com
                          rule: self == '' || (isURL(self) && url(self).getScheme()
                            in ['http', 'https'] && url(self).getHostname() != ''
                            && !self.contains('@'))
                      forcePathStyle:
                        description: ForcePathStyle puts the bucket in the URL's path,
                          not its host name. Most stores other than AWS need it.
                        type: boolean
                      region:
                        description: Region is the buckets' region. When empty, the
                          engine finds it. The mount option "region" overrides it.
                        maxLength: 64
                        pattern: ^[A-Za-z0-9._-]*$
                        type: string
                      stsEndpoint:
                        description: |-
                          STSEndpoint is the URL at which web identity tokens are exchanged and roles assumed. Leave it empty for AWS.
                          The volume attribute "stsEndpoint" overrides it.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: stsEndpoint must be an http:// or https:// URL
                            without a user name, such as https://sts.example.com
                          rule: self == '' || (isURL(self) && url(self).getScheme()
                            in ['http', 'https'] && url(self).getHostname() != ''
                            && !self.contains('@'))
                    type: object
                  secretRef:
                    description: SecretRef is the volume's nodePublishSecretRef.
                    properties:
                      name:
                        description: name is unique within a namespace to reference
                          a secret resource.
                        type: string
                      namespace:
                        description: namespace defines the space within which the
                          secret name must be unique.
                        type: string
                    type: object
                    x-kubernetes-map-type: atomic
                  volumeHandle:
                    description: VolumeHandle is the id by which the kubelet asks
                      for the volume.
                    type: string
                  volumeName:
                    description: VolumeName is the PersistentVolume's name, or for
                      an inline volume its name in the pod.
                    type: string
                required:
                - engine
                - volumeHandle
                - volumeName
                type: object
                x-kubernetes-validations:
                - message: source is part of the sharing key and cannot be changed
                  rule: self == oldSelf
              usage:
                description: Usage is what the volume holds, if it is counted.
                properties:
                  allowance:
                    description: Allowance is how many bytes the mount may store before
                      it waits for a new count. It is 0 without enforceSize.
                    format: int64
                    type: integer
                  answers:
                    description: Answers is the last status.recount after which a
                      count has begun and ended.
                    type: string
                  bytes:
                    description: Bytes is the size of the volume's objects, without
                      old versions and unfinished uploads.
                    format: int64
                    type: integer
                  capacity:
                    description: Capacity is the PersistentVolume's, in bytes.
                    format: int64
                    type: integer
                  full:
                    description: Full is true while the attribute enforceSize has
                      writes refused.
                    type: boolean
                  objects:
                    description: Objects counts them, without the empty ones that
                      mark directories.
                    format: int64
                    type: integer
                  problem:
                    description: Problem says why the last count failed. The figures
                      are then those of an earlier one, and no write is refused.
                    type: string
                type: object
              workloads:
                description: Workloads are the pods that use the mount.
                items:
                  description: Workload is a pod that uses a mount.
                  properties:
                    deadline:
                      description: Deadline is the end of a terminating pod's grace
                        period.
                      format: date-time
                      type: string
                    name:
                      description: Name is the pod's name.
                      type: string
                    namespace:
                      description: Namespace is the pod's namespace.
                      type: string
                    nestedMounts:
                      description: |-
                        NestedMounts are the other volumes that the pod mounts inside this one. A repair that
                        cannot put them back leaves the container failing, so that their writes never reach the bucket.
                      items:
                        description: NestedMount is a volume mounted inside an S3
                          volume.
                        properties:
                          container:
                            description: Container is the container's name.
                            type: string
                          path:
                            description: Path is relative to the place where the container
                              mounts the S3 volume.
                            type: string
                        required:
                        - container
                        - path
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    uid:
                      description: UID is the pod's UID.
                      type: string
                  required:
                  - name
                  - namespace
                  - uid
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - uid
                x-kubernetes-list-type: map
            required:
            - image
            - nodeName
            - source
            type: object
          status:
            description: Status is what the node's plugin reports.
            properties:
              fix:
                description: Fix is the end of the message, which says what to do.
                type: string
              heldPods:
                description: |-
                  HeldPods are the mount pods whose disks hold, or may hold, files that are not in the store yet.
                  The controller neither replaces nor deletes them.
                items:
                  description: HeldPod is a mount pod that must stay for the files
                    on its disk.
                  properties:
                    name:
                      description: Name is the pod's name.
                      type: string
                    uid:
                      description: UID is the pod's UID.
                      pattern: ^[0-9a-f-]{36}$
                      type: string
                  required:
                  - name
                  - uid
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - uid
                x-kubernetes-list-type: map
              identity:
                description: Identity describes the credentials in use, without their
                  values.
                type: string
              lastFailure:
                description: LastFailure is the last time that the engine ended without
                  being told to.
                properties:
                  cause:
                    description: Cause is the exit code, signal, out-of-memory kill
                      or loss of the mount pod.
                    type: string
                  lastLines:
                    description: LastLines are the engine's last words.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  outOfMemory:
                    description: OutOfMemory is true when the engine was killed for
                      lack of memory.
                    type: boolean
                  time:
                    description: Time is when the plugin saw it.
                    format: date-time
                    type: string
                required:
                - cause
                - time
                type: object
              liveUpgradeBlocker:
                description: LiveUpgradeBlocker says why the mount cannot be upgraded
                  under running workloads, if so.
                type: string
              losses:
                description: |-
                  Losses are the last times that written data did not reach the store, or may not have. They
                  keep the S3Mount for a week, or until the annotation mountpoint-operator.io/losses-seen gives a later time.
                items:
                  description: Loss is written data that did not reach the store,
                    or may not have.
                  properties:
                    files:
                      description: Files are some of the files concerned, where the
                        engine could tell.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    message:
                      description: Message says what happened, and what to do.
                      type: string
                    time:
                      description: Time is when it was noticed.
                      format: date-time
                      type: string
                  required:
                  - message
                  - time
                  type: object
                maxItems: 10
                type: array
                x-kubernetes-list-type: atomic
              message:
                description: Message gives the trouble's cause and fix.
                type: string
              phase:
                description: Phase is where the mount is in its life.
                enum:
                - Pending
                - Failed
                - Mounted
                - Unresponsive
                - Repairing
                - Draining
                - Kept
                - Released
                type: string
              preload:
                description: Preload is the progress of reading the files that the
                  attribute preload names into the cache.
                properties:
                  bytes:
                    description: Bytes is how much has been read.
                    format: int64
                    type: integer
                  files:
                    description: Files counts the files that have been read whole.
                    format: int64
                    type: integer
                  message:
                    description: Message says why the preload is incomplete, and what
                      to do.
                    type: string
                  phase:
                    description: Phase is how far the preload has come.
                    enum:
                    - Loading
                    - Complete
                    - Incomplete
                    type: string
                  totalBytes:
                    description: TotalBytes is the size of the files that match.
                    format: int64
                    type: integer
                  totalFiles:
                    description: TotalFiles counts the files that match.
                    format: int64
                    type: integer
                required:
                - phase
                type: object
              published:
                description: |-
                  Published lists the UIDs of the workloads that have the mount. The plugin adds one before it
                  binds the volume, and from then on the controller leaves that workload on this S3Mount.
                items:
                  description: |-
                    UID is a type that holds unique ID values, including UUIDs.  Because we
                    don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                    intent and helps make sure that UIDs and names do not get conflated.
                  type: string
                type: array
                x-kubernetes-list-type: set
              reason:
                description: Reason names the trouble, if any, in one CamelCase word.
                type: string
              recount:
                description: Recount gets a new value whenever a mount with enforceSize
                  needs a new count of its volume.
                maxLength: 128
                type: string
              releasedPod:
                description: ReleasedPod is the UID of the mount pod that the plugin
                  last released. It will not serve again.
                type: string
              repairs:
                description: Repairs counts the times that a dead mount was replaced.
                format: int32
                type: integer
              servingPod:
                description: ServingPod is the UID of the mount pod whose engine the
                  workloads use.
                type: string
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.nodeName
    served: true
    storage: true
    subresources:
      status: {}
