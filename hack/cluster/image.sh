# shellcheck shell=bash disable=SC2154
# Images without Docker. An image is a folder laid out as `docker save` would archive it.

pause_image=localhost/pause:1
# The machine's busybox stands in for the public image that the examples name.
busybox_image=docker.io/library/busybox:1.37

# add_program ROOT PROGRAM PATH copies a program and its shared libraries into a root file system.
add_program() {
  local library loader
  install -D "$2" "$1/$3"
  # ldd calls a position-independent program without libraries static, though it needs the loader that its header names.
  loader=$(head -c 8192 "$2" | grep -ao '/lib[a-z0-9/_-]*/ld-[a-z0-9_.-]*' || true)
  for library in $loader $(ldd "$2" 2>/dev/null | grep -o '/[^ ]*' || true); do install -D "$library" "$1/$library"; done
}

add_busybox() { # add_busybox ROOT
  local applet
  add_program "$1" "$(command -v busybox)" bin/busybox
  for applet in $(busybox --list); do [[ $applet == busybox ]] || ln -s busybox "$1/bin/$applet"; done
  install -d -m 1777 "$1/tmp"
}

# pack_layer ROOT FILE turns a root file system into an uncompressed layer, with its digest beside it.
pack_layer() {
  chmod -R a+rX "$1"
  tar -C "$1" --sort=name --owner=0 --group=0 --numeric-owner --mtime=@0 -cf "$2" .
  openssl dgst -sha256 -r "$2" | cut -d' ' -f1 >"$2.sha256"
  rm -rf "$1"
}

join() { local IFS=,; echo "$*"; }

# write_manifest DIR "NAME..." CONFIG LAYER... makes the layers in DIR an image for each name.
# CONFIG holds further members of the image's JSON configuration. more_path adds to its PATH.
write_manifest() {
  local dir=$1 names=$2 config=$3 name layer layers=() digests=() images=() architecture
  architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  for layer in "${@:4}"; do
    layers+=("\"$layer\"")
    digests+=("\"sha256:$(<"$dir/$layer.sha256")\"")
  done
  for name in $names; do
    cat >"$dir/config-${name##*:}.json" <<JSON
{"architecture": "$architecture", "os": "linux", "rootfs": {"type": "layers", "diff_ids": [$(join "${digests[@]}")]},
 "config": {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin${more_path:+:$more_path}", "AWS_EC2_METADATA_DISABLED=true"], "Labels": {"name": "$name"}, $config}}
JSON
    images+=("{\"Config\": \"config-${name##*:}.json\", \"RepoTags\": [\"$name\"], \"Layers\": [$(join "${layers[@]}")]}")
  done
  echo "[$(join "${images[@]}")]" >"$dir/manifest.json"
}

build_base_images() { # build_base_images DIR
  mkdir -p "$1"/{busybox,pause}
  add_busybox "$1/root"
  pack_layer "$1/root" "$1/busybox/busybox.tar"
  ln "$1"/busybox/* "$1/pause"
  write_manifest "$1/busybox" "$busybox_image" '"Cmd": ["sh"]' busybox.tar
  write_manifest "$1/pause" "$pause_image" '"Entrypoint": ["sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]' busybox.tar
}

archive() { if [[ -d $1 ]]; then tar -C "$1" -cf - .; else gzip -cdf "$1"; fi; }

# load IMAGE... prints the name of each image that it has loaded.
load() {
  local node image
  for node in $(nodes); do
    await "$node's containerd" in_node "$node" test -S /run/containerd/containerd.sock
    for image in "$@"; do
      archive "$image" | in_node "$node" ctr -n k8s.io images import - | sed -n 's/^unpacking \([^ ]*\) .*/\1/p'
    done
  done | sort -u
}

tag() {
  local node
  for node in $(nodes); do in_node "$node" ctr -n k8s.io images tag --force "$1" "$2" >/dev/null; done
}
