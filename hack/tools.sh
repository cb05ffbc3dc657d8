#!/usr/bin/env bash
# Prints where a program that the tests need is, and installs it first if it is missing. Needs no root.
#
#   tools.sh envtest    the folder of etcd, kube-apiserver and kubectl: KUBEBUILDER_ASSETS if set,
#                       else from conda-forge if there is a conda client, else from setup-envtest
#   tools.sh cluster    the folder of all Kubernetes programs, etcd, weed and rclone, from conda-forge
#   tools.sh weed | rclone | s3fs | minio | garage | prometheus | promtool | golangci-lint | shellcheck | actionlint | helm    the program itself
#   tools.sh ceph       a root folder with Debian's Ceph, its libraries and their loader
#   tools.sh released   the released mountpoint-operator, built from this repository's history
#   tools.sh snapshot-controller    Kubernetes' own, from its Go module; its CRDs are in the folder crd beside it
#   tools.sh e2e.test   Kubernetes' own test binary, from the module in test/conformance/kubernetes
#   tools.sh conda      the conda client; fails if there is none
#
# Programs are installed under TOOLS_DIR, by default ~/.cache/mountpoint-operator.
set -euo pipefail
hack=$(dirname "$(readlink -f "$0")")
# shellcheck source=hack/versions.env
source "$hack/versions.env"
cache=${TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/mountpoint-operator}

conda_client() { command -v micromamba || command -v mamba || command -v conda; }

# conda_env PACKAGE=VERSION... prints the bin folder of an environment that holds those packages.
conda_env() {
  local client prefix
  client=$(conda_client) || { echo "tools: installing $* needs micromamba, mamba or conda on PATH" >&2; return 1; }
  prefix=$cache/${1%%=*}-$(echo "$*" | sha256sum | cut -c1-8)
  mkdir -p "$cache"
  (
    flock 9
    [[ ! -e $prefix/complete ]] || exit 0
    echo "tools: installing $* from conda-forge into $prefix" >&2
    rm -rf "$prefix"
    "$client" create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2 && touch "$prefix/complete"
  ) 9>"$prefix.lock" || return
  echo "$prefix/bin"
}

cluster() {
  conda_env kubernetes-{server,node,client}="$KUBERNETES_VERSION" etcd="$ETCD_VERSION" \
    seaweedfs="$SEAWEEDFS_VERSION" rclone="$RCLONE_VERSION"
}

envtest() {
  if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
    echo "$KUBEBUILDER_ASSETS"
  elif conda_client >/dev/null; then
    cluster
  else
    go -C "$hack/tools" tool setup-envtest use "${KUBERNETES_VERSION%.*}.x" --bin-dir "$cache/envtest" -p path
    echo
  fi
}

build_rclone() { GOBIN=$1 go install "github.com/rclone/rclone@v$RCLONE_VERSION"; }
build_weed() {
  curl -fsSL "https://github.com/seaweedfs/seaweedfs/releases/download/$SEAWEEDFS_VERSION/$(go env GOOS)_$(go env GOARCH).tar.gz" |
    tar -xz -C "$1" weed
}

# s3_program NAME VERSION prints the path of weed or rclone.
s3_program() {
  local dir
  if [[ -n ${KUBEBUILDER_ASSETS:-} && -x $KUBEBUILDER_ASSETS/$1 ]]; then
    dir=$KUBEBUILDER_ASSETS
  elif conda_client >/dev/null; then
    dir=$(cluster)
  elif command -v "$1"; then
    return
  else
    dir=$cache/$1-$2
    if [[ ! -x $dir/$1 ]]; then
      echo "tools: no conda client and no $1 on PATH; getting $1 $2 from its makers" >&2
      mkdir -p "$dir"
      "build_$1" "$dir" >&2
    fi
  fi
  echo "$dir/$1"
}

# Debian's package is unpacked, not installed, so that no service starts and no root is needed.
unpack_prometheus() (
  flock 9
  [[ ! -e $1/complete ]] || exit 0
  echo "tools: unpacking Debian's prometheus package into $1" >&2
  rm -rf "$1" && mkdir -p "$1/lists/partial" && cd "$1" || exit
  apt=(apt-get -qq -o Dir::State::Lists="$1/lists" -o Dir::Cache="$1" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update && "${apt[@]}" download prometheus || exit
  # Later releases of Debian have promtool in a package of its own.
  [[ $(dpkg -c prometheus_*.deb) == *bin/promtool* ]] || "${apt[@]}" download promtool || exit
  for deb in ./*.deb; do dpkg -x "$deb" . || exit; done
  rm -rf lists ./*.deb ./*.bin && touch complete
) 9>"$1.lock" >&2

# prometheus_program NAME prints the path of prometheus or promtool.
prometheus_program() {
  command -v "$1" && return
  command -v apt-get >/dev/null || { echo "tools: install Prometheus, so that $1 is on PATH" >&2; return 1; }
  mkdir -p "$cache"
  unpack_prometheus "$cache/prometheus"
  echo "$cache/prometheus/usr/bin/$1"
}

# unpack_debian RELEASE DIR PACKAGE... unpacks packages, and all that they depend on, into DIR, and goes there.
unpack_debian() {
  local release=$1 dir=$2
  shift 2
  echo "tools: unpacking $* from Debian $release into $dir"
  rm -rf "$dir" && mkdir -p "$dir"/apt/{lists,archives}/partial && cd "$dir" && touch apt/status
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${DEBIAN_MIRROR:-http://deb.debian.org}/debian $release main" >apt/sources.list
  apt=(apt-get -qq -o Dir::State="$dir/apt" -o Dir::State::Status="$dir/apt/status" -o Dir::Cache="$dir/apt"
    -o Dir::Etc::SourceList="$dir/apt/sources.list" -o Dir::Etc::SourceParts=- -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends "$@"
  for deb in apt/archives/*.deb; do dpkg -x "$deb" .; done
  rm -rf apt
}

# s3fs is the package of the image's release of Debian, whatever this machine runs. So it brings its own libraries and loader.
s3fs() {
  local dir=$cache/s3fs-$DEBIAN_RELEASE
  mkdir -p "$cache"
  (
    flock 9
    [[ ! -e $dir/complete ]] || exit 0
    patchelf=$(conda_env patchelf="$PATCHELF_VERSION")/patchelf
    unpack_debian "$DEBIAN_RELEASE" "$dir" s3fs
    loader=$(echo "$dir"/usr/lib/*-linux-gnu/ld-linux-*)
    "$patchelf" --set-interpreter "$loader" --force-rpath --set-rpath "${loader%/*}" usr/bin/s3fs
    touch complete
  ) 9>"$dir.lock" >&2
  echo "$dir/usr/bin/s3fs"
}

# Ceph's packages are unpacked, not installed, so that no service starts.
ceph() {
  local dir=$cache/ceph-$CEPH_DEBIAN_RELEASE
  mkdir -p "$cache"
  (
    flock 9
    [[ ! -e $dir/complete ]] || exit 0
    unpack_debian "$CEPH_DEBIAN_RELEASE" "$dir" radosgw ceph-mon ceph-osd
    touch complete
  ) 9>"$dir.lock" >&2
  echo "$dir"
}

linter() { local dir; dir=$(conda_env "$1=$2"); echo "$dir/$1"; }

# HELM names another release of Helm to use. Without a conda client, the one on PATH serves.
helm() {
  local dir
  if [[ -n ${HELM:-} ]]; then
    echo "$HELM"
  elif conda_client >/dev/null || ! type -P helm; then
    dir=$(conda_env kubernetes-helm="$HELM_VERSION")
    echo "$dir/helm"
  fi
}

released() {
  local dir=$cache/released-$RELEASED_COMMIT
  mkdir -p "$dir"
  (
    flock 9
    [[ ! -e $dir/complete ]] || exit 0
    git -C "$hack" cat-file -e "$RELEASED_COMMIT" ||
      { echo "tools: this clone lacks the released commit $RELEASED_COMMIT; run 'git fetch --unshallow'" >&2; exit 1; }
    echo "tools: building commit $RELEASED_COMMIT in $dir" >&2
    git -C "$hack/.." archive "$RELEASED_COMMIT" | tar -x -C "$dir"
    cd "$dir"
    hack/build.sh -buildvcs=false -o mountpoint-operator . >&2
    touch complete
  ) 9>"$dir.lock"
  echo "$dir/mountpoint-operator"
}

# It is built with this project's versions of the modules that both use, so that little is compiled twice.
snapshot_controller() {
  local dir=$cache/snapshot-controller-$SNAPSHOTTER_VERSION
  local package=github.com/kubernetes-csi/external-snapshotter/v${SNAPSHOTTER_VERSION%%.*}/cmd/snapshot-controller
  mkdir -p "$dir"
  (
    flock 9
    [[ ! -e $dir/complete ]] || exit 0
    echo "tools: building the snapshot controller $SNAPSHOTTER_VERSION in $dir" >&2
    cd "$dir"
    cp "$hack/../go.mod" "$hack/../go.sum" .
    go get "$package@v$SNAPSHOTTER_VERSION" >&2
    CGO_ENABLED=0 go build -buildvcs=false -ldflags='-s -w' -o snapshot-controller "$package" >&2
    cp -r --no-preserve=mode "$(go list -m -f '{{.Dir}}' "${package%/v*}/client/v${SNAPSHOTTER_VERSION%%.*}")/config/crd" .
    touch complete
  ) 9>"$dir.lock"
  echo "$dir/snapshot-controller"
}

# Kubernetes' own packages are not optimised, which shortens the build; its specs mostly wait.
e2e_test() {
  local module=$hack/../test/conformance/kubernetes dir
  dir=$cache/e2e-$(sha256sum <"$module/go.mod" | cut -c1-8)
  mkdir -p "$dir"
  (
    flock 9
    [[ ! -e $dir/complete ]] || exit 0
    echo "tools: building Kubernetes' test binary in $dir, which takes minutes" >&2
    CGO_ENABLED=0 go -C "$module" test -c -vet=off -gcflags='k8s.io/kubernetes/...=-N -l -dwarf=false' -ldflags='-s -w' \
      -o "$dir/e2e.test" k8s.io/kubernetes/test/e2e >&2
    touch "$dir/complete"
  ) 9>"$dir.lock"
  echo "$dir/e2e.test"
}

case ${1:-} in
  envtest | cluster | s3fs | ceph | helm | released) "$1" ;;
  weed) s3_program weed "$SEAWEEDFS_VERSION" ;;
  rclone) s3_program rclone "$RCLONE_VERSION" ;;
  minio) dir=$(conda_env minio-server="$MINIO_VERSION"); echo "$dir/minio" ;;
  garage) dir=$(conda_env garage="$GARAGE_VERSION"); echo "$dir/garage" ;;
  prometheus | promtool) prometheus_program "$1" ;;
  golangci-lint) linter golangci-lint "$GOLANGCI_LINT_VERSION" ;;
  shellcheck) linter shellcheck "$SHELLCHECK_VERSION" ;;
  actionlint) linter actionlint "$ACTIONLINT_VERSION" ;;
  snapshot-controller) snapshot_controller ;;
  e2e.test) e2e_test ;;
  conda) conda_client ;;
  *) sed -n '2,13s/^# \?//p' "$0" >&2; exit 2 ;;
esac
