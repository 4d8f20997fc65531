version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gochecknoglobals
    - gochecknoinits
    - misspell
    - nilerr
    - unconvert
  # Exceptions go here, not in nolint comments. The linter's cache keeps the path at
  # which it first saw a package, and reads such a comment from there: once that
  # checkout is gone, the comment no longer counts.
  exclusions:
    rules:
      # A TestMain shares its server through a variable.
      - linters: [gochecknoglobals]
        path: _test\.go$
      # Each of these stands for something of which a process has one.
      - linters: [gochecknoglobals]
        path: testenv/
        text: ^(activeRuns|failedRuns|observer|panicHandler|silenceKlog) is a global variable
      # The test server serves a kind that is deprecated.
      - linters: [staticcheck]
        path: testenv/internal/builtin/
        text: "SA1019: corev1.Endpoint"
      # A transport hands the response on to its caller.
      - linters: [bodyclose]
        path: testenv/internal/sweep/runner/request\.go$
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
