# What the driver declares to Kubernetes' external storage suite. It is the same for every engine.
# docs/conformance.md says what is left out, and why.
StorageClass:
  FromExistingClassName: conformance
SnapshotClass:
  FromName: true
# The suite gives an inline volume no Secret, so this bucket is open to all.
InlineVolumes:
  - Attributes: {bucketName: conformance-inline, defaultMountOptions: "true", mountOptions: no-sign-request}
    Shared: true
DriverInfo:
  Name: s3.csi.aws.com
  SupportedSizeRange: {Min: 1Gi}
  # The suite appends to a file 1 MiB at a time, and the next size, 100 MiB, would be stored again a hundred times.
  MaxFileSize: 1048576
  # The suite looks for each of these in the kernel's mount table, which does not show an engine's options.
  SupportedMountOption: {nosuid: {}, nodev: {}}
  Capabilities:
    persistence: true
    multipods: true
    RWX: true
    capReadOnlyMany: true
    readWriteOncePod: true
    multiplePVsSameID: true
    exec: true
    fsGroup: true
    volumeMountGroup: true
    controllerExpansion: true
    pvcDataSource: true
    snapshotDataSource: true
    FSResizeFromSourceNotSupported: true
  StressTestOptions: {NumPods: 4, NumRestarts: 2}
  VolumeSnapshotStressTestOptions: {NumPods: 3, NumSnapshots: 3}
