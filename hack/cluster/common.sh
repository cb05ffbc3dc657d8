# shellcheck shell=bash disable=SC2034
# Addresses, and ways into the cluster. test/framework/cluster.go names the same addresses and keys.

state=$(readlink -m "${CLUSTER_STATE:-/var/tmp/mountpoint-operator-cluster}")
marker=.mountpoint-operator-cluster
export PATH=$state/bin:$PATH:/usr/sbin:/sbin

# These addresses exist only inside the cluster's network namespaces.
host=10.77.0.1
s3_endpoint=http://$host:8333
s3_access_key=local-access-key
s3_secret_key=local-secret-key
node_ip() { echo "10.77.0.1${1#node}"; }
pod_subnet() { echo "10.78.${1#node}.0/24"; }

fail() { echo "cluster: $*" >&2; exit 1; }

await() { # await WHAT CMD...
  local what=$1 deadline=$((SECONDS + 300))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "timed out waiting for $what"
    sleep 0.2
  done
}

# supervise SERVICE CMD... runs CMD again whenever it ends, as an init system would.
supervise() {
  local service=$1
  shift
  while :; do
    if [[ ! -e $state/run/$service.off ]]; then
      "$@" &
      echo $! >"$state/run/$service.pid"
      wait $! || true
      rm -f "$state/run/$service.pid"
    fi
    sleep 1
  done >>"$state/log/$service.log" 2>&1 </dev/null &
}

# reap_forever is the rest of the life of a PID namespace's first process.
reap_forever() { while :; do wait || true; sleep 1; done; }

first_child() { pgrep -oP "$1"; }
nodes() { local dir; for dir in "$state"/node?; do [[ ! -d $dir ]] || basename "$dir"; done; }

# cluster_pid prints the cluster's first process, and fails if that has ended.
cluster_pid() {
  local pid
  pid=$(cat "$state/pid" 2>/dev/null) && grep -qszxF "CLUSTER_STATE=$state" "/proc/$pid/environ" &&
    grep -qszx _control_plane "/proc/$pid/cmdline" && echo "$pid"
}

in_cluster() { nsenter -t "$(cat "$state/pid")" "$@"; }

in_node() {
  local pid
  if is_guest "$1"; then in_guest "$@"; return; fi
  pid=$(cat "$state/$1/pid") || return
  in_cluster --mount --pid nsenter -t "$pid" --all "${@:2}"
}

run() {
  in_cluster --net env -u AWS_SESSION_TOKEN -u AWS_PROFILE KUBECONFIG="$state/admin.kubeconfig" KUBECACHEDIR="$state/kube-cache" \
    AWS_ACCESS_KEY_ID=$s3_access_key AWS_SECRET_ACCESS_KEY=$s3_secret_key AWS_REGION=us-east-1 \
    AWS_ENDPOINT_URL=$s3_endpoint AWS_EC2_METADATA_DISABLED=true no_proxy='*' NO_PROXY='*' "$@"
}

# api_get PATH works on the cluster's network. It costs far less than kubectl in a polling loop.
api_get() { curl -fsS -m 10 --noproxy '*' --cacert "$state/api.crt" -H "@$state/admin.header" "https://$host:6443$1"; }
api() { run curl -fsS -m 10 --cacert "$state/api.crt" -H "@$state/admin.header" "https://$host:6443$1"; }

node_ready() {
  local node
  node=$(api "/api/v1/nodes/$1") && [[ $node == *KubeletReady* && $node != *node.kubernetes.io/not-ready* ]]
}

# The volume server joins a moment after the S3 port opens, and until then nothing can be stored.
s3_ready() { run curl -s -m 10 "$s3_endpoint" && run curl -s -m 10 "http://$host:9333/dir/status" | grep "$host:8080"; }
