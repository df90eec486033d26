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

    # Imports run one way: cli -> web -> handlers -> views, hub, kinds of job -> engines -> ground -> queries.
    # Each rule names what a layer may import of this module.
    depguard:
      rules:
        queries:
          list-mode: lax
          files: ["**/queries/*.go", "**/internal/{hub,sqltext,verdict,fault}/*.go", "!$test"]
          deny: [{ pkg: github.com/shardhelm/shardhelm/, desc: this package imports nothing of ours }]
        ground:
          list-mode: lax
          files: ["**/internal/{jobs,cluster,catalog,layout,script,shardkey,auth,localpg}/*.go", "!$test"]
          deny:
            - { pkg: github.com/shardhelm/shardhelm/, desc: imports run downwards }
            - { pkg: net/http, desc: the core knows no HTTP }
          allow:
            - github.com/shardhelm/shardhelm/queries
            - github.com/shardhelm/shardhelm/internal/catalog
            - github.com/shardhelm/shardhelm/internal/cluster
            - github.com/shardhelm/shardhelm/internal/shardkey
            - github.com/shardhelm/shardhelm/internal/sqltext
            - github.com/shardhelm/shardhelm/internal/verdict
        engines:
          list-mode: lax
          files: ["**/internal/{preflight,readiness,sharedobj,fanout,twophase,lockwait,mover,cutover,routing,shardset,rehearsal}/*.go", "!$test"]
          deny:
            - { pkg: github.com/shardhelm/shardhelm/internal/change, desc: an engine knows no kind of job }
            - { pkg: github.com/shardhelm/shardhelm/internal/distribute, desc: an engine knows no kind of job }
            - { pkg: github.com/shardhelm/shardhelm/internal/enroll, desc: an engine knows no kind of job }
            - { pkg: github.com/shardhelm/shardhelm/internal/monitor, desc: an engine measures for itself }
        core:
          list-mode: lax
          files: ["**/internal/*/*.go", "!**/internal/{cli,client,hub}/*.go", "!$test"]
          deny:
            - { pkg: net/http, desc: the core knows no HTTP }
            - { pkg: github.com/shardhelm/shardhelm/internal/hub, desc: the core knows no HTTP }
            - { pkg: github.com/shardhelm/shardhelm/internal/cli, desc: imports run downwards }
            - { pkg: github.com/shardhelm/shardhelm/web, desc: imports run downwards }
            - { pkg: github.com/shardhelm/shardhelm/handlers, desc: imports run downwards }
            - { pkg: github.com/shardhelm/shardhelm/views, desc: imports run downwards }
        pages:
          list-mode: lax
          files: ["**/{web,handlers,views}/*.go", "!$test"]
          deny:
            - { pkg: github.com/shardhelm/shardhelm/queries, desc: pages hold no SQL }
            - { pkg: github.com/jackc/, desc: pages hold no SQL }
        parser:
          list-mode: lax
          files: ["$all", "!**/internal/script/*.go"]
          deny: [{ pkg: github.com/pganalyze/pg_query_go, desc: only package script uses the parser }]
