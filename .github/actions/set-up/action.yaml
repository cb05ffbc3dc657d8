name: Set up
description: Installs Go, and micromamba, with which hack/tools.sh installs the rest.
runs:
  using: composite
  steps:
  - uses: actions/setup-go@v6
    with:
      go-version-file: go.mod
      cache-dependency-path: "**/go.sum"
  - uses: mamba-org/setup-micromamba@v2
    with:
      init-shell: none
      micromamba-binary-path: ${{ runner.temp }}/micromamba/micromamba
  - shell: bash
    run: |
      echo "$RUNNER_TEMP/micromamba" >>"$GITHUB_PATH"
      # The local cluster needs root, and the checkout is the runner's.
      sudo git config --system --add safe.directory '*'
