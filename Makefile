SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := help

# What the tests run besides Go. scripts/programs.txt says where each comes from.
TEST_PROGRAMS := initdb
TEST_PROGRAMS += pgbouncer
TEST_PROGRAMS += sqlite3
TEST_PROGRAMS += grpcurl
TEST_PROGRAMS += chromium
TEST_PROGRAMS += node npm openssl
TEST_PROGRAMS += javac java mvn
TEST_PROGRAMS += curl docker-compose
SERVICE_PROGRAMS := mongod nats-server kafka

# scripts/need links the programs that it installs here.
TOOLS := $(shell scripts/need)
export PATH := $(TOOLS):$(PATH)

# A binary built with -race otherwise sleeps for a second before each exit.
export GORACE ?= atexit_sleep_ms=0

# Without their paths, all checkouts share their compiled packages.
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

PKG ?= ./...
# SQLite's translated C keeps its own memory, in which the race detector finds nothing at ten times the cost.
# No other package can be left out like this: one with generic code would hide others' locks from it.
detector := -race -gcflags=all=-dwarf=false -gcflags=modernc.org/sqlite/lib=-race=false -gcflags=modernc.org/libc=-race=false
race := $(if $(filter 1,$(RACE)),$(detector))
# Without cgo, which only the race detector needs, tests share their compiled packages with a release build.
export CGO_ENABLED := $(if $(race),1,0)
# Many tests wait on processes, so more packages than cores run at once.
gotest := go test $(race) -vet=off -count=1 -timeout 15m -p 4
# Checks that only read the code share their compiled packages with a release build.
release := CGO_ENABLED=0
# With PKG, only the main module; without, bench/ and any other too.
modules := $(if $(filter ./...,$(PKG)),$(dir $(wildcard go.mod */go.mod)),./)

.PHONY: help build test soak bench lint vet generate check-proto check

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/outfeed
	$(release) go build -o bin/outfeed ./cmd/outfeed

.PHONY: programs
programs: ## Install every program that the tests need, ahead of them
	@scripts/need $(TEST_PROGRAMS) $(SERVICE_PROGRAMS)

%/node_modules: %/package-lock.json
	@scripts/need node npm
	npm ci --prefix $(@D) --ignore-scripts --no-audit --no-fund
	@touch $@

test: ## Run the tests, installing what they need (PKG=./store/... narrows, RACE=1 detects races)
	@scripts/need $(TEST_PROGRAMS)
	go build $(race) -o bin/test/outfeed ./cmd/outfeed
	OUTFEED_TEST_BINARY="$(CURDIR)/bin/test/outfeed" scripts/with-postgres $(gotest) $(PKG)

.PHONY: test-race
# The detector triples what a test costs to compile and to run, so CI keeps it for the packages that share memory.
test-race: ## Run the tests of the libraries' loops with the race detector
	@scripts/need initdb pgbouncer sqlite3
	CGO_ENABLED=1 scripts/with-postgres go test $(detector) -vet=off -count=1 -timeout 15m -p 4 -skip 'Dashboard|ManySinks' \
		./feed ./api ./consumer ./connector ./internal/lease ./internal/reporting

.PHONY: test-services
test-services: examples/sidecar-node/node_modules ## Run the tests that need MongoDB, NATS, Kafka or Node, installing them (RACE=1 detects races)
	@scripts/need initdb $(SERVICE_PROGRAMS) node npm
	go build $(race) -o bin/test/outfeed ./cmd/outfeed
	OUTFEED_TEST_BINARY="$(CURDIR)/bin/test/outfeed" scripts/with-postgres \
	$(gotest) -tags services -run 'Mongo|NATS|Kafka|Node' ./tests/connectors ./connector/natssink ./connector/projector/mongotarget

.PHONY: java lint-java test-java
mvn := MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC $${MAVEN_OPTS:-}" mvn -B -ntp -f clients/java
java_built := clients/java/target/built
java_sources := $(shell find clients/java -name target -prune -o -type f -print) $(wildcard proto/outfeed/v1/*.proto migrations/consumer/postgres/*)

$(java_built): $(java_sources)
	@scripts/need javac mvn
	$(mvn) -q -Pdevelop -DskipTests package
	mkdir -p $(@D) && touch $@

bench: $(java_built)

java: $(java_built) ## Compile the Java libraries with warnings as errors, and pack the programs that the tests run

lint-java: ## Run Checkstyle on all Java code
	@scripts/need java mvn
	$(mvn) -q -N checkstyle:check

test-java: $(java_built) ## Run the Java libraries' own tests
	go build $(race) -o bin/test/outfeed ./cmd/outfeed
	OUTFEED_TEST_BINARY="$(CURDIR)/bin/test/outfeed" scripts/with-postgres env $(mvn) -Pdevelop test

.PHONY: node lint-node test-node
node_modules := clients/node/node_modules
node_built := clients/node/dist/index.js
node_sources := $(shell find clients/node/src -name '*.ts') $(wildcard clients/node/*.json clients/node/prebuild.mjs migrations/consumer/postgres/*)

$(node_built): $(node_modules) $(node_sources)
	npm run --prefix clients/node --silent build

test bench: $(node_built)

node: $(node_built) ## Check the Node library's types, and compile it

lint-node: $(node_built) ## Run ESLint on all JavaScript and TypeScript, and check the Node library's types as a user sees them
	$(node_modules)/.bin/tsc --project clients/node/test/types
	$(node_modules)/.bin/eslint --config clients/node/eslint.config.mjs --max-warnings 0 .

test-node: $(node_built) ## Run the Node library's own tests
	@scripts/need openssl
	go build $(race) -o bin/test/outfeed ./cmd/outfeed
	OUTFEED_TEST_BINARY="$(CURDIR)/bin/test/outfeed" scripts/with-postgres node --test clients/node/test/*.test.mjs

.PHONY: test-clients
check: test-clients

# Its scenarios mostly wait for leases and heartbeats.
test-clients: $(java_built) $(node_built) ## Drive the Go, Node and Java consumers through the same faults (RUN=/java narrows)
	@scripts/need initdb java node
	go build $(race) -o bin/test/outfeed ./cmd/outfeed
	OUTFEED_TEST_BINARY="$(CURDIR)/bin/test/outfeed" scripts/with-postgres $(gotest) -tags clients -parallel 8 -run '$(RUN)' ./tests/clients

.PHONY: test-versions
POSTGRES ?= 14 18
# Under root a server runs as nobody, who cannot reach the programs in root's home.
test-versions: ## Run the store's, the feed's and the mirror's tests on other versions of PostgreSQL, from conda-forge (POSTGRES="14 18")
	@scripts/need pgbouncer sqlite3
	servers=$$(mktemp -d); trap 'rm -rf "$$servers"' EXIT; chmod 755 "$$servers"; \
	for version in $(POSTGRES); do \
		prefix=$$servers/$$version; \
		micromamba create -q -y -p $$prefix -c conda-forge postgresql=$$version; \
		$$prefix/bin/postgres --version; \
		OUTFEED_TEST_POSTGRES= OUTFEED_TEST_PG_BIN=$$prefix/bin scripts/with-postgres $(gotest) ./store ./migrations ./feed ./consumer/mirror; \
	done

FAULTS ?= 200
EVENTS ?= 1000000
SEED ?= 1
soak: build ## Check the guarantees under FAULTS faults and EVENTS events, from SEED
	@scripts/need initdb pgbouncer
	OUTFEED_TEST_BINARY="$(CURDIR)/bin/outfeed" scripts/with-postgres go test ./tests/soak -v -count=1 -timeout 0 -run UnderFaults \
		-soak.faults $(FAULTS) -soak.events $(EVENTS) -soak.seed $(SEED) -soak.pause 60ms

.PHONY: dist test-install
DIST ?= dist
VERSION ?= $(shell git describe --tags --always --dirty)
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
dist: ## Write release archives and their checksums to dist/ (TARGETS=linux/amd64 narrows)
	$(if $(filter windows/%,$(TARGETS)),@scripts/need zip)
	scripts/dist '$(DIST)' '$(VERSION)' $(TARGETS)

test-install: ## Run the main job from a release archive, from go install, from a new module, from Java and from Node
	@scripts/need protoc struct.proto javac java mvn node npm
	scripts/with-postgres $(gotest) -tags install -run Install ./tests/acceptance

BENCH ?= .
SCALE ?= 1
bench: build ## Run the benchmarks (BENCH=Replay narrows, SCALE=0.02 shrinks, CHART=FILE draws the peers)
	@scripts/need nats-server kafka debezium javac
	OUTFEED_TEST_BINARY="$(CURDIR)/bin/outfeed" OUTFEED_BENCH_CHART="$(abspath $(CHART))" OUTFEED_TEST_PG_FSYNC=on OUTFEED_BENCH_SCALE=$(SCALE) \
	scripts/with-postgres go test -C bench -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 0 -v

.PHONY: lint-dashboard
lint-dashboard: api/dashboard/node_modules ## Run ESLint and TypeScript's checks on the dashboard's scripts
	npm run --prefix api/dashboard lint

lint: $(if $(filter ./... ./api%,$(PKG)),lint-dashboard) ## Run golangci-lint on every module, and lint-dashboard (PKG narrows)
	@scripts/need golangci-lint
	for module in $(modules); do (cd $$module && $(release) golangci-lint run $(PKG)); done

vet: ## Run go vet on every module (PKG narrows)
	for module in $(modules); do $(release) go -C $$module vet -tags services,install,clients $(PKG); done

generate: $(node_modules) ## Regenerate the Go code in proto/, the Node library's, and the references in docs/
	@scripts/need buf protoc-gen-go protoc-gen-go-grpc
	buf generate
	buf generate --template clients/node/buf.gen.yaml --clean
	go test ./cmd/outfeed -run References -write

check-proto: $(node_modules) ## Lint proto/, and check that its generated code is current
	@scripts/need buf protoc-gen-go protoc-gen-go-grpc
	buf lint
	buf format --diff --exit-code
	fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; \
	cp -R proto "$$fresh"; find "$$fresh" -name '*.pb.go' -delete; buf generate --output "$$fresh"; \
	buf generate --template clients/node/buf.gen.yaml --output "$$fresh"; \
	diff -r proto "$$fresh/proto" && diff -r clients/node/src/generated "$$fresh/clients/node/src/generated" || { echo "the generated code is stale: run make generate"; exit 1; }

.PHONY: check-alerts
check-alerts: ## Check the alert rules with promtool, and run their tests
	@scripts/need promtool
	cd docs && promtool check rules alerts.yml && promtool test rules alerts.test.yml

.PHONY: check-compat baselines fixtures
compat = $(release) go run ./tests/compat -binary bin/outfeed

check-compat: build ## Fail if the contracts, the Go API, the commands or the configuration break what compat/ records
	@scripts/need buf
	buf breaking --against compat/contracts.binpb
	$(compat)

baselines: build ## Record the present contracts, Go API, commands and configuration in compat/
	@scripts/need buf
	buf build --exclude-source-info --output compat/contracts.binpb
	$(compat) -write

fixtures: ## Dump a database of each kind for the upgrade test (RELEASE=v0.1.0 names the folder)
	@scripts/need sqlite3
	scripts/with-postgres go test -count=1 -run '^TestUpgrade$$' ./tests/acceptance -fixture '$(or $(RELEASE),$(error set RELEASE, as in RELEASE=v0.1.0))'

check: check-proto check-alerts check-compat lint lint-java lint-node test test-race test-java test-node test-install ## Run everything that CI runs, except test-services
