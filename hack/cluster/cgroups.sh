# shellcheck shell=bash disable=SC2154
# Each node has a cgroup and a cgroup namespace, since two kubelets would fight over one "kubepods".

cgroup_version() { if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then echo 2; else echo 1; fi; }

# v1_hierarchies prints a "controllers directory" line for each cgroup v1 that this process is in.
v1_hierarchies() {
  local name path
  while IFS=: read -r _ name path; do
    name=${name#name=}
    [[ -z $name || ! -d /sys/fs/cgroup/$name ]] || echo "$name /sys/fs/cgroup/$name${path%/}"
  done </proc/self/cgroup
}

# delegate_controllers offers every cgroup v2 controller to the children of the top cgroup.
delegate_controllers() {
  local controller
  for controller in $(</sys/fs/cgroup/cgroup.controllers); do
    echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control || true
  done
  grep -qw memory /sys/fs/cgroup/cgroup.subtree_control ||
    fail "cannot delegate the memory controller; in a container, first move its processes out of its top cgroup"
}

join_cgroup() { # join_cgroup NODE DIRECTORY
  echo "$2" >>"$state/$1/cgroups"
  mkdir -p "$2"
  if [[ $(cgroup_version) == 1 && -e $2/cpuset.cpus ]]; then
    cat "$2/../cpuset.cpus" >"$2/cpuset.cpus"
    cat "$2/../cpuset.mems" >"$2/cpuset.mems"
  fi
  echo $$ >"$2/cgroup.procs"
}

# join_node_cgroups NODE moves this process into new cgroups.
join_node_cgroups() {
  local name dir hierarchies
  name=mountpoint-$(sha256sum <<<"$state" | cut -c1-8)-$1
  if [[ $(cgroup_version) == 2 ]]; then
    # A v2 cgroup that holds processes cannot delegate, so the node's is not put under ours.
    delegate_controllers
    join_cgroup "$1" "/sys/fs/cgroup/$name"
  else
    hierarchies=$(v1_hierarchies)
    while read -r _ dir; do join_cgroup "$1" "$dir/$name"; done <<<"$hierarchies"
  fi
}

# leave_node_cgroup NODE PID moves the node's parent process aside, so that its v2 cgroup can delegate.
leave_node_cgroup() {
  local dir
  [[ $(cgroup_version) == 2 ]] || return 0
  dir=$(<"$state/$1/cgroups")
  mkdir -p "$dir/init"
  echo "$2" >"$dir/init/cgroup.procs"
}

# mount_node_cgroups gives a node its own /sys, in which its cgroup is the top one.
mount_node_cgroups() {
  local version controllers name single
  version=$(cgroup_version)
  controllers=$(v1_hierarchies | cut -d' ' -f1)
  umount -R -l /sys
  mount -t sysfs sysfs /sys
  if [[ $version == 2 ]]; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir -p /sys/fs/cgroup/init
    echo $$ >/sys/fs/cgroup/init/cgroup.procs
    delegate_controllers
    return
  fi
  mount -t tmpfs cgroup /sys/fs/cgroup
  for name in $controllers; do
    mkdir "/sys/fs/cgroup/$name"
    mount -t cgroup -o "${name/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$name"
    [[ $name != *,* ]] || for single in ${name//,/ }; do ln -s "$name" "/sys/fs/cgroup/$single"; done
  done
}

remove_cgroups() { # remove_cgroups NODE
  local dir
  [[ -e $state/$1/cgroups ]] || return 0
  while read -r dir; do
    [[ ! -d $dir ]] || await "the removal of $dir" find "$dir" -depth -type d -delete
  done <"$state/$1/cgroups"
  rm "$state/$1/cgroups"
}
