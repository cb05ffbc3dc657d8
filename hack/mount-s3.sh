#!/usr/bin/env bash
# Downloads the pinned release of Mountpoint for Amazon S3, checks its signature and unpacks it.
#
#   mount-s3.sh DIR [ARCH]    ARCH is amd64 or arm64, by default this machine's
#
# For a mirror, set MOUNT_S3_URL (the folder that holds the versions), and MOUNT_S3_KEYS_URL if the
# keys are elsewhere. MOUNT_S3_FINGERPRINTS lists the keys that may have signed the release.
set -euo pipefail
# shellcheck source=hack/versions.env
source "$(dirname "$(readlink -f "$0")")/versions.env"

releases=${MOUNT_S3_URL:-https://s3.amazonaws.com/mountpoint-s3-release}
keys=${MOUNT_S3_KEYS_URL:-$releases/public_keys/KEYS}
# AWS's current and former keys, from Mountpoint's doc/INSTALL.md.
fingerprints=${MOUNT_S3_FINGERPRINTS:-8AEFE705EBE329C0948C75A66F1C3B3AEF4B030B 673FE4061506BB469A0EF857BE397A52B086DA5A}

fail() { echo "mount-s3: $*" >&2; exit 1; }

[[ -n ${1:-} ]] || fail "usage: $0 DIR [ARCH]"
case ${2:-$(uname -m)} in
  amd64 | x86_64) arch=x86_64 ;;
  arm64 | aarch64) arch=arm64 ;;
  *) fail "there is no release for ${2:-$(uname -m)}, only for amd64 and arm64" ;;
esac
for program in curl gpg; do command -v $program >/dev/null || fail "$program is needed; install it"; done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
download() { curl -fsSL --retry 3 -o "$scratch/$2" "$1" || fail "cannot download $1; to use a mirror, set MOUNT_S3_URL"; }
keyring() { gpg --homedir "$scratch" --batch --quiet --no-autostart --trust-model always "$@"; }

release=$releases/$MOUNT_S3_VERSION/$arch/mount-s3-$MOUNT_S3_VERSION-$arch.tar.gz
download "$release" release.tar.gz
download "$release.asc" signature
download "$keys" keys

keyring --import "$scratch/keys" || fail "$keys holds no public key"
status=$(keyring --status-fd 1 --verify "$scratch/signature" "$scratch/release.tar.gz") ||
  fail "the signature of $release is not valid; nothing was unpacked"
# The keys may come from the same server as the release, so only the fingerprint proves anything.
signer=$(awk '$2 == "VALIDSIG" {print $NF; exit}' <<<"$status")
[[ -n $signer && " $fingerprints " == *" $signer "* && $status != *REVKEYSIG* ]] ||
  fail "$release is signed by $signer, which is revoked or not one of $fingerprints; nothing was unpacked"

# Older releases have valid signatures too.
version=$(tar -xzOf "$scratch/release.tar.gz" ./VERSION)
[[ $version == "$MOUNT_S3_VERSION" ]] || fail "$release holds version $version, not $MOUNT_S3_VERSION; nothing was unpacked"

mkdir -p "$1"
tar -xzf "$scratch/release.tar.gz" -C "$1" --no-same-owner
echo "mount-s3: unpacked $version for $arch, signed by $signer, into $1"
