version: "2"
run:
  build-tags: [netgo, osusergo, bench, brokers, clients, cluster, engine, size]
  timeout: 30m
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - wastedassign
  settings:
    errcheck:
      # Closing what was only read, or a socket that is done with, and printing to a terminal.
      exclude-functions:
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (*net.conn).Close
        - (*io.PipeReader).Close
        - (*io.PipeWriter).Close
        - (*net/http.Server).Close
        - (*os.File).Close
        - (*os.Root).Close
        - (*database/sql.DB).Close
        - (*github.com/rouse-dev/rouse/internal/upstream.Conn).Close
        - (*github.com/rouse-dev/rouse/internal/express.Server).Close
        - (*google.golang.org/grpc.ClientConn).Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    depguard:
      rules:
        pure:
          files: ["**/internal/scale/*.go", "**/internal/verdict/*.go", "**/internal/record/*.go", "**/internal/explain/*.go"]
          deny:
            - {pkg: os, desc: decisions do no I/O}
            - {pkg: net, desc: decisions do no I/O}
            - {pkg: log, desc: decisions do no I/O}
            - {pkg: k8s.io/client-go, desc: decisions do no I/O}
            - {pkg: sigs.k8s.io/controller-runtime, desc: decisions do no I/O}
            - {pkg: github.com/rouse-dev/rouse/internal/controller, desc: decisions do no I/O}
            - {pkg: github.com/rouse-dev/rouse/internal/pool, desc: decisions do no I/O}
            - {pkg: github.com/rouse-dev/rouse/internal/trigger, desc: decisions do no I/O}
        request-path:
          files: ["**/internal/gateway/*.go", "**/internal/pool/*.go", "**/internal/express/*.go", "**/internal/upstream/*.go", "**/internal/probe/*.go"]
          deny:
            - {pkg: k8s.io/client-go, desc: the request path knows no Kubernetes client}
            - {pkg: sigs.k8s.io/controller-runtime, desc: the request path knows no Kubernetes client}
            - {pkg: github.com/rouse-dev/rouse/internal/controller, desc: the request path knows no Kubernetes client}
            - {pkg: github.com/rouse-dev/rouse/internal/trigger, desc: the request path knows no Kubernetes client}
            - {pkg: github.com/rouse-dev/rouse/internal/runtime/, desc: a pool knows a runtime only by its interface}
        below-the-wiring:
          files: ["**/api/**/*.go", "**/internal/**/*.go", "!**/internal/apiserver/*.go", "!**/internal/cli/*.go", "!**/internal/server/*.go"]
          deny:
            - {pkg: github.com/rouse-dev/rouse/internal/cli, desc: only cmd imports it}
            - {pkg: github.com/rouse-dev/rouse/internal/server, desc: only cli imports it}
            - {pkg: github.com/rouse-dev/rouse/internal/apiserver, desc: controllers work against any API server}
    nolintlint:
      require-explanation: true
      require-specific: true
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/rouse-dev/rouse]
