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
      excludes:
      - G104 # errcheck does this
      - G304 # files and addresses that the operator names are what usher is for
      - G703
      - G704
      - G705 # answers are JSON, and say so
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
