# shellcheck shell=bash disable=SC2154
# What the cluster needs from the machine.

cni_dir() {
  local dir
  for dir in /usr/lib/cni /usr/libexec/cni /opt/cni/bin; do
    [[ ! -x $dir/bridge ]] || { echo "$dir"; return; }
  done
  return 1
}

# missing_packages prints Debian's names for the programs that are not installed.
missing_packages() {
  local pair
  for pair in containerd:containerd runc:runc busybox:busybox-static iptables:iptables ip:iproute2 \
    conntrack:conntrack openssl:openssl curl:curl pgrep:procps nsenter:util-linux python3:python3; do
    command -v "${pair%:*}" >/dev/null || echo "${pair#*:}"
  done
  [[ -e /usr/share/keyrings/debian-archive-keyring.gpg ]] || echo debian-archive-keyring
  cni_dir >/dev/null || echo containernetworking-plugins
  [[ -z ${SSH:-} ]] || command -v dropbear >/dev/null || echo dropbear-bin
  [[ -z ${GUEST:-} ]] || missing_guest_packages
}

# prepare names all that it cannot install before it installs anything.
prepare() {
  local problems=() packages
  [[ $(uname -s) == Linux ]] || fail "the local cluster needs Linux; on $(uname -s), run it in a virtual machine"
  mapfile -t packages < <(missing_packages)
  ((EUID == 0)) || problems+=("root, for namespaces and mounts: run it with 'sudo env \"PATH=\$PATH\" ...'")
  "$hack/tools.sh" conda >/dev/null || problems+=("micromamba, mamba or conda on PATH, to install Kubernetes, etcd, SeaweedFS and rclone")
  [[ -c /dev/fuse ]] || problems+=("/dev/fuse: run 'modprobe fuse'")
  [[ -z ${GUEST:-} || $(uname -m) == x86_64 ]] || problems+=("an amd64 machine, whose programs the guest runs")
  ((${#packages[@]} == 0)) || command -v apt-get >/dev/null || problems+=("what Debian calls ${packages[*]}")
  case $state/ in
    /tmp/* | /run/* | /var/lib/* | /var/log/*) problems+=("CLUSTER_STATE outside /tmp, /run, /var/lib and /var/log, which it mounts over") ;;
  esac
  if ((${#problems[@]} > 0)); then
    echo "cluster: the local cluster needs" >&2
    printf '  - %s\n' "${problems[@]}" >&2
    exit 1
  fi

  if ((${#packages[@]} > 0)); then
    echo "cluster: installing ${packages[*]} with apt-get"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=300 --no-install-recommends "${packages[@]}" >/dev/null
  fi
  "$hack/tools.sh" cluster >/dev/null
  "$hack/tools.sh" s3fs >/dev/null
  [[ -z ${GUEST:-} ]] || guest_base >/dev/null
}
