SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := help

# What the tests run besides Go. scripts/programs.txt says where each comes from.
TEST_PROGRAMS := initdb
TEST_PROGRAMS += pgbouncer
TEST_PROGRAMS += sqlite3
TEST_PROGRAMS += grpcurl
TEST_PROGRAMS += chromium
TEST_PROGRAMS += curl docker-compose

# scripts/need links the programs that it installs here.
TOOLS := $(shell scripts/need)
export PATH := $(TOOLS):$(PATH)

# A binary built with -race otherwise sleeps for a second before each exit.
export GORACE ?= atexit_sleep_ms=0

PKG ?= ./...
race := $(if $(filter 1,$(RACE)),-race)
# With PKG, only the main module; without, bench/ and any other too.
modules := $(if $(filter ./...,$(PKG)),$(dir $(wildcard go.mod */go.mod)),./)

.PHONY: help build test soak bench lint vet generate check-proto check

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/outfeed
	CGO_ENABLED=0 go build -trimpath -o bin/outfeed ./cmd/outfeed

test: ## Run the tests, installing what they need (PKG=./store/... narrows, RACE=1 detects races)
	@scripts/need $(TEST_PROGRAMS)
	go build $(race) -o bin/test/outfeed ./cmd/outfeed
	OUTFEED_TEST_BINARY="$(CURDIR)/bin/test/outfeed" scripts/with-postgres go test $(race) -count=1 -timeout 15m $(PKG)

.PHONY: test-services
test-services: ## Run the tests that need MongoDB, NATS or Node, installing them (RACE=1 detects races)
	@scripts/need initdb mongod nats-server node npm
	npm ci --prefix examples/sidecar-node --ignore-scripts --no-audit --no-fund
	go build $(race) -o bin/test/outfeed ./cmd/outfeed
	OUTFEED_TEST_BINARY="$(CURDIR)/bin/test/outfeed" scripts/with-postgres \
	go test $(race) -count=1 -timeout 10m -tags services -run 'Mongo|NATS|Node' ./connector/suite ./connector/natssink ./connector/projector/mongotarget

FAULTS ?= 200
EVENTS ?= 1000000
SEED ?= 1
soak: build ## Check the guarantees under FAULTS faults and EVENTS events, from SEED
	@scripts/need initdb pgbouncer
	OUTFEED_TEST_BINARY="$(CURDIR)/bin/outfeed" scripts/with-postgres go test ./internal/soak -v -count=1 -timeout 0 -run UnderFaults \
		-soak.faults $(FAULTS) -soak.events $(EVENTS) -soak.seed $(SEED) -soak.pause 60ms

BENCH ?= .
SCALE ?= 1
bench: build ## Run the benchmarks (BENCH=Replay narrows, SCALE=0.02 shrinks, CHART=FILE draws the peers)
	@scripts/need nats-server
	OUTFEED_TEST_BINARY="$(CURDIR)/bin/outfeed" OUTFEED_BENCH_CHART="$(abspath $(CHART))" OUTFEED_TEST_PG_FSYNC=on OUTFEED_BENCH_SCALE=$(SCALE) \
	scripts/with-postgres go test -C bench -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 0

lint: ## Run golangci-lint on every module (PKG narrows)
	@scripts/need golangci-lint
	for module in $(modules); do (cd $$module && golangci-lint run $(PKG)); done

vet: ## Run go vet on every module (PKG narrows)
	for module in $(modules); do go -C $$module vet $(race) $(PKG); done

generate: ## Regenerate the Go code in proto/
	@scripts/need buf protoc-gen-go protoc-gen-go-grpc
	buf generate

check-proto: ## Lint proto/, and check that its generated code is current
	@scripts/need buf protoc-gen-go protoc-gen-go-grpc
	buf lint
	buf format --diff --exit-code
	fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; \
	cp -R proto "$$fresh"; find "$$fresh" -name '*.pb.go' -delete; buf generate --output "$$fresh"; \
	diff -r proto "$$fresh/proto" || { echo "the generated code is stale: run make generate"; exit 1; }

check: check-proto vet lint test ## Run everything that CI runs, except test-services
