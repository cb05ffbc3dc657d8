# shellcheck shell=bash disable=SC2154
# The guest's disk: Debian's packages, which are cached, and on top of them hack/vm/files and the node's own.

guest_release=bookworm
# The kernel needs no initramfs for an NVMe disk, but its package asks for a tool that makes one.
guest_packages=(linux-image-cloud-amd64 tiny-initramfs systemd-sysv udev dbus kmod procps auditd dropbear-bin
  containerd crun containernetworking-plugins iptables iproute2)

# guest_base prints the archive of the guest's packages, and builds it first if it is missing.
guest_base() {
  local cache=${TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/mountpoint-operator} base
  base=$cache/guest-$(echo "$guest_release ${guest_packages[*]}" | sha256sum | cut -c1-8).tar
  mkdir -p "$cache"
  (
    flock 9
    [[ ! -e $base ]] || exit 0
    echo "cluster: installing Debian for the guest into $base" >&2
    unshare --mount mmdebstrap --quiet --variant=apt --architectures=amd64 --format=tar --include="${guest_packages[*]}" \
      "$guest_release" "$base.part" >&2 && mv "$base.part" "$base"
  ) 9>"$base.lock" || return
  echo "$base"
}

compile_policy() { # compile_policy FOLDER
  mkdir -p "$1"/{policy,contexts/files}
  { printf '(category %s)\n' c{0..1023} && echo "(categoryorder ($(echo c{0..1023})))"; } >"$1/categories.cil"
  secilc -c 33 -o "$1/policy/policy.33" -f "$1/contexts/files/file_contexts" "$hack/vm/policy.cil" "$1/categories.cil"
}

# build_guest NODE makes the node's disk, its kernel, and the key of its shell.
build_guest() {
  local node=$1 dir=$state/$1 root=$state/$1/root base unit
  base=$(guest_base)
  mkdir -p "$root"
  tar -C "$root" -xf "$base"
  cp -r "$hack/vm/files/." "$root"
  mv "$root"/boot/vmlinuz-* "$dir/kernel"
  compile_policy "$root/etc/selinux/node"
  install "$state/bin/kubelet" "$root/usr/local/bin"
  for unit in kubelet node-network shell; do ln -s "../$unit.service" "$root/etc/systemd/system/multi-user.target.wants"; done
  rm -r "$root/etc/systemd/system/timers.target.wants"
  mkdir -p "$root"/{root/.ssh,etc/dropbear,etc/cni/net.d}

  echo "$node" >"$root/etc/hostname"
  openssl rand -hex 16 >"$root/etc/machine-id"
  printf '%s\n' "NODE_IP=$(node_ip "$node")" "HOST=$host" >"$root/etc/kubernetes/node.env"
  cp "$state/api.crt" "$root/etc/kubernetes"
  sed "s|$state/|/etc/kubernetes/|" "$state/$node.kubeconfig" >"$root/etc/kubernetes/kubeconfig"
  cni_config "$node" >"$root/etc/cni/net.d/local.conflist"
  ssh-keygen -q -t ed25519 -N '' -f "$dir/key"
  cp "$dir/key.pub" "$root/root/.ssh/authorized_keys"

  mke2fs -q -t ext4 -d "$root" "$dir/disk" 8G >/dev/null
  rm -rf "$root"
}
