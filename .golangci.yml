version: "2"

linters:
  default: standard
  enable:
    - bidichk # text that reads differently from how it compiles
    - bodyclose
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits # the binary starts before every command that an agent runs
    - makezero
    - nilnesserr
    - nosprintfhostport
    - reassign
    - rowserrcheck
  settings:
    errorlint:
      errorf: false # %v is how a cause is kept out of errors.Is on purpose
  exclusions:
    presets:
      - comments
      - common-false-positives
      - std-error-handling
    rules:
      - path: _test\.go
        linters: [bodyclose]
      # These helpers check an error, and return it only for a closer look.
      - path: _test\.go
        text: "`w.(problem|refused)` is not checked"
        linters: [errcheck]
      # staticcheck does not know this option of the JSON package that we use.
      - text: "SA5008: .* unknown `embed` tag option"
        linters: [staticcheck]

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
