version: "2"

run:
  timeout: 20m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - ginkgolinter
    - gocyclo
    - loggercheck
    - misspell
    - nolintlint
    - nosprintfhostport
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # Each group may import only the groups after it. docs/architecture.md has the map.
    depguard:
      rules:
        controllers:
          files: ["${config-path}/controllers/**", "!$test"]
          deny: [&cmd {pkg: github.com/mountpoint-operator/mountpoint-operator/internal/cmd}]
        cli:
          files: ["${config-path}/internal/cli/**", "!$test"]
          deny: [*cmd, &controllers {pkg: github.com/mountpoint-operator/mountpoint-operator/controllers}]
        install:
          files: ["${config-path}/internal/install/**", "!$test"]
          deny: [*cmd, *controllers, &cli {pkg: github.com/mountpoint-operator/mountpoint-operator/internal/cli}]
        node:
          files: ["${config-path}/internal/node/**", "!$test"]
          deny: [*cmd, *controllers, *cli, &install {pkg: github.com/mountpoint-operator/mountpoint-operator/internal/install}, &mounter {pkg: github.com/mountpoint-operator/mountpoint-operator/internal/mounter}]
        mounter:
          files: ["${config-path}/internal/mounter/**", "!$test"]
          deny: [*cmd, *controllers, *cli, *install, &node {pkg: github.com/mountpoint-operator/mountpoint-operator/internal/node}]
        kube:
          files: ["${config-path}/internal/kube/**", "!$test"]
          deny: [*cmd, *controllers, *cli, *install, *node, *mounter]
        store:
          files: ["${config-path}/internal/store/**", "!$test"]
          deny: [*cmd, *controllers, *cli, *install, *node, *mounter, &kube {pkg: github.com/mountpoint-operator/mountpoint-operator/internal/kube}]
        protocol:
          files: ["${config-path}/internal/protocol/**", "!$test"]
          deny: [*cmd, *controllers, *cli, *install, *node, *mounter, *kube, &store {pkg: github.com/mountpoint-operator/mountpoint-operator/internal/store}]
        volume:
          files: ["${config-path}/internal/volume/**", "!$test"]
          deny: [*cmd, *controllers, *cli, *install, *node, *mounter, *kube, *store, &protocol {pkg: github.com/mountpoint-operator/mountpoint-operator/internal/protocol}]
        telemetry:
          files: ["${config-path}/internal/telemetry/**", "!$test"]
          deny: [*cmd, *controllers, *cli, *install, *node, *mounter, *kube, *store, *protocol, &volume {pkg: github.com/mountpoint-operator/mountpoint-operator/internal/volume}]
        base:
          files: ["${config-path}/api/**", "${config-path}/internal/names/**", "${config-path}/internal/problem/**", "${config-path}/internal/version/**", "${config-path}/internal/rawio/**", "!$test"]
          deny: [*cmd, *controllers, *cli, *install, *node, *mounter, *kube, *store, *protocol, *volume, &telemetry {pkg: github.com/mountpoint-operator/mountpoint-operator/internal/telemetry}]
    gocyclo:
      min-complexity: 20
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments:
            - allowed-packages:
                - github.com/onsi/ginkgo/v2
                - github.com/onsi/gomega
                - github.com/onsi/gomega/gstruct
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/ginkgo/v2
        - github.com/onsi/gomega
        - github.com/onsi/gomega/gstruct
  exclusions:
    generated: strict
    rules:
      # A Ginkgo container is one function that holds many specs.
      - path: _test\.go
        linters: [gocyclo]
      # The newer recorder folds events that differ only in their message into the first, which hides a new cause.
      - text: 'SA1019: .*GetEventRecorderFor'
        linters: [staticcheck]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/mountpoint-operator/mountpoint-operator]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
