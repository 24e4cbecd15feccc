# As Nix builds, so that the images, the tests and the release share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

.PHONY: build up down demo recording test test-slow test-platforms test-kube bench-kube bench stress lint docs generate vendor-hash dist

build: ## the launcher, as bin/mcp-box
	go build -o bin/mcp-box ./launcher/cmd/mcp-box

up: ## install what is missing, find or start an engine, build the images, write .dev/env
	@scripts/up.sh

down: ## stop what `make up` started
	@scripts/down.sh

demo: ## call a tool in a sandbox, and show its walls
	@scripts/up.sh guest shell
	@scripts/demo.sh

recording: ## rewrite docs/recording.gif, which the README shows
	@scripts/up.sh guest fetch
	@scripts/recording.sh

test: up ## the unit tests, and the end-to-end ones on Docker but for the slow
	@scripts/test.sh quick

test-slow: up ## real servers and clients, upgrades, the docs and the release; then the end-to-end tests on Podman
	@scripts/test.sh slow

test-platforms: ## part of the suite on newer engines, rootless, SELinux, a VM's engine and gVisor
	@scripts/up.sh guest shell node
	@scripts/test-platforms.sh

test-kube: ## sandboxes as pods, and deploy/, in a cluster of its own
	@scripts/up.sh guest shell sqlite filesystem fetch remote node python
	@scripts/test-kube.sh

bench-kube: ## a pod's start against kubectl run, and 50 at once
	@scripts/up.sh guest shell sqlite filesystem fetch remote
	@scripts/test-kube.sh bench

bench: up ## start-up time, call latency and throughput
	. .dev/env && go run ./tests/bench

stress: up ## the long stress tests
	. .dev/env && MCP_BOX_TEST_STRICT=1 MCP_BOX_STRESS=full go test -count=1 -timeout 30m -v -run Stress ./tests/e2e

lint: ## Go, shell, Nix and workflow linters, and the generated files
	@scripts/lint.sh

docs: ## rewrite docs/cli.md and the spec's JSON Schema
	MCP_BOX_UPDATE=1 go test -count=1 -run IsCurrent ./launcher/cmd/mcp-box ./launcher/internal/config/spec

generate: ## rewrite nix/images.json after an image's file changes
	@scripts/describe-images.sh write

vendor-hash: ## rewrite nix/vendor-hash after the imports or go.mod change
	@scripts/vendor-hash.sh write

dist: ## the launcher for Linux and macOS, with checksums, in dist/
	@scripts/dist.sh dist
