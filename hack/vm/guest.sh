# shellcheck shell=bash disable=SC2154
# A node that is an emulated machine, with a kernel of its own, systemd, cgroup v2, audit and SELinux.

is_guest() { [[ -e $state/$1/disk ]]; }

# missing_guest_packages prints Debian's names for the programs that are not installed.
missing_guest_packages() {
  local pair
  for pair in qemu-system-x86_64:qemu-system-x86 mmdebstrap:mmdebstrap secilc:secilc mke2fs:e2fsprogs ssh:openssh-client; do
    command -v "${pair%:*}" >/dev/null || echo "${pair#*:}"
  done
  [[ -e /usr/share/keyrings/debian-archive-keyring.gpg ]] || echo debian-archive-keyring
}

# power_on_guest NODE boots the guest on the cluster's bridge, and lasts until it is off. Its console is the node's log.
# With norandmaps QEMU need not translate a program again at each start.
power_on_guest() {
  local node=$1
  # shellcheck source=/dev/null
  source "$state/$node/settings"
  if ! ip link show "$node" >/dev/null 2>&1; then
    ip tuntap add "$node" mode tap
    ip link set "$node" master cluster0 up
  fi
  cd "$state/$node" || exit
  exec qemu-system-x86_64 -nodefaults -no-user-config -no-reboot -display none -serial stdio \
    -machine q35 -accel tcg -cpu Westmere -smp 1 -m 3G \
    -drive file=disk,format=raw,if=none,id=disk,cache=unsafe -device nvme,drive=disk,serial=disk \
    -netdev "tap,id=net,ifname=$node,script=no,downscript=no" -device "virtio-net-pci,netdev=net,romfile=,mac=02:00:0a:4d:01:0${node#node}" \
    -kernel kernel -append "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet systemd.show_status=1 panic=-1 net.ifnames=0 \
      mitigations=off norandmaps init_on_alloc=0 tsc=reliable security=selinux audit=1 $GUEST_KERNEL_ARGS"
}

in_guest() { # in_guest NODE CMD...
  in_cluster --net ssh -F none -i "$state/$1/key" -o IdentitiesOnly=yes -o IdentityAgent=none -o BatchMode=yes -o LogLevel=error \
    -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ConnectTimeout=60 -o ServerAliveInterval=30 \
    "root@$(node_ip "$1")" "$(printf '%q ' "${@:2}")"
}
