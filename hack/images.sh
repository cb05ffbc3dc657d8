#!/usr/bin/env bash
# Builds bin/mountpoint-operator and the local cluster's images, without Docker, for `cluster.sh load`:
#
#   bin/images/operator   localhost/mountpoint-operator:dev, and :next to upgrade to. It has s3fs, rclone, and
#                         mount-s3 if that is on PATH or named in MOUNT_S3.
#   bin/images/workload   localhost/workload:dev, with busybox and test/workload.
#   bin/images/stand-in   localhost/stand-in:dev, the same in the place of the images of Kubernetes' storage suite.
#
# `images.sh released` builds only bin/images/released: localhost/mountpoint-operator:released,
# with the same engines and the released binary.
#
# A layer is packed again only when its files have changed.
set -euo pipefail
hack=$(dirname "$(readlink -f "$0")")
# shellcheck source=hack/cluster/image.sh
source "$hack/cluster/image.sh"

mount_s3=${MOUNT_S3:-$(command -v mount-s3 || true)}
if [[ -n $mount_s3 ]]; then
  [[ -f $mount_s3 && -x $mount_s3 ]] || { echo "images: MOUNT_S3=$mount_s3 is not a program" >&2; exit 1; }
  mount_s3=$(readlink -f "$mount_s3")
fi
s3fs=$("$hack/tools.sh" s3fs)
rclone=$("$hack/tools.sh" rclone)

cd "$hack/.."
mkdir -p bin/images/{operator,workload,stand-in,released}
exec 9>bin/images/lock
flock 9

# layer FILE FILL PROGRAM... packs the root file system that `FILL ROOT` makes from those programs.
layer() {
  local file=$1 fill=$2 inputs
  inputs=$(cat "$0" "$hack/cluster/image.sh" | cksum; stat -Lc '%n %s %y' "${@:3}")
  [[ $inputs != "$(cat "$file.inputs" 2>/dev/null)" ]] || return 0
  rm -rf "$file".*
  "$fill" "$file.root"
  pack_layer "$file.root" "$file"
  echo "$inputs" >"$file.inputs"
}

fill_engines() {
  local roots
  add_program "$1" "$s3fs" usr/bin/s3fs
  install -D -m 644 "${s3fs%/usr/*}/etc/mime.types" "$1/etc/mime.types"
  add_program "$1" "$rclone" usr/local/bin/rclone
  [[ -z $mount_s3 ]] || add_program "$1" "$mount_s3" usr/local/bin/mount-s3
  for roots in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do [[ ! -e $roots ]] || break; done
  install -D -m 644 "$roots" "$1/etc/ssl/certs/ca-certificates.crt"
  printf '%s\n' root:x:0:0::/:/bin/false nonroot:x:65532:65532::/:/bin/false >"$1/etc/passwd"
  install -d -m 1777 "$1/tmp"
}
fill_operator() { add_program "$1" "$operator" usr/local/bin/mountpoint-operator; }
fill_workload() { add_busybox "$1" && add_program "$1" bin/workload usr/local/bin/workload; }

operator_image() { # operator_image DIR "NAME..."
  layer "$1/engines.tar" fill_engines "$s3fs" "$rclone" ${mount_s3:+"$mount_s3"}
  layer "$1/operator.tar" fill_operator "$operator"
  write_manifest "$1" "$2" '"User": "65532:65532", "Entrypoint": ["mountpoint-operator"]' engines.tar operator.tar
}

if [[ ${1:-} == released ]]; then
  operator=$("$hack/tools.sh" released)
  operator_image bin/images/released localhost/mountpoint-operator:released
  exit
fi

hack/build.sh -o bin/ . ./test/workload
operator=bin/mountpoint-operator
operator_image bin/images/operator "localhost/mountpoint-operator:dev localhost/mountpoint-operator:next"

layer bin/images/workload/workload.tar fill_workload bin/workload "$(command -v busybox)"
write_manifest bin/images/workload localhost/workload:dev '"Cmd": ["workload", "idle"]' workload.tar

# The suite enters a node from this image, and then looks for the node's programs on the image's PATH.
layer bin/images/stand-in/workload.tar fill_workload bin/workload "$(command -v busybox)"
more_path=$PWD/test/conformance/node \
  write_manifest bin/images/stand-in localhost/stand-in:dev '"Entrypoint": ["workload"], "Cmd": ["pause"]' workload.tar
