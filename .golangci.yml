version: "2"

run:
  build-tags: [e2e, bench, chaos, engines, upgrade, transfers]
  timeout: 20m
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocognit
    - intrange
    - misspell
    - nolintlint
    - nosprintfhostport
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      # Imports point down the table in docs/development/architecture.md.
      rules:
        everywhere:
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: the operator is built on client-go alone}
        crds:
          files: ["**/crds/**", "!$test"]
          deny:
            - {pkg: github.com/kvcache-operator/kvcache-operator/render, desc: imports point down}
            - &informers {pkg: github.com/kvcache-operator/kvcache-operator/informers, desc: imports point down}
            - &webhook {pkg: github.com/kvcache-operator/kvcache-operator/webhook, desc: imports point down}
            - &controllers {pkg: github.com/kvcache-operator/kvcache-operator/controllers, desc: imports point down}
        render:
          files: ["**/render/**", "!**/cmd/**", "!$test"]
          deny: [*informers, *webhook, *controllers]
        informers:
          files: ["**/informers/**", "!$test"]
          deny: [*webhook, *controllers]
        webhook:
          files: ["**/webhook/**", "!$test"]
          deny: [*controllers]
    forbidigo:
      forbid:
        - {pattern: '^meta\.(FindStatusCondition|IsStatusCondition.*)$', msg: a condition is an output and no decision reads one}
        - {pattern: '^(t|b|f|tb)\.Skip(f|Now)?$', msg: a test that cannot run fails and says what it needs}
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: indent-error-flow
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: var-declaration
  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      # These work out a condition from the last one, or sum conditions up, and act on nothing.
      - linters: [forbidigo]
        text: a condition is an output
        path: >-
          _test\.go$|^tests/|^cmd/kubectl-kvcache/internal/report/|^controllers/(internal/status|metrics|leaderstatus)/|^controllers/(lifecycle/phase|membership/report|ledger/(report|binding_status))\.go$

formatters:
  enable: [gofmt]
  exclusions:
    generated: strict

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
