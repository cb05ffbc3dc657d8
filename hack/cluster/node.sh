# shellcheck shell=bash disable=SC2154
# A node: a kubelet, containerd and kube-proxy in namespaces of their own. It sees the machine's
# files, except for /var/lib and /var/log, which are its disk, and /run.

write_node_settings() { # write_node_settings NODE
  local dir=${KUBELET_DIR:-/var/lib/kubelet}
  [[ $(readlink -m "$dir") == /var/lib/?* ]] || fail "KUBELET_DIR must be under /var/lib, which is the node's own disk"
  mkdir -p "$state/$1"/{lib,log,cni}
  printf '%s=%q\n' KUBELET_DIR "$dir" MAX_PODS "${MAX_PODS:-110}" SYNC_FREQUENCY "${SYNC_FREQUENCY:-1m}" \
    MAX_RESTART_DELAY "${MAX_RESTART_DELAY:-5m}" GUEST_KERNEL_ARGS "${GUEST_KERNEL_ARGS:-}" >"$state/$1/settings"
}

# power_on NODE boots a node, plugs it into the cluster's bridge, and lasts as long as it does.
power_on() {
  local node=$1 parent pid
  rm -f "$state/$node/pid" "$state/run/$node"-*.pid
  remove_cgroups "$node"
  ip link del "$node" 2>/dev/null || true
  "$self" _node "$node" outside &
  parent=$!
  await "$node's first process" test -e "$state/$node/booting"
  pid=$(first_child $parent)
  leave_node_cgroup "$node" $parent
  ip link add "$node" type veth peer name eth0 address "02:00:0a:4d:01:0${node#node}" netns "$pid"
  ip link set "$node" master cluster0 up
  echo "$pid" >"$state/$node/pid"
  rm "$state/$node/booting"
  wait $parent
}

node() { # node NODE outside|inside
  local node=$1
  if [[ $2 == outside ]]; then
    join_node_cgroups "$node"
    exec unshare --net --mount --pid --uts --ipc --cgroup --fork --mount-proc "$self" _node "$node" inside
  fi
  cd "$state/$node" || exit
  touch booting
  await "the network link" test ! -e booting
  echo "$node" >/proc/sys/kernel/hostname
  mount_node_files
  configure_node_network "$node"
  write_containerd_config
  supervise "$node-containerd" containerd --config containerd.toml
  await containerd test -S /run/containerd/containerd.sock
  until api_get /readyz >/dev/null 2>&1; do sleep 0.2; done
  supervise "$node-kubelet" exec_kubelet "$node"
  until api_get "/api/v1/nodes/$node" >/dev/null 2>&1; do sleep 0.2; done
  supervise "$node-proxy" kube-proxy --kubeconfig ../admin.kubeconfig --cluster-cidr 10.78.0.0/16 --conntrack-max-per-core 0
  reap_forever
}

mount_node_files() {
  local setting
  mount_node_cgroups
  mount --bind lib /var/lib
  mount --bind log /var/log
  mount -t tmpfs run /run
  # The kubelet would change these for the whole machine, so it gets plain files to write to.
  # It also learns of a reboot from boot_id.
  for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes,random/boot_id}; do
    cat "/proc/sys/${setting/boot_id/uuid}" >"/run/sysctl-${setting##*/}"
    mount --bind "/run/sysctl-${setting##*/}" "/proc/sys/$setting"
  done
  mount --make-rshared /
}

# Neither nodes nor pods have a default route: they reach 10.64.0.0/10, which is the cluster.
configure_node_network() {
  ip link set lo up
  ip addr add "$(node_ip "$1")/24" dev eth0
  ip link set eth0 up
  ip route add 10.64.0.0/10 via "$host"
  sysctl -qw net.ipv4.ip_forward=1
  cni_config "$1" >cni/local.conflist
}

cni_config() { # cni_config NODE
  cat <<JSON
{"cniVersion": "1.0.0", "name": "local", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "dataDir": "/run/cni-ipam", "ranges": [[{"subnet": "$(pod_subnet "$1")"}]], "routes": [{"dst": "10.64.0.0/10"}]}}]}
JSON
}

# Root may lack CAP_SYS_RESOURCE, hence restrict_oom_score_adj here and oomScoreAdj for the kubelet.
write_containerd_config() {
  cat >containerd.toml <<TOML
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "$PWD/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$pause_image"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$(cni_dir)", conf_dir = "$PWD/cni"}
TOML
}

exec_kubelet() {
  # shellcheck source=/dev/null
  source ./settings
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
failCgroupV1: false # From 1.35 on, a kubelet would refuse to start on a machine with cgroup v1.
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
clusterDNS: [127.0.0.1] # There is none, but without an address every pod gets warnings.
volumePluginDir: $PWD/volume-plugins
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
maxPods: $MAX_PODS
syncFrequency: $SYNC_FREQUENCY
volumeStatsAggPeriod: $SYNC_FREQUENCY
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: $MAX_RESTART_DELAY}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
YAML
  exec kubelet --config kubelet.yaml --kubeconfig "../$1.kubeconfig" --root-dir "$KUBELET_DIR" --node-ip "$(node_ip "$1")" -v 2
}
