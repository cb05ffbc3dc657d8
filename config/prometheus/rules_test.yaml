# For `promtool test rules`. Each alert has a case in which it fires, and a near miss.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
- name: MountpointOperatorDown fires
  interval: 1m
  input_series:
  - {series: 'up{job="mountpoint-operator",pod="a"}', values: 0x20}
  alert_rule_test:
  - {eval_time: 8m, alertname: MountpointOperatorDown}
  - eval_time: 11m
    alertname: MountpointOperatorDown
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The Mountpoint operator is down.
        description: No operator pod answers. Volumes keep working, but changes to the MountpointCluster are not applied.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointoperatordown
- name: MountpointOperatorDown stays quiet
  interval: 1m
  input_series:
  - {series: 'up{job="mountpoint-operator",pod="a"}', values: 0x20}
  - {series: 'up{job="mountpoint-operator",pod="b"}', values: 1x20}
  alert_rule_test:
  - {eval_time: 11m, alertname: MountpointOperatorDown}
- name: MountpointControllerDown fires
  interval: 1m
  input_series:
  - {series: 'up{job="mountpoint-node",node="n1"}', values: 1x20}
  alert_rule_test:
  - {eval_time: 3m, alertname: MountpointControllerDown}
  - eval_time: 6m
    alertname: MountpointControllerDown
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: The Mountpoint controller is down.
        description: No controller pod answers. New pods get no S3 volume, claims stay Pending and lost mount pods are not replaced.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointcontrollerdown
- name: MountpointControllerDown stays quiet
  interval: 1m
  input_series:
  - {series: 'up{job="mountpoint-controller",pod="a"}', values: 0x20}
  - {series: 'up{job="mountpoint-controller",pod="b"}', values: 1x20}
  alert_rule_test:
  - {eval_time: 6m, alertname: MountpointControllerDown}
- name: MountpointNodePluginDown fires
  interval: 1m
  input_series:
  - {series: 'up{job="mountpoint-node",node="n1"}', values: 0x20}
  - {series: 'up{job="mountpoint-node",node="n2"}', values: 1x20}
  alert_rule_test:
  - {eval_time: 8m, alertname: MountpointNodePluginDown}
  - eval_time: 11m
    alertname: MountpointNodePluginDown
    exp_alerts:
    - exp_labels: {severity: warning, node: n1}
      exp_annotations:
        summary: A node's Mountpoint plugin is down.
        description: The plugin on n1 does not answer. Its mounts keep working, but none is made or repaired.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointnodeplugindown
- name: MountpointNodePluginDown stays quiet
  interval: 1m
  input_series:
  - {series: 'up{job="mountpoint-node",node="n1"}', values: 1 0 0 0 1x20}
  alert_rule_test:
  - {eval_time: 11m, alertname: MountpointNodePluginDown}
- name: MountpointUnitNotReady fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_unit_ready{unit="nodeDaemonSet"}', values: 0x20}
  - {series: 'mountpoint_unit_ready{unit="csiDriver"}', values: 1x20}
  alert_rule_test:
  - {eval_time: 13m, alertname: MountpointUnitNotReady}
  - eval_time: 16m
    alertname: MountpointUnitNotReady
    exp_alerts:
    - exp_labels: {severity: warning, unit: nodeDaemonSet}
      exp_annotations:
        summary: A part of the Mountpoint driver is not ready.
        description: The unit nodeDaemonSet is not ready. Its condition on the MountpointCluster says why.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointunitnotready
- name: MountpointUnitNotReady stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_unit_ready{unit="nodeDaemonSet"}', values: 0x9 1x10}
  alert_rule_test:
  - {eval_time: 16m, alertname: MountpointUnitNotReady}
- name: MountpointCertificateExpiring fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_certificate_expiry_timestamp_seconds', values: 500000x70}
  alert_rule_test:
  - {eval_time: 58m, alertname: MountpointCertificateExpiring}
  - eval_time: 61m
    alertname: MountpointCertificateExpiring
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The Mountpoint webhook's certificate is about to expire.
        description: The serving certificate has less than 7 days left and has not been renewed. Without it, bad volumes are no longer refused when they are created.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointcertificateexpiring
- name: MountpointCertificateExpiring stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_certificate_expiry_timestamp_seconds{pod="a"}', values: 700000x70}
  - {series: 'mountpoint_certificate_expiry_timestamp_seconds{pod="b"}', values: 0x70}
  alert_rule_test:
  - {eval_time: 61m, alertname: MountpointCertificateExpiring}
- name: MountpointNodesTainted fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_tainted_nodes{pod="leader"}', values: 2x20}
  - {series: 'mountpoint_tainted_nodes{pod="standby"}', values: 0x20}
  alert_rule_test:
  - {eval_time: 13m, alertname: MountpointNodesTainted}
  - eval_time: 16m
    alertname: MountpointNodesTainted
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: Nodes are tainted because they cannot mount S3 volumes.
        description: 2 node(s) take no new pods, as their plugin is down.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointnodestainted
- name: MountpointNodesTainted stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_tainted_nodes', values: 1x5 0x15}
  alert_rule_test:
  - {eval_time: 16m, alertname: MountpointNodesTainted}
- name: MountpointTaintsHeldBack fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_taints_held_back', values: 3x20}
  alert_rule_test:
  - {eval_time: 3m, alertname: MountpointTaintsHeldBack}
  - eval_time: 6m
    alertname: MountpointTaintsHeldBack
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: More nodes cannot mount S3 volumes than may be tainted.
        description: 3 node(s) have no working plugin and still take new pods, as nodeProtection.maxTainted is reached or no other node takes them.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointtaintsheldback
- name: MountpointTaintsHeldBack stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_taints_held_back', values: 0x20}
  alert_rule_test:
  - {eval_time: 6m, alertname: MountpointTaintsHeldBack}
- name: MountpointMountsFailing fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_mount_failures_total{node="n1",reason="MountFailed"}', values: 0 1 1 2 2 3 3 4 4 5 5 6 6 7 7}
  alert_rule_test:
  - {eval_time: 9m, alertname: MountpointMountsFailing}
  - eval_time: 12m
    alertname: MountpointMountsFailing
    exp_alerts:
    - exp_labels: {severity: warning, node: n1, reason: MountFailed}
      exp_annotations:
        summary: Pods cannot get their S3 volumes.
        description: Mounts on n1 keep failing with MountFailed.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointmountsfailing
- name: MountpointMountsFailing stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_mount_failures_total{node="n1",reason="MountFailed"}', values: 0 3x20}
  alert_rule_test:
  - {eval_time: 12m, alertname: MountpointMountsFailing}
- name: MountpointMountsSlow fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_mount_duration_seconds_bucket{le="10"}', values: 0+1x40}
  - {series: 'mountpoint_mount_duration_seconds_bucket{le="60"}', values: 0+4x40}
  - {series: 'mountpoint_mount_duration_seconds_bucket{le="+Inf"}', values: 0+4x40}
  alert_rule_test:
  - {eval_time: 29m, alertname: MountpointMountsSlow}
  - eval_time: 32m
    alertname: MountpointMountsSlow
    exp_alerts:
    - exp_labels: {severity: info}
      exp_annotations:
        summary: S3 volumes are slow to mount.
        description: One mount in ten takes more than 20 seconds.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointmountsslow
- name: MountpointMountsSlow stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_mount_duration_seconds_bucket{le="10"}', values: 0+19x40}
  - {series: 'mountpoint_mount_duration_seconds_bucket{le="60"}', values: 0+20x40}
  - {series: 'mountpoint_mount_duration_seconds_bucket{le="+Inf"}', values: 0+20x40}
  alert_rule_test:
  - {eval_time: 32m, alertname: MountpointMountsSlow}
- name: MountpointMountsWithoutPod fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_mounts_without_pod', values: 1x20}
  alert_rule_test:
  - {eval_time: 8m, alertname: MountpointMountsWithoutPod}
  - eval_time: 11m
    alertname: MountpointMountsWithoutPod
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: Mounts have no mount pod.
        description: 1 mount(s) wait for a mount pod that cannot be placed or started.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointmountswithoutpod
- name: MountpointMountsWithoutPod stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_mounts_without_pod', values: 0 5 2 0x20}
  alert_rule_test:
  - {eval_time: 11m, alertname: MountpointMountsWithoutPod}
- name: MountpointMountBroken fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_node_mounts{node="n1",phase="Unresponsive"}', values: 1x20}
  - {series: 'mountpoint_node_mounts{node="n1",phase="Mounted"}', values: 4x20}
  alert_rule_test:
  - {eval_time: 3m, alertname: MountpointMountBroken}
  - eval_time: 6m
    alertname: MountpointMountBroken
    exp_alerts:
    - exp_labels: {severity: critical, node: n1, phase: Unresponsive}
      exp_annotations:
        summary: Running pods cannot use an S3 volume.
        description: 1 mount(s) on n1 are Unresponsive.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointmountbroken
- name: MountpointMountBroken stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_node_mounts{node="n1",phase="Repairing"}', values: 0 1 0x20}
  - {series: 'mountpoint_node_mounts{node="n1",phase="Mounted"}', values: 4x20}
  alert_rule_test:
  - {eval_time: 6m, alertname: MountpointMountBroken}
- name: MountpointRepairImpossible fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_repairs_total{node="n1",result="impossible"}', values: 0 0 1x20}
  alert_rule_test:
  - eval_time: 5m
    alertname: MountpointRepairImpossible
    exp_alerts:
    - exp_labels: {severity: critical, node: n1}
      exp_annotations:
        summary: A container has lost its S3 volume and must be restarted.
        description: A dead mount on n1 could not be replaced inside a running container.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointrepairimpossible
- name: MountpointRepairImpossible stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_repairs_total{node="n1",result="impossible"}', values: 2x20}
  - {series: 'mountpoint_repairs_total{node="n1",result="repaired"}', values: 0 0 1x20}
  alert_rule_test:
  - {eval_time: 5m, alertname: MountpointRepairImpossible}
- name: MountpointRepairsFrequent fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_repairs_total{node="n1",result="repaired"}', values: 0+1x20}
  alert_rule_test:
  - eval_time: 10m
    alertname: MountpointRepairsFrequent
    exp_alerts:
    - exp_labels: {severity: warning, node: n1}
      exp_annotations:
        summary: Mounts keep dying and being repaired.
        description: Mounts on n1 were repaired more than five times in an hour. Files that are open at the time fail.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointrepairsfrequent
- name: MountpointRepairsFrequent stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_repairs_total{node="n1",result="repaired"}', values: 0 1 2x20}
  alert_rule_test:
  - {eval_time: 10m, alertname: MountpointRepairsFrequent}
- name: MountpointUploadsLost fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_upload_losses_total{node="n1"}', values: 0 0 1x60}
  - {series: 'mountpoint_mounts_with_losses', values: 0x20 1x40}
  alert_rule_test:
  # First on the counter alone, then on the status alone.
  - eval_time: 5m
    alertname: MountpointUploadsLost
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: Written files did not reach the store, or may not have.
        description: Run "kubectl mountpoint status" for the volumes and the files. The alert lasts a week, or until each loss is marked as seen.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointuploadslost
  - eval_time: 55m
    alertname: MountpointUploadsLost
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: Written files did not reach the store, or may not have.
        description: Run "kubectl mountpoint status" for the volumes and the files. The alert lasts a week, or until each loss is marked as seen.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointuploadslost
- name: MountpointUploadsLost stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_upload_losses_total{node="n1"}', values: 0 1x20}
  - {series: 'mountpoint_mounts_with_losses', values: 0 1x10 0x10}
  alert_rule_test:
  - {eval_time: 15m, alertname: MountpointUploadsLost}
- name: MountpointUploadsHeld fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_node_mounts_holding_uploads{node="n1"}', values: 2x40}
  - {series: 'mountpoint_node_mounts_holding_uploads{node="n2"}', values: 0x40}
  alert_rule_test:
  - {eval_time: 28m, alertname: MountpointUploadsHeld}
  - eval_time: 31m
    alertname: MountpointUploadsHeld
    exp_alerts:
    - exp_labels: {severity: warning, node: n1}
      exp_annotations:
        summary: Written files are waiting on a node.
        description: Mounts on n1 have held unsent files for 30 minutes. The files are lost if the node or their mount pod goes.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointuploadsheld
- name: MountpointUploadsHeld stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_node_mounts_holding_uploads{node="n1"}', values: 1x20 0 1x20}
  alert_rule_test:
  - {eval_time: 35m, alertname: MountpointUploadsHeld}
- name: MountpointProvisioningFailing fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_provision_total{result="error"}', values: 0+1x30}
  alert_rule_test:
  - {eval_time: 19m, alertname: MountpointProvisioningFailing}
  - eval_time: 22m
    alertname: MountpointProvisioningFailing
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: Claims for S3 volumes stay Pending.
        description: Provisioning keeps failing. The claims' events say why.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointprovisioningfailing
- name: MountpointProvisioningFailing stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_provision_total{result="error"}', values: 0 2x30}
  - {series: 'mountpoint_provision_total{result="success"}', values: 0+1x30}
  alert_rule_test:
  - {eval_time: 22m, alertname: MountpointProvisioningFailing}
- name: MountpointReclaimFailing fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_reclaim_total{result="error"}', values: 0+1x40}
  alert_rule_test:
  - {eval_time: 29m, alertname: MountpointReclaimFailing}
  - eval_time: 32m
    alertname: MountpointReclaimFailing
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The data of deleted claims is not being removed.
        description: Reclaiming keeps failing, so the objects stay and are billed. The PersistentVolumes' events say why.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointreclaimfailing
- name: MountpointReclaimFailing stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_reclaim_total{result="error"}', values: 0 2x40}
  - {series: 'mountpoint_reclaim_total{result="success"}', values: 0+1x40}
  alert_rule_test:
  - {eval_time: 32m, alertname: MountpointReclaimFailing}
- name: MountpointClaimOverSize fires
  interval: 1m
  input_series:
  - {series: 'mountpoint_claim_used_bytes{namespace="team",persistentvolumeclaim="data",pod="a"}', values: 300x70}
  - {series: 'mountpoint_claim_capacity_bytes{namespace="team",persistentvolumeclaim="data",pod="a"}', values: 100x70}
  alert_rule_test:
  - {eval_time: 58m, alertname: MountpointClaimOverSize}
  - eval_time: 61m
    alertname: MountpointClaimOverSize
    exp_alerts:
    - exp_labels: {severity: warning, namespace: team, persistentvolumeclaim: data}
      exp_annotations:
        summary: A claim holds far more than its size.
        description: team/data holds 300% of its size. Without enforceSize, writes go on.
        runbook_url: https://github.com/mountpoint-operator/mountpoint-operator/blob/main/docs/monitoring.md#mountpointclaimoversize
- name: MountpointClaimOverSize stays quiet
  interval: 1m
  input_series:
  - {series: 'mountpoint_claim_used_bytes{namespace="team",persistentvolumeclaim="data"}', values: 150x70}
  - {series: 'mountpoint_claim_capacity_bytes{namespace="team",persistentvolumeclaim="data"}', values: 100x70}
  alert_rule_test:
  - {eval_time: 61m, alertname: MountpointClaimOverSize}
