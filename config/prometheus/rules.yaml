# Alerts for mountpoint-operator. The operator installs them as a PrometheusRule; a plain Prometheus
# loads this file through rule_files. rules_test.yaml tests them, and docs/monitoring.md is the runbook.
groups:
- name: mountpoint-driver
  rules:
  - alert: MountpointOperatorDown
    expr: absent(up{job="mountpoint-operator"} == 1)
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: The Mountpoint operator is down.
      description: No operator pod answers. Volumes keep working, but changes to the MountpointCluster are not applied.
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointoperatordown
  - alert: MountpointControllerDown
    expr: absent(up{job="mountpoint-controller"} == 1)
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: The Mountpoint controller is down.
      description: No controller pod answers. New pods get no S3 volume, claims stay Pending and lost mount pods are not replaced.
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointcontrollerdown
  - alert: MountpointNodePluginDown
    expr: max by (node) (up{job="mountpoint-node"}) == 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: A node's Mountpoint plugin is down.
      description: The plugin on {{ $labels.node }} does not answer. Its mounts keep working, but none is made or repaired.
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointnodeplugindown
  - alert: MountpointUnitNotReady
    expr: max by (unit) (mountpoint_unit_ready) == 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A part of the Mountpoint driver is not ready.
      description: The unit {{ $labels.unit }} is not ready. Its condition on the MountpointCluster says why.
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointunitnotready
  - alert: MountpointCertificateExpiring
    expr: min(mountpoint_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 24 * 3600
    for: 1h
    labels:
      severity: warning
    annotations:
      summary: The Mountpoint webhook's certificate is about to expire.
      description: The serving certificate has less than 7 days left and has not been renewed. Without it, bad volumes are no longer refused when they are created.
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointcertificateexpiring
  - alert: MountpointNodesTainted
    expr: max(mountpoint_tainted_nodes) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Nodes are tainted because they cannot mount S3 volumes.
      description: "{{ $value }} node(s) take no new pods, as their plugin is down."
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointnodestainted
  - alert: MountpointTaintsHeldBack
    expr: max(mountpoint_taints_held_back) > 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: More nodes cannot mount S3 volumes than may be tainted.
      description: "{{ $value }} node(s) have no working plugin and still take new pods, as nodeProtection.maxTainted is reached or no other node takes them."
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointtaintsheldback
- name: mountpoint-mounts
  rules:
  - alert: MountpointMountsFailing
    expr: sum by (node, reason) (increase(mountpoint_mount_failures_total[5m])) > 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Pods cannot get their S3 volumes.
      description: Mounts on {{ $labels.node }} keep failing with {{ $labels.reason }}.
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointmountsfailing
  - alert: MountpointMountsSlow
    expr: histogram_quantile(0.9, sum by (le) (rate(mountpoint_mount_duration_seconds_bucket[10m]))) > 20
    for: 30m
    labels:
      severity: info
    annotations:
      summary: S3 volumes are slow to mount.
      description: One mount in ten takes more than 20 seconds.
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointmountsslow
  - alert: MountpointMountsWithoutPod
    expr: max(mountpoint_mounts_without_pod) > 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Mounts have no mount pod.
      description: "{{ $value }} mount(s) wait for a mount pod that cannot be placed or started."
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointmountswithoutpod
  - alert: MountpointMountBroken
    expr: sum by (node, phase) (mountpoint_node_mounts{phase=~"Repairing|Unresponsive"}) > 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: Running pods cannot use an S3 volume.
      description: "{{ $value }} mount(s) on {{ $labels.node }} are {{ $labels.phase }}."
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointmountbroken
  - alert: MountpointRepairImpossible
    expr: sum by (node) (increase(mountpoint_repairs_total{result="impossible"}[30m])) > 0
    labels:
      severity: critical
    annotations:
      summary: A container has lost its S3 volume and must be restarted.
      description: A dead mount on {{ $labels.node }} could not be replaced inside a running container.
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointrepairimpossible
  - alert: MountpointRepairsFrequent
    expr: sum by (node) (increase(mountpoint_repairs_total{result="repaired"}[1h])) > 5
    labels:
      severity: warning
    annotations:
      summary: Mounts keep dying and being repaired.
      description: Mounts on {{ $labels.node }} were repaired more than five times in an hour. Files that are open at the time fail.
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointrepairsfrequent
  - alert: MountpointUploadsLost
    # The counter also catches a loss that no S3Mount's status could record.
    expr: max(mountpoint_mounts_with_losses) > 0 or sum(increase(mountpoint_upload_losses_total[10m])) > 0
    labels:
      severity: critical
    annotations:
      summary: Written files did not reach the store, or may not have.
      description: Run "kubectl mountpoint status" for the volumes and the files. The alert lasts a week, or until each loss is marked as seen.
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointuploadslost
  - alert: MountpointUploadsHeld
    expr: sum by (node) (mountpoint_node_mounts_holding_uploads) > 0
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: Written files are waiting on a node.
      description: Mounts on {{ $labels.node }} have held unsent files for 30 minutes. The files are lost if the node or their mount pod goes.
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointuploadsheld
- name: mountpoint-claims
  rules:
  - alert: MountpointProvisioningFailing
    expr: sum(increase(mountpoint_provision_total{result="error"}[10m])) > 0
    for: 20m
    labels:
      severity: warning
    annotations:
      summary: Claims for S3 volumes stay Pending.
      description: Provisioning keeps failing. The claims' events say why.
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointprovisioningfailing
  - alert: MountpointReclaimFailing
    expr: sum(increase(mountpoint_reclaim_total{result="error"}[20m])) > 0
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: The data of deleted claims is not being removed.
      description: Reclaiming keeps failing, so the objects stay and are billed. The PersistentVolumes' events say why.
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointreclaimfailing
  - alert: MountpointClaimOverSize
    expr: max without (instance, pod, node) (mountpoint_claim_used_bytes / (mountpoint_claim_capacity_bytes > 0)) > 2
    for: 1h
    labels:
      severity: warning
    annotations:
      summary: A claim holds far more than its size.
      description: "{{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.persistentvolumeclaim }} holds {{ $value | humanizePercentage }} of its size. Without enforceSize, writes go on."
      runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointclaimoversize
