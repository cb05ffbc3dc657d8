version: "2"

run:
  timeout: 20m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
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
