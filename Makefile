VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS  = -X github.com/payonce/payonce/cmd/cli.version=$(VERSION)

OPS   ?= 5000
KILLS ?= 20
SEED  ?= 1
RUNS  ?= 1

PAYMENTS ?= 1000000

# Kept out of go.mod, where its dependencies would reach users' module graphs.
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

AXE = axe-core-4.14.1

RACY ?= Hook|Batch|Misbehave|Hang|Overload|Caller|Refunds|Event|Turn|Stall

.PHONY: help build test race callers browser demo shop console lint simulate chaos mutants bench dist clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-8s %s\n", $$1, $$2 }' Makefile
	@echo
	@echo "test, race, browser, demo, console and bench start a throwaway PostgreSQL unless DATABASE_URL is set."
	@echo "chaos and mutants crash one of their own, unless given ARGS=-use-database-url."
	@echo "PG_BIN=DIR chooses its binaries."

build: ## Build bin/payonce
	go build -ldflags '$(LDFLAGS)' -o bin/payonce ./cmd/payonce

# The compiler, the linker and the linter are much quicker when they collect garbage less often.
test race callers browser lint: export GOGC ?= 400

# A throwaway server for tests need not wait for its disk.
test race callers browser: export PG_SETTINGS ?= fsync=off

test: ## Run the tests
	scripts/with-postgres sh -c 'go test ./... && go -C examples/orm test .'

race: ## Run the tests of concurrency under the race detector, which needs a C compiler: [RACY=.] for all
	scripts/with-postgres go test -race -run '$(RACY)' ./internal/batch ./engine ./recovery

callers: ## Run the Node and Python code of the guides
	scripts/with-postgres go test -count=1 -tags callers -run Callers ./docs

browser: bin/$(AXE).js ## Test the pages in headless Chromium, with axe: [ARGS='-run NAME']
	AXE_JS='$(CURDIR)/$<' scripts/with-postgres go -C test/browser test -count=1 $(ARGS) .

bin/$(AXE).js:
	mkdir -p bin
	cd bin && npm pack --silent $(subst core-,core@,$(AXE))
	tar -xzOf bin/$(AXE).tgz package/axe.min.js >$@.part
	mv $@.part $@

demo: build ## Kill a checkout mid-payment and watch it recover
	@scripts/with-postgres bin/payonce demo

shop: build ## Run the example shop against the sandbox: [PROVIDER=adyen] [PORT=n]
	go build -o bin/shop ./examples/shop
	@scripts/with-postgres scripts/shop

console: build ## Open the web console on a pretend shop's week: [ARGS='--listen ADDR']
	@scripts/with-postgres bin/payonce console --demo $(ARGS)

lint: ## Run go vet and golangci-lint on every module
	go vet ./...
	$(GOLANGCI_LINT) run ./...
	cd bench && go vet ./... && $(GOLANGCI_LINT) run ./...
	cd examples/orm && go vet ./... && $(GOLANGCI_LINT) run ./...
	cd test/browser && go vet ./... && $(GOLANGCI_LINT) run ./...

simulate: ## Audit the rules in memory, under faults: [PAYMENTS=n] [SEED=n] [ARGS=-help]
	go run ./test/sim/simulate -payments $(PAYMENTS) -seed $(SEED) $(ARGS)

chaos: ## Audit payments under faults: [OPS=n] [KILLS=n] [SEED=n] [RUNS=n] [ARGS=-help]
	scripts/with-postgres go run ./test/chaos -ops $(OPS) -kills $(KILLS) -seed $(SEED) -runs $(RUNS) $(ARGS)

mutants: ## Take out each safeguard in turn, and see a check fail: [ONLY=simulator|chaos|tests|NAME]
	scripts/with-postgres go run ./test/chaos/mutants -only '$(ONLY)' -seed $(SEED) -payments $(PAYMENTS) \
		-- -ops 2000 -kills 5 -patience 5s $(ARGS)

bench: export PG_SETTINGS ?= shared_buffers=2GB max_wal_size=8GB checkpoint_timeout=30min
bench: ## Measure against River, DBOS and hand-written SQL: [ARGS=-help]
	go -C bench build -o ../bin/bench .
	scripts/with-postgres bin/bench -chart bin/bench.svg $(ARGS)

dist: ## Build the release archives in dist/
	scripts/dist '$(VERSION)' '$(LDFLAGS)'

clean: ## Remove bin/ and dist/
	rm -rf bin dist
