name: Checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    name: Lint, drift, unit and end-to-end tests
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v5
      # The upgrade spec builds the previous release from the history.
      with: {persist-credentials: false, fetch-depth: 0}
    - uses: ./.github/actions/set-up
    - run: sudo env "PATH=$PATH" "HOME=$HOME" .ci/run

  unprivileged:
    name: Unit and envtest suites, without root
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - uses: ./.github/actions/set-up
    - run: make test

  image:
    name: End-to-end tests on the image, with Mountpoint
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false, fetch-depth: 0}
    - uses: ./.github/actions/set-up
    - run: make image IMG=localhost/mountpoint-operator:dev
    - run: docker save --output "$RUNNER_TEMP/image.tar" localhost/mountpoint-operator:dev
    - run: sudo env "PATH=$PATH" "HOME=$HOME" make test-e2e ENGINE=mountpoint IMAGE_ARCHIVE="$RUNNER_TEMP/image.tar"
