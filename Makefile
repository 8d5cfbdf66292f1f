SHELL := bash
.DEFAULT_GOAL := help

# scripts/need links the programs that it installs here.
TOOLS := $(shell scripts/need)
export PATH := $(TOOLS):$(PATH)

.PHONY: help generate

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

generate: ## Regenerate the Go code in proto/
	@scripts/need buf protoc-gen-go protoc-gen-go-grpc
	buf generate
