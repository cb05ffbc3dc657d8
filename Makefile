SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := help

include hack/versions.env

export CGO_ENABLED := 0

MODULE := github.com/mountpoint-operator/mountpoint-operator
CONTROLLER_GEN ?= go tool -modfile=hack/tools/go.mod controller-gen
GINKGO ?= go tool ginkgo

# These suites need root and a local cluster, so `make test` leaves them out.
CLUSTER_SUITES := /test/(e2e|bench|chaos)$$
PACKAGES ?= $(shell go list ./... | grep -Ev '$(CLUSTER_SUITES)')

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^##@/ {print "\n" substr($$0, 5)} /^[a-z0-9-]+:.*## / {printf "  %-18s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

##@ Build

.PHONY: build
build: ## Build bin/mountpoint-operator.
	go build -ldflags='-s -w' -o bin/mountpoint-operator .

# A generator is a target named generate-*, listed here.
.PHONY: generate
generate: generate-api generate-api-docs ## Regenerate every generated file.

.PHONY: generate-api
generate-api:
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:artifacts:config=config/crd/bases

.PHONY: generate-api-docs
generate-api-docs: generate-api
	go run ./hack/apidoc config/crd/bases docs/api.md

##@ Check (no root needed)

.PHONY: test
test: ## Run the unit and envtest suites; PACKAGES=./internal/... picks some.
	assets=$$(hack/tools.sh envtest); weed=$$(hack/tools.sh weed); rclone=$$(hack/tools.sh rclone); \
	KUBEBUILDER_ASSETS=$$assets PATH=$$assets:$${weed%/*}:$${rclone%/*}:$$PATH AWS_EC2_METADATA_DISABLED=true \
	go test $(TESTFLAGS) $(PACKAGES)

.PHONY: lint
lint: ## Run go vet, golangci-lint and shellcheck.
	go vet ./...
	"$$(hack/tools.sh golangci-lint)" run --allow-serial-runners ./...
	git grep -lE '^(#!/usr/bin/env bash|# shellcheck shell)' | xargs "$$(hack/tools.sh shellcheck)" -x

.PHONY: verify
verify: ## Fail if a generated file is out of date.
	hack/verify.sh
