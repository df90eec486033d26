# PG_BIN picks the PostgreSQL that the demo and the tests run.

LINTER_VERSION := v2.15.0
LINTER := .tools/$(LINTER_VERSION)/golangci-lint

.PHONY: build demo test-unit test test-full test-versions bench lint generate check-generated screenshots

build:
	@scripts/require compiler
	go build -o shardhelm .

demo: build
	@scripts/require postgres
	./shardhelm demo

# Every package that needs no server and no browser.
test-unit:
	@scripts/require compiler
	go test -vet off $$(go list ./... | grep -v /internal/e2e)

# "make lint" runs go vet, so the tests do not.
test:
	@scripts/require compiler postgres chromium
	go test -vet off -race -parallel 3 -timeout 30m ./...

# One package at a time: beside 40 pgbench clients, no other test's stream gets its lag down to a cutover.
test-full: .tools/sequelize
	@scripts/require compiler postgres chromium pgbouncer django activerecord promtool
	go test -vet off -race -p 1 -parallel 3 -timeout 120m -tags full ./...

# The main flow on each supported PostgreSQL and on a mix of them, and what only some versions have.
test-versions:
	@scripts/require compiler
	scripts/versions go test -race -parallel 2 -timeout 30m -tags versions ./internal/e2e/versions

# Prints the rows of docs/performance.md. It wants a quiet machine and about 25 minutes.
bench:
	@scripts/require compiler postgres
	go test -count 1 -timeout 90m -tags full ./internal/e2e/bench -v -full

lint: $(LINTER)
	@scripts/require compiler
	go vet -tags full,versions ./...
	$(LINTER) run

generate:
	@scripts/require compiler
	go tool sqlc generate
	go tool templ generate -log-level error

check-generated: generate
	@test -z "$$(git status --porcelain queries views)" || { git status --short queries views; echo 'Run "make generate" and commit the result.'; exit 1; }

screenshots:
	@scripts/require compiler postgres chromium
	mkdir -p .tools/screenshots
	SCREENSHOTS=$(CURDIR)/.tools/screenshots go test -count 1 -tags full ./internal/e2e/browser
	cp .tools/screenshots/job.png .tools/screenshots/locks.png docs

$(LINTER):
	GOBIN=$(CURDIR)/$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)

.tools/sequelize:
	@scripts/require node
	npm install --prefix $@ --no-audit --no-fund --ignore-scripts sequelize@6.37.7 sequelize-cli@6.6.3 pg@8.16.3
