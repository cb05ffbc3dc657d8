# For a Prometheus that runs in the cluster without the Prometheus operator. Its service account
# must be able to list pods in the operator's namespace, and be bound to the ClusterRole
# mountpoint-metrics-reader. With the Prometheus operator, the operator's PodMonitor does the same.
rule_files:
- rules.yaml
scrape_configs:
- job_name: mountpoint
  scheme: https
  # Keeps the claim's namespace on the mountpoint_claim_* metrics.
  honor_labels: true
  authorization:
    credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token
  tls_config:
    # Each pod makes itself a self-signed certificate.
    insecure_skip_verify: true
  kubernetes_sd_configs:
  - role: pod
    namespaces:
      names: [mountpoint-system]
    selectors:
    - role: pod
      label: app.kubernetes.io/component in (controller,node,operator),app.kubernetes.io/name=mountpoint-operator
  relabel_configs:
  - action: keep
    source_labels: [__meta_kubernetes_pod_container_port_name]
    regex: metrics
  - source_labels: [__meta_kubernetes_pod_name]
    target_label: pod
  - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
    target_label: job
    replacement: mountpoint-$1
  - source_labels: [__meta_kubernetes_pod_node_name]
    target_label: node
