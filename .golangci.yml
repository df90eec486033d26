version: "2"

run:
  build-tags: [full, versions]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/shardhelm/shardhelm]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocognit
    - gocritic
    - godox
    - gosec
    - intrange
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      # Tests run PostgreSQL's programs and our own, and call the servers that they have started.
      - { path: internal/e2e/, linters: [gosec], text: "G204|G702|G704" }
      # What eachTransfer is given is the body of a subtest, whose failures should name their own lines.
      - { path: failover_test.go, linters: [thelper], source: "eachTransfer" }

  settings:
    gocognit:
      min-complexity: 30
    gosec:
      excludes:
        - G104 # errcheck's job
        - G115 # shard counts and catalog numbers are bounded where they enter
        - G304 # files are named by the user who runs the command
        - G703 # so are folders
        - G404 # randomness for secrets comes from crypto/rand; the rest is jitter
    nolintlint:
      require-explanation: true
      require-specific: true
    thelper:
      tb: { name: false, begin: false }

    # The layers, from the top: app, observe, gateway, ops, transfer, jobs, schema, cluster, sql. Each rule
    # keeps one layer from being imported by anything but itself, the layers above it, and tests.
    depguard:
      rules:
        app:
          files: ["**/internal/{observe,gateway,ops,transfer,jobs,schema,cluster,sql,verdict,fault}/**", "!$test"]
          deny: [{ pkg: github.com/shardhelm/shardhelm/internal/app, desc: imports run downwards }]
        observe:
          files: ["**/internal/{gateway,ops,transfer,jobs,schema,cluster,sql,verdict,fault}/**", "!$test"]
          deny: [{ pkg: github.com/shardhelm/shardhelm/internal/observe, desc: imports run downwards }]
        gateway:
          files: ["**/internal/{ops,transfer,jobs,schema,cluster,sql,verdict,fault}/**", "!$test"]
          deny: [{ pkg: github.com/shardhelm/shardhelm/internal/gateway, desc: imports run downwards }]
        ops:
          files: ["**/internal/{transfer,jobs,schema,cluster,sql,verdict,fault}/**", "!$test"]
          deny: [{ pkg: github.com/shardhelm/shardhelm/internal/ops, desc: imports run downwards }]
        transfer:
          files: ["**/internal/{jobs,schema,cluster,sql,verdict,fault}/**", "!$test"]
          deny: [{ pkg: github.com/shardhelm/shardhelm/internal/transfer, desc: imports run downwards }]
        jobs:
          files: ["**/internal/{schema,cluster,sql,verdict,fault}/**", "!$test"]
          deny: [{ pkg: github.com/shardhelm/shardhelm/internal/jobs, desc: imports run downwards }]
        schema:
          files: ["**/internal/{cluster,sql,verdict,fault}/**", "!$test"]
          deny: [{ pkg: github.com/shardhelm/shardhelm/internal/schema, desc: imports run downwards }]
        cluster:
          files: ["**/internal/{sql,verdict,fault}/**", "!$test"]
          deny: [{ pkg: github.com/shardhelm/shardhelm/internal/cluster, desc: imports run downwards }]
        base:
          files: ["**/internal/{verdict,fault}/**", "**/queries/*.go", "!$test"]
          deny: [{ pkg: github.com/shardhelm/shardhelm/, desc: this package imports nothing of ours }]
        http:
          files: ["**/internal/{observe,gateway,ops,transfer,jobs,schema,cluster,sql}/**", "!$test"]
          deny:
            - { pkg: net/http, desc: only the app layer knows HTTP }
            - { pkg: github.com/shardhelm/shardhelm/web, desc: imports run downwards }
            - { pkg: github.com/shardhelm/shardhelm/handlers, desc: imports run downwards }
            - { pkg: github.com/shardhelm/shardhelm/views, desc: imports run downwards }
        pages:
          files: ["**/{web,handlers,views}/*.go", "!$test"]
          deny:
            - { pkg: github.com/shardhelm/shardhelm/queries, desc: pages hold no SQL }
            - { pkg: github.com/jackc/, desc: pages hold no SQL }
        parser:
          files: ["$all", "!**/internal/sql/script/*.go"]
          deny: [{ pkg: github.com/pganalyze/pg_query_go, desc: only package script uses the parser }]
