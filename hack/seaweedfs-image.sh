#!/usr/bin/env bash
# Writes a stand-in for the SeaweedFS image of examples/quickstart into a folder, for `cluster.sh load`.
set -euo pipefail
hack=$(dirname "$(readlink -f "$0")")
# shellcheck source-path=SCRIPTDIR
{
  source "$hack/versions.env"
  source "$hack/cluster/image.sh"
}
dir=${1:?usage: seaweedfs-image.sh DIR}

add_program "$dir/root" "$("$hack/tools.sh" weed)" usr/bin/weed
install -d -m 1777 "$dir/root/tmp"
pack_layer "$dir/root" "$dir/weed.tar"
write_manifest "$dir" "docker.io/chrislusf/seaweedfs:$SEAWEEDFS_VERSION" '"Entrypoint": ["weed"]' weed.tar
