version: "2"
run:
  build-tags: [e2e]
linters:
  default: standard
  enable:
  - bodyclose
  - containedctx
  - copyloopvar
  - durationcheck
  - errchkjson
  - errorlint
  - exhaustive
  - gocritic
  - gosec
  - misspell
  - nilerr
  - noctx
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gosec:
      # Files and addresses that the operator names are what usher is for.
      excludes: [G304, G703, G704]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling, common-false-positives]
    rules:
    - path: _test\.go
      linters: [gosec, errchkjson]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/usher-gateway/usher]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
