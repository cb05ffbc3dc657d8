# What .ci/run leaves out, because it takes too long or needs the internet.
name: Extended checks

on:
  push:
    branches: [main]
  schedule:
  - cron: "17 3 * * *"
  workflow_dispatch:
  workflow_call:

permissions:
  contents: read

jobs:
  suite:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        include:
        - {name: End-to-end suite on the released mount-s3, make: test-engines test-e2e ENGINE=mountpoint}
        - {name: Long end-to-end specs on the released mount-s3, make: test-e2e-long ENGINE=mountpoint}
        - {name: Long end-to-end specs on s3fs, make: test-e2e-long ENGINE=s3fs}
        - {name: All end-to-end specs on rclone, make: test-e2e test-e2e-long ENGINE=rclone}
        - {name: Long specs of the engines, make: test-engines LABELS=long}
        - {name: The table of programs, make: compare-engines}
        - {name: The table of stores, make: test-stores}
        - {name: Kubernetes' storage suite on s3fs, make: test-conformance ENGINE=s3fs}
        - {name: Long envtest specs, make: test-long}
        - {name: A node in a virtual machine, make: test-vm}
    steps:
    - uses: actions/checkout@v5
      # The upgrade spec builds the previous release from the history.
      with: {persist-credentials: false, fetch-depth: 0}
    - uses: ./.github/actions/set-up
    - name: Download AWS's release of mount-s3, and check its signature
      run: |
        sudo apt-get update -qq
        sudo apt-get install -y -qq libfuse2t64
        make mount-s3
    - run: sudo env "PATH=$PATH" "HOME=$HOME" make --keep-going ${{ matrix.make }}
    - if: failure()
      run: sudo chmod -R a+rX bin
    - if: failure()
      uses: actions/upload-artifact@v4
      with:
        name: failures-${{ strategy.job-index }}
        path: bin/failures
        if-no-files-found: ignore
