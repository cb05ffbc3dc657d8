#!/usr/bin/env bash
# A real Kubernetes cluster and an S3 server on one machine, in Linux namespaces: no Docker, no
# registry, no route out. It needs Linux, root and a conda client, and installs the rest.
#
#   cluster.sh prepare               check what is needed, and install what is missing
#   cluster.sh up [NODES]            start it (2 nodes by default; 0 gives a control plane alone)
#   cluster.sh down                  stop everything and delete its state
#   cluster.sh kubectl ARG...        run kubectl on it
#   cluster.sh run CMD...            run CMD on its network, with KUBECONFIG and the S3 keys set
#   cluster.sh node NODE CMD...      run CMD inside a node, such as node1
#   cluster.sh load IMAGE...         load archives or folders from hack/images.sh into every node
#   cluster.sh tag IMAGE NAME        give a loaded image another name
#   cluster.sh kill SERVICE [SIGNAL] signal a service; one that dies starts again a second later
#   cluster.sh stop SERVICE          kill a service and keep it down
#   cluster.sh start SERVICE         let it start again
#   cluster.sh set NODE NAME=VALUE   change a kubelet setting; it counts from that kubelet's next start
#
# Services: apiserver, scheduler, controller-manager, s3, node1-kubelet, node1-containerd, and node1
# itself: killing that is a reboot, which ends its processes and mounts and keeps its disk.
#
# CLUSTER_STATE is the state folder, with the logs under log/. Each folder is a cluster of its own.
# Kubelet settings, read by `up`: KUBELET_DIR (under /var/lib), MAX_PODS, SYNC_FREQUENCY and
# MAX_RESTART_DELAY (of a crashing container).
#
# GUEST=node2 makes that node an emulated machine with SELinux, audit and systemd (see hack/vm), and
# GUEST_KERNEL_ARGS adds to its kernel's command line. Its kubelet and containerd are systemd's units.
set -euo pipefail
self=$(readlink -f "$0")
hack=$(dirname "$self")

# shellcheck source-path=SCRIPTDIR
{
  source "$hack/cluster/common.sh"
  source "$hack/cluster/prerequisites.sh"
  source "$hack/cluster/cgroups.sh"
  source "$hack/cluster/control-plane.sh"
  source "$hack/cluster/node.sh"
  source "$hack/cluster/image.sh"
  source "$hack/vm/image.sh"
  source "$hack/vm/guest.sh"
}

up() {
  local nodes=$1 tools n network=(--net)
  [[ $nodes == [0-9] ]] || fail "the number of nodes must be from 0 to 9, not '$nodes'"
  [[ ! -e $state ]] || fail "$state exists; stop that cluster with '$0 down', or set CLUSTER_STATE to another folder"
  prepare
  tools=$("$hack/tools.sh" cluster)
  mkdir -p "$(dirname "$state")"
  mkdir -m 700 "$state" "$state"/{log,run}
  touch "$state/$marker"
  ln -s "$tools" "$state/bin"
  trap 'echo "cluster: it did not start; see $state/log, then run: $0 down" >&2' EXIT
  write_credentials "$nodes"
  for n in $(seq "$nodes"); do write_node_settings "node$n"; done
  [[ -z ${GUEST:-} ]] || build_guest "$GUEST"

  # The test framework makes the network namespace itself, so that its process is in it too.
  [[ -z ${CLUSTER_IN_THIS_NETWORK:-} ]] || network=()
  env -i PATH="$PATH" HOME="$state" CLUSTER_STATE="$state" AWS_EC2_METADATA_DISABLED=true \
    setsid unshare "${network[@]}" --mount --pid --uts --ipc --fork --mount-proc "$self" _control_plane "$nodes" \
    >"$state/log/init.log" 2>&1 </dev/null &
  await "the cluster's first process" first_child $!
  first_child $! >"$state/pid"

  build_base_images "$state/images"
  load "$state/images"/{pause,busybox} >/dev/null
  for n in $(seq "$nodes"); do await "node$n" node_ready "node$n"; done
  await "the controller manager" api /api/v1/namespaces/default/serviceaccounts/default
  await S3 s3_ready
  trap - EXIT
  echo "cluster: $nodes nodes are ready on cgroup v$(cgroup_version); S3 is at $s3_endpoint"
}

down() {
  local pid
  [[ -e $state ]] || return 0
  [[ -e $state/$marker ]] || fail "$state is not a cluster's state folder; it was left alone"
  if pid=$(cluster_pid); then
    kill -KILL "$pid"
    await "the cluster's end" test ! -e "/proc/$pid"
  fi
  for node in $(nodes); do remove_cgroups "$node"; done
  rm -rf --one-file-system "$state"
}

# signal_service SERVICE SIGNAL does nothing if the service is down.
signal_service() {
  local pid
  [[ -e $state/log/$1.log ]] || fail "there is no service '$1'"
  pid=$(cat "$state/run/$1.pid" 2>/dev/null) || return 0
  case $1 in
    node?) in_cluster --pid sh -c "kill -$2 $(if is_guest "$1"; then echo "$pid"; else cat "$state/$1/pid"; fi)" ;;
    node?-*) in_node "${1%%-*}" sh -c "kill -$2 $pid" ;;
    *) in_cluster --pid sh -c "kill -$2 $pid" ;;
  esac
  [[ $2 != KILL ]] || await "the end of $1" service_ended "$1" "$pid"
}
service_ended() { [[ $(cat "$state/run/$1.pid") != "$2" ]]; }

verb=${1:-help}
shift || true
case $verb in
  kubectl | run | node | load | tag | kill | stop | start | set)
    cluster_pid >/dev/null || fail "no cluster runs in $state; start one with '$0 up'" ;;
esac
case $verb in
  prepare | down | run | load | tag) "$verb" "$@" ;;
  up) up "${1:-2}" ;;
  kubectl) run kubectl "$@" ;;
  node) in_node "$@" ;;
  kill) signal_service "$1" "${2:-KILL}" ;;
  stop) touch "$state/run/$1.off" && signal_service "$1" KILL ;;
  start) rm -f "$state/run/$1.off" ;;
  set) printf '%s=%q\n' "${2%%=*}" "${2#*=}" >>"$state/$1/settings" ;;
  _control_plane | _power_on | _power_on_guest | _node) "${verb#_}" "$@" ;;
  *) sed -n '2,/^set /s/^# \?//p' "$self" && [[ $verb == help ]] ;;
esac
