version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam]
  exclusions:
    generated: strict
    presets: [std-error-handling]
  settings:
    misspell: {ignore-rules: [mosquitto]}
    nolintlint: {require-explanation: true, require-specific: true}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  build-tags: [gpu, peers, tensorrt]
  allow-serial-runners: true
