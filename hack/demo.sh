#!/usr/bin/env bash
# Starts the local cluster, installs the operator, and has a pod write a file that is then read
# back through the S3 API. It leaves the cluster up.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
cluster=hack/cluster.sh
kubectl() { $cluster kubectl "$@"; }
s3() { $cluster run env -u AWS_CA_BUNDLE rclone --config= -q --s3-provider=Other --s3-env-auth "$@"; }
step() { printf '\n[%d/7, %d s] %s\n' $((++steps)) $SECONDS "$*"; }
steps=0

how_to_go_on() {
  local env=${CLUSTER_STATE:+CLUSTER_STATE=$CLUSTER_STATE }
  cat <<TEXT

The cluster is still up. As root:
  ${env}$cluster kubectl get mountpointcluster,s3mounts,pods -A
  ${env}$cluster kubectl exec demo -- ls -l /data
  ${env}$cluster run bin/mountpoint-operator explain pod/demo
To stop it and delete its state:
  ${env}make demo-down
TEXT
}

step "Checking what the cluster needs: Linux, root and a conda client"
$cluster prepare
if mount_s3=$(command -v "${MOUNT_S3:-mount-s3}"); then
  engine=mountpoint
  echo "Engine: $("$mount_s3" --version), from $mount_s3"
else
  [[ -z ${MOUNT_S3:-} ]] || { echo "demo: MOUNT_S3=$MOUNT_S3 is not a program" >&2; exit 1; }
  engine=s3fs
  echo "Engine: s3fs, since mount-s3 is neither on PATH nor named in MOUNT_S3. 'make mount-s3' downloads it."
fi

step "Building the binary and its image (the first build takes a few minutes)"
hack/images.sh

step "Starting Kubernetes and S3"
$cluster up
trap how_to_go_on EXIT
$cluster load bin/images/operator >/dev/null
s3 mkdir :s3:demo

step "Installing the operator"
bin/mountpoint-operator manifests --image localhost/mountpoint-operator:dev | kubectl apply --server-side -f -
kubectl wait --for=condition=Established --timeout=2m crd --all

step "Applying examples/demo/mountpointcluster.yaml"
sed "s/engine: mountpoint/engine: $engine/" examples/demo/mountpointcluster.yaml | kubectl apply -f -
kubectl wait --for=condition=Ready --timeout=5m mountpointcluster/cluster
kubectl get mountpointcluster

step "Running the pod of examples/demo/workload.yaml, which writes /data/hello.txt"
kubectl apply -f examples/demo/workload.yaml
kubectl wait --for=condition=Ready --timeout=2m pod/demo || { $cluster run bin/mountpoint-operator explain pod/demo; exit 1; }
kubectl get s3mounts

step "Reading s3://demo/hello/hello.txt through the S3 API"
for _ in {1..60}; do
  text=$(s3 cat :s3:demo/hello/hello.txt 2>&1) && [[ -n $text ]] && break
  sleep 0.5
done
echo "$text"
[[ $text == "Hello from a pod" ]] || { echo "demo: that is not what the pod wrote" >&2; exit 1; }
