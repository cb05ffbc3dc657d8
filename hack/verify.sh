#!/usr/bin/env bash
# Runs `make generate`, and fails if that changed a file. Uncommitted work does not count as a change.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
snapshot() { GIT_INDEX_FILE=$scratch/index git add -A && GIT_INDEX_FILE=$scratch/index git write-tree; }

before=$(snapshot)
make -s generate
after=$(snapshot)
if ! git --no-pager diff --exit-code "$before" "$after"; then
  echo "verify: generated files were out of date; commit the changes above" >&2
  exit 1
fi
echo "verify: generated files are up to date"
