# To release: set the version in internal/version, run `make generate`, commit, and push the tag v<version>.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/checks.yaml

  extended:
    uses: ./.github/workflows/extended.yaml

  release:
    needs: [checks, extended]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - uses: ./.github/actions/set-up
    - uses: docker/setup-qemu-action@v3
    - uses: docker/setup-buildx-action@v3

    - name: Check that the tag is the version
      run: |
        grep -qxF "appVersion: $GITHUB_REF_NAME" charts/mountpoint-operator/Chart.yaml ||
          { echo "::error::$GITHUB_REF_NAME is not the version in internal/version"; exit 1; }
        echo "REPOSITORY=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"

    - name: Build the binaries
      run: make binaries

    - uses: docker/login-action@v3
      with:
        registry: ghcr.io
        username: ${{ github.actor }}
        password: ${{ github.token }}

    - name: Push the image, the bundle and the catalog
      # Each names the one before it by digest, which mirrors for disconnected clusters need.
      run: |
        pushed="$RUNNER_TEMP/pushed.json"
        flags="--push --platform=linux/amd64,linux/arm64 --provenance=false --metadata-file=$pushed"
        digest() { jq -er '."containerimage.digest"' "$pushed"; }
        export CONTAINER_TOOL="docker buildx" BUILD_FLAGS="$flags"

        make image IMG="$REPOSITORY:$GITHUB_REF_NAME"
        image="$REPOSITORY@$(digest)"
        make bundle-image IMG="$image" BUNDLE_IMG="$REPOSITORY-bundle:$GITHUB_REF_NAME"
        bundle="$REPOSITORY-bundle@$(digest)"
        make catalog-image IMG="$image" BUNDLE_IMG="$bundle" CATALOG_IMG="$REPOSITORY-catalog:$GITHUB_REF_NAME"
        go run . manifests --image "$image" >dist/install.yaml

    - name: Push the chart
      run: |
        make chart
        "$(hack/tools.sh helm)" push dist/*.tgz "oci://${REPOSITORY%/*}/charts"

    - name: Publish the release
      env:
        GH_TOKEN: ${{ github.token }}
      run: |
        (cd dist && sha256sum -- * >../SHA256SUMS)
        gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
