SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := help

include hack/versions.env

export CGO_ENABLED := 0

MODULE := github.com/mountpoint-operator/mountpoint-operator
CONTROLLER_GEN ?= go tool -modfile=hack/tools/go.mod controller-gen
GINKGO ?= go tool ginkgo $(if $(MAKE_TERMOUT),,--no-color)

# These suites need root and a local cluster, or are benchmarks, so `make test` leaves them out.
CLUSTER_SUITES := /test/(e2e|bench|scale|chaos|engines|vm|conformance)$$
PACKAGES ?= $(shell go list ./... | grep -Ev '$(CLUSTER_SUITES)')

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^##@/ {print "\n" substr($$0, 5)} /^[a-z0-9-]+:.*## / {printf "  %-18s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

##@ Build

.PHONY: build
build: ## Build bin/mountpoint-operator.
	hack/build.sh -o bin/mountpoint-operator .

# A generator is a target named generate-*, listed here.
.PHONY: generate
generate: generate-api generate-rights generate-api-docs generate-packaging ## Regenerate every generated file.

.PHONY: generate-rights
generate-rights:
	go generate ./internal/install/rights

.PHONY: generate-api
generate-api:
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:artifacts:config=config/crd/bases

.PHONY: generate-api-docs
generate-api-docs: generate-api
	go run ./hack/apidoc config/crd/bases docs/api.md

##@ Check (no root needed)

.PHONY: test
test: ## Run the unit and envtest suites; PACKAGES=./internal/... picks some.
	hack/tools.sh snapshot-controller >/dev/null # A first build takes longer than a spec may.
	assets=$$(hack/tools.sh envtest); weed=$$(hack/tools.sh weed); rclone=$$(hack/tools.sh rclone); \
	KUBEBUILDER_ASSETS=$$assets PATH=$$assets:$${weed%/*}:$${rclone%/*}:$$PATH AWS_EC2_METADATA_DISABLED=true \
	go test $(TESTFLAGS) $(PACKAGES)

# The cache holds absolute paths. Shared between checkouts, it replays findings about another's files.
export GOLANGCI_LINT_CACHE ?= $(CURDIR)/bin/lint-cache

.PHONY: lint
lint: ## Run go vet, golangci-lint, shellcheck and actionlint.
	go vet ./...
	"$$(hack/tools.sh golangci-lint)" run --allow-serial-runners ./...
	git grep -lE '^(#!/usr/bin/env bash|# shellcheck shell)' | xargs "$$(hack/tools.sh shellcheck)" -x
	"$$(hack/tools.sh actionlint)" -shellcheck "$$(hack/tools.sh shellcheck)"

.PHONY: verify
verify: ## Fail if a generated file is out of date.
	hack/verify.sh

##@ On the local cluster (Linux, root and a conda client)

# With mount-s3 on PATH or named in MOUNT_S3, suites run on that engine too. ENGINE picks one.
ENGINES = $(or $(ENGINE),$(if $(or $(MOUNT_S3),$(shell command -v mount-s3)),mountpoint) s3fs rclone)
# Each process has a cluster of its own.
PROCS ?= $(if $(FOCUS)$(FILE)$(KEEP),1,2)
LABELS ?= $(if $(FOCUS)$(FILE),,!long && !programs)
export FOCUS LABELS

.PHONY: demo
demo: ## Start a cluster, install the operator and write to a bucket from a pod.
	@hack/demo.sh

.PHONY: demo-down
demo-down: ## Stop that cluster and delete its state.
	hack/cluster.sh down

.PHONY: test-e2e
test-e2e: ## Run the end-to-end suite; FOCUS=regexp or FILE=name picks specs, long ones too.
	hack/tools.sh prometheus >/dev/null # The suite has no network to fetch these from.
	hack/tools.sh minio >/dev/null
	hack/tools.sh released >/dev/null # Nor the modules of these.
	hack/tools.sh snapshot-controller >/dev/null
	for engine in $(ENGINES); do \
		ENGINE=$$engine $(GINKGO) --procs=$(PROCS) --timeout=4h --fail-on-empty --silence-skips --label-filter="$$LABELS" \
			$${FOCUS:+--focus="$$FOCUS"} $(FILE:%=--focus-file=%) $(GINKGOFLAGS) ./test/e2e; \
	done

# In a mount namespace of its own, an interrupted run leaves no mount behind.
.PHONY: test-engines
test-engines: ## Run the mounter with real engines on FUSE mounts; needs root, but no cluster.
	unshare --mount $(GINKGO) --fail-on-empty --silence-skips --label-filter="$$LABELS" $${FOCUS:+--focus="$$FOCUS"} $(GINKGOFLAGS) ./test/engines

.PHONY: test-stores
test-stores: ## Mount, provision, clone and reclaim on four stores, and check the table in docs/stores.md; needs root and mount-s3.
	for store in weed minio garage ceph; do hack/tools.sh $$store >/dev/null; done
	STORES=1 $(MAKE) test-engines LABELS=stores

.PHONY: test-vm
test-vm: ## Run the suite whose node is an emulated machine with SELinux, audit, cgroup v2 and systemd.
	GUEST=node2 hack/cluster.sh prepare
	for engine in $(ENGINES); do \
		ENGINE=$$engine $(GINKGO) -v --timeout=2h --fail-on-empty --silence-skips $${FOCUS:+--focus="$$FOCUS"} $(GINKGOFLAGS) ./test/vm; \
	done

# These processes share one cluster. The wrapper hands FOCUS and LABELS to Kubernetes' suite.
.PHONY: test-conformance
test-conformance: PROCS = 8
test-conformance: ## Run Kubernetes' external storage suite, and check the lists in docs/conformance.md.
	SSH=1 hack/cluster.sh prepare
	hack/tools.sh e2e.test >/dev/null
	hack/tools.sh snapshot-controller >/dev/null
	failed=0; for engine in $(ENGINES); do \
		ENGINE=$$engine PROCS=$(PROCS) $(GINKGO) --timeout=4h $(GINKGOFLAGS) ./test/conformance || failed=1; \
	done; exit $$failed

.PHONY: test-long
test-long: ## Run the envtest specs that reclaim 25,000 objects, or stop a copy at each step.
	$(MAKE) test PACKAGES='./controllers/provisioner -ginkgo.label-filter=long'

.PHONY: compare-engines
compare-engines: ## Run common programs on every engine, and check the table in docs/engines.md; needs mount-s3, git and rsync.
	/usr/bin/python3 -m venv bin/compare && bin/compare/bin/pip install -q -r test/e2e/testdata/requirements.txt
	hack/tools.sh minio >/dev/null
	VENV=$(CURDIR)/bin/compare $(MAKE) test-e2e LABELS=programs ENGINE=s3fs PROCS=1 GINKGOFLAGS=-v

.PHONY: test-e2e-long
test-e2e-long: ## Run the end-to-end specs that take minutes each.
	$(MAKE) test-e2e LABELS=long

.PHONY: test-e2e-strict
test-e2e-strict: ## Run the end-to-end suite alone on the machine, holding it to exact time limits.
	$(MAKE) test-e2e STRICT=1 PROCS=1

.PHONY: bench
bench: ## Print the benchmarks' figures; docs/performance.md has the settings.
	$(GINKGO) --timeout=4h --seed=1 --fail-on-empty --silence-skips --label-filter="$$LABELS" \
		$${FOCUS:+--focus="$$FOCUS"} $(GINKGOFLAGS) ./test/bench

.PHONY: scale
scale: build ## Measure the controller with simulated nodes, without root; LABELS=small, large, unrelated or copy picks one.
	KUBEBUILDER_ASSETS=$$(hack/tools.sh envtest) $(GINKGO) --timeout=4h --fail-on-empty --silence-skips \
		--label-filter="$$LABELS" $(GINKGOFLAGS) ./test/scale

SEED ?= 1
DURATION ?= 5m

.PHONY: chaos
chaos: ## Inject faults under writing workloads, as in `make chaos SEED=2 DURATION=30m`.
	SEED=$(SEED) DURATION=$(DURATION) $(GINKGO) -v --timeout=48h --fail-on-empty $(GINKGOFLAGS) ./test/chaos

include hack/packaging.mk
