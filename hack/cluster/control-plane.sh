# shellcheck shell=bash disable=SC2154
# The control plane and the S3 server. All processes descend from one, so killing that ends the cluster.

write_kubeconfig() { # write_kubeconfig FILE USER GROUP
  local token
  token=$(openssl rand -hex 16)
  echo "$token,$2,$2,$3" >>"$state/tokens.csv"
  echo "Authorization: Bearer $token" >"$state/$1.header"
  cat >"$state/$1.kubeconfig" <<YAML
apiVersion: v1
kind: Config
current-context: local
clusters: [{name: local, cluster: {server: "https://$host:6443", certificate-authority: "$state/api.crt"}}]
users: [{name: local, user: {token: "$token"}}]
contexts: [{name: local, context: {cluster: local, user: local}}]
YAML
}

write_credentials() { # write_credentials NODES
  local n
  openssl genrsa -out "$state/sa.key" 2048 2>/dev/null
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout "$state/api.key" -out "$state/api.crt" \
    -subj /CN=local -days 365 -addext "subjectAltName=IP:$host,IP:10.96.0.1,DNS:kubernetes.default.svc" 2>/dev/null
  write_kubeconfig admin admin system:masters
  for n in $(seq "$1"); do write_kubeconfig "node$n" "system:node:node$n" system:nodes; done
  cat >"$state/s3.json" <<JSON
{"identities": [{"name": "admin", "credentials": [{"accessKey": "$s3_access_key", "secretKey": "$s3_secret_key"}],
  "actions": ["Admin", "Read", "Write", "List", "Tagging"]}]}
JSON
}

# The audit log has every request of a service account, with the body of each write that may not
# hold a secret, and every event. Tests read it.
write_audit_policy() {
  cat >audit.yaml <<YAML
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: Metadata
  userGroups: [system:serviceaccounts]
  resources:
  - resources: [secrets]
  - group: authentication.k8s.io
  - group: coordination.k8s.io
- {level: Request, verbs: [create, update, patch], userGroups: [system:serviceaccounts]}
- {level: Request, verbs: [create, update, patch], userGroups: [system:nodes], resources: [{resources: [events]}]}
- {level: Metadata, userGroups: [system:serviceaccounts]}
YAML
}

start_s3() {
  mkdir s3
  # SeaweedFS talks to itself over fixed socket paths in /tmp, so two servers would mix their
  # buckets. By default it would also take seven volume files for each bucket.
  supervise s3 unshare --mount sh -c 'mount -t tmpfs tmp /tmp && exec "$@"' - env WEED_MASTER_VOLUME_GROWTH_COPY_1=1 \
    weed server -dir=s3 -ip="$host" -s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.allowDeleteBucketNotEmpty=false \
    -volume.max=5000 -volume.minFreeSpace=100MiB -master.volumeSizeLimitMB=256 -master.peers=none -master.telemetry=false
}

start_kubernetes() {
  mkdir etcd
  mount -t tmpfs etcd etcd
  write_audit_policy
  # This etcd cannot be asked for a watch's progress. Unless it tells by itself, a watch "from now"
  # on a quiet resource times out in the API server.
  supervise etcd etcd --data-dir etcd/data --quota-backend-bytes 4294967296 --experimental-watch-progress-notify-interval 2s
  # There is no cluster DNS, and aggregator routing reaches webhooks by their endpoints.
  # OwnerReferencesPermissionEnforcement is on because OpenShift has it.
  supervise apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$host" \
    --tls-cert-file api.crt --tls-private-key-file api.key --token-auth-file tokens.csv \
    --service-account-key-file sa.key --service-account-signing-key-file sa.key \
    --service-account-issuer https://kubernetes.default.svc --service-cluster-ip-range 10.96.0.0/16 \
    --authorization-mode Node,RBAC --allow-privileged --kubelet-preferred-address-types InternalIP \
    --enable-admission-plugins NodeRestriction,OwnerReferencesPermissionEnforcement \
    --enable-aggregator-routing --audit-policy-file audit.yaml --audit-log-path log/audit.log
  await "the API server" api_get /readyz
  supervise controller-manager kube-controller-manager --kubeconfig admin.kubeconfig --leader-elect=false \
    --service-account-private-key-file sa.key --root-ca-file api.crt --secure-port 0 \
    --kube-api-qps 200 --kube-api-burst 400 --flex-volume-plugin-dir "$state/volume-plugins"
  supervise scheduler kube-scheduler --kubeconfig admin.kubeconfig --leader-elect=false --secure-port 0
}

control_plane() { # control_plane NODES
  local n
  cd "$state" || exit
  ip link set lo up
  ip link del cluster0 2>/dev/null || true
  ip link add cluster0 address 02:00:0a:4d:00:01 type bridge
  ip addr add "$host/24" dev cluster0
  ip link set cluster0 up
  sysctl -qw net.ipv4.ip_forward=1
  for n in $(seq "$1"); do
    ip route add "$(pod_subnet "node$n")" via "$(node_ip "node$n")"
    supervise "node$n" "$self" "_power_on$(! is_guest "node$n" || echo _guest)" "node$n"
  done
  start_s3
  start_kubernetes
  reap_forever
}
