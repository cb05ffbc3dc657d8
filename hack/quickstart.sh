#!/usr/bin/env bash
# Tries the operator on kubectl's current context, with an S3 server inside the cluster. It needs a
# cluster admin's kubeconfig and bin/mountpoint-operator, and no root.
#
#   quickstart.sh up IMAGE   install all, then write and read a file in a pod. ENGINE=s3fs or rclone picks that engine.
#   quickstart.sh down       remove all that, with the data
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/..
examples=$root/examples/quickstart
operator=$root/bin/mountpoint-operator
namespace=mountpoint-quickstart
timeout=--timeout=${TIMEOUT:-5m}
# The mark is on the operator's namespace, which is made first and deleted last.
mark=mountpoint-operator.io/quickstart
every_node='annotations: {openshift.io/node-selector: ""}'

fail() { echo "quickstart: $*" >&2; exit 1; }
step() { echo "==> $*"; }
here() { kubectl --namespace $namespace "$@"; }

is_ours() { kubectl get namespaces --selector $mark -o name | grep -qx namespace/mountpoint-system; }

refuse_other_installations() {
  local found
  found=$(kubectl get --ignore-not-found -o name crd/mountpointclusters.mountpoint-operator.io \
    csidriver/s3.csi.aws.com namespace/mountpoint-system namespace/$namespace)
  [[ -z $found ]] || fail "this cluster already has ${found//$'\n'/, }, which the quick start did not make; nothing was changed. See docs/install.md"
}

# apply_example FILE. OpenShift gives each pod a uid itself, and refuses a pod that names one.
apply_example() {
  local openshift
  openshift=$(kubectl api-versions | sed -n '\|^security.openshift.io/|p')
  sed "${openshift:+/runAsUser:/d}" "$examples/$1" | kubectl apply --server-side -f -
}

create_keys() {
  local keys
  keys=$(here get secret quickstart-keys --ignore-not-found -o 'jsonpath={.data.AWS_SECRET_ACCESS_KEY}')
  [[ -n $keys ]] || keys=$(od -An -N20 -tx1 /dev/urandom | tr -d ' \n' | base64)
  for target in $namespace mountpoint-system; do
    kubectl apply --server-side -f - <<YAML
{apiVersion: v1, kind: Secret, metadata: {name: quickstart-keys, namespace: $target},
 data: {AWS_ACCESS_KEY_ID: "$(printf quickstart | base64)", AWS_SECRET_ACCESS_KEY: "$keys"}}
YAML
  done
}

explain_failure() {
  kubectl get pods --all-namespaces --selector app.kubernetes.io/name=mountpoint-operator
  here get pods
  echo "quickstart: that did not finish. ImagePullBackOff means that the nodes do not have the image: see docs/install.md#quick-start."
  echo "quickstart: for the rest, run 'bin/mountpoint-operator status'. It is safe to run the quick start again."
} >&2

up() {
  local manifests address
  manifests=$("$operator" manifests --image "$1")
  [[ ${ENGINE:=mountpoint} =~ ^(mountpoint|s3fs|rclone)$ ]] || fail "ENGINE must be mountpoint, s3fs or rclone, not '$ENGINE'"
  is_ours || refuse_other_installations
  trap explain_failure EXIT

  step "Installing the operator and an S3 server in the context $(kubectl config current-context)"
  kubectl apply --server-side --field-manager=quickstart -f - <<YAML
{apiVersion: v1, kind: Namespace, metadata: {name: mountpoint-system, labels: {$mark: "true"}, $every_node}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: $namespace, $every_node}}
YAML
  create_keys
  kubectl apply --server-side -f - <<<"$manifests"
  apply_example s3.yaml
  kubectl wait crd/mountpointclusters.mountpoint-operator.io --for=condition=Established "$timeout"

  step "Installing the driver"
  address=$(here get service s3 -o 'jsonpath={.spec.clusterIP}')
  [[ $address != *:* ]] || address=[$address]
  sed "s|s3.$namespace.svc|$address|; s|engine: mountpoint|engine: $ENGINE|" "$examples/mountpointcluster.yaml" | kubectl apply --server-side -f -
  here rollout status deployment/s3 "$timeout"
  kubectl wait mountpointcluster/cluster --for=condition=Ready "$timeout"

  step "Starting a pod with a new bucket at /data"
  apply_example workload.yaml
  here wait pod/hello --for=condition=Ready "$timeout"
  here exec hello -- sh -ec 'echo "Hello from a bucket" >/data/hello.txt; cat /data/hello.txt'
  trap - EXIT

  echo "Done. For a shell there: kubectl --namespace $namespace exec -it hello -- sh"
  echo "To remove it all: make quickstart-down"
}

down() {
  local volume
  is_ours || fail "the quick start is not installed in the context $(kubectl config current-context); nothing was changed"
  step "Removing the pod and its bucket"
  volume=$(here get pvc hello --ignore-not-found -o 'jsonpath={.spec.volumeName}')
  kubectl delete --ignore-not-found "$timeout" -f "$examples/workload.yaml"
  [[ -z $volume ]] || kubectl wait "persistentvolume/$volume" --for=delete "$timeout"

  step "Removing the driver, the operator and the S3 server"
  "$operator" uninstall
  kubectl delete --ignore-not-found --wait=false namespace $namespace
  "$operator" manifests --image unused | kubectl delete --ignore-not-found "$timeout" -f -
  kubectl wait namespace/$namespace --for=delete "$timeout"
}

[[ ${1:-} == up && $# == 2 || ${1:-} == down ]] || { sed -n '2,6s/^# \{0,1\}//p' "$0" >&2; exit 2; }
command -v kubectl >/dev/null || fail "kubectl is needed; install it"
[[ -x $operator ]] || fail "bin/mountpoint-operator is missing; run 'make build'"
kubectl get --raw /version >/dev/null || fail "kubectl reaches no cluster; choose one with 'kubectl config use-context' or KUBECONFIG"
"$@"
