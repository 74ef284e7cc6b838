SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help

MODULE := github.com/kvcache-operator/kvcache-operator
TAGS := e2e,bench,chaos,engines,upgrade,transfers
GUARD := webhook/inject/guard/python

export KVCACHE_CACHE ?= $(CURDIR)/.cache
export VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
TOOLS := $(KVCACHE_CACHE)/bin
# The linter's results hold the paths of the checkout that made them, so checkouts cannot share them.
LINT_CACHE := $(CURDIR)/.cache/lint

# Everything is compiled as the images are, so that the dependencies are compiled once, and once more for -race.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

# RUN narrows test, upgrade, transfers, e2e, engines and bench to the tests whose names match it.
export RUN ?=
RACE ?= -race
FUZZTIME ?= 20s

.PHONY: help build generate generate-check lint test upgrade transfers e2e engines demo demo-down bench chaos fuzz images dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Write the programs to bin/
	go build -ldflags '-X $(MODULE)/cmd/internal/version.Version=$(VERSION)' -o bin/ ./cmd/...

generate: ## Derive the clients, CRDs, API reference and install.yaml from their sources
	crds/generate.sh
	manifests/generate.sh

generate-check: ## Fail if generate would change a file
	tests/unchanged.sh $(MAKE) --no-print-directory generate

lint: ## Run go vet, golangci-lint, shellcheck, ruff, mypy, helm lint, actionlint and apidiff
	@tests/tools.sh lint helm >/dev/null
	go vet -tags $(TAGS) ./...
	GOLANGCI_LINT_CACHE=$(LINT_CACHE) $(TOOLS)/golangci-lint run ./...
	git ls-files -z --cached --others --exclude-standard '*.sh' .ci/run | xargs -0 $(TOOLS)/shellcheck -x -P SCRIPTDIR
	$(TOOLS)/ruff check --quiet --no-cache .
	$(TOOLS)/mypy --strict --cache-dir /dev/null render/member/python/*.py
	$(TOOLS)/mypy --strict --cache-dir /dev/null --python-version 3.10 $(GUARD)/sitecustomize.py $(GUARD)/kvcache_guard cmd/kubectl-kvcache/internal/check/python
	$(TOOLS)/helm lint --strict --quiet manifests/chart
	$(TOOLS)/actionlint -shellcheck $(TOOLS)/shellcheck
	tests/apidiff.sh

test: ## Run the unit and integration tests; needs neither root nor Docker
	@RACE='$(RACE)' tests/needs.sh test
	@tests/tools.sh control-plane helm helm3 promtool >/dev/null
	CGO_ENABLED=$(if $(RACE),1,0) go test $(RACE) -timeout 20m -run "$$RUN" ./...

upgrade: ## Upgrade from each release on a real control plane, and try to go back; needs git's history
	@tests/tools.sh control-plane helm helm3 >/dev/null
	go test -tags upgrade -count=1 -parallel 8 -timeout 20m -run "$$RUN" ./tests/upgrade

transfers: ## Show on the real Mooncake that a late transfer damages nothing; needs root
	tests/transfers/run.sh

e2e: ## Run the end-to-end suite against the installed chart and the real Mooncake
	tests/e2e/run.sh e2e

engines: ## Run real vLLM and SGLang servers as injected Pods against the real Mooncake
	tests/e2e/run.sh engines

demo: ## Start a cluster, install the operator, then put and get a value
	tests/e2e/demo.sh

demo-down: ## Remove all that demo made
	tests/e2e/demo.sh down

bench: ## Measure the figures of docs/reference/performance.md into out/bench.json
	@tests/tools.sh control-plane helm >/dev/null
	go test -tags bench -count=1 -timeout 60m -v -run "$$RUN" ./tests/bench/scale
	tests/supervisor.sh bench
	tests/e2e/run.sh bench

chaos: ## Inject seeded faults into a real store under load
	tests/transfers/run.sh chaos
	tests/supervisor.sh chaos
	tests/e2e/run.sh chaos

fuzz: ## Run each fuzz target for FUZZTIME
	tests/fuzz.sh $(FUZZTIME)

images: ## Build the operator image and the test images, without a daemon
	tests/images/build.sh

dist: ## Write the plugin archives, the chart package and the images to dist/
	tests/images/dist.sh
