SHELL := bash
.SHELLFLAGS := -o pipefail -c

export CGO_ENABLED := 0
export BUNDLE_LAB := $(abspath $(or $(BUNDLE_LAB),.lab))
BINARY := $(CURDIR)/bin/bundle
WITH_TOOLS := PATH="$(CURDIR)/bin:$(BUNDLE_LAB)/bin:$$PATH"

# Narrow a run with, say: make test PACKAGES=./pkg/oci TESTFLAGS='-run Copy'
PACKAGES := ./...
TESTFLAGS :=
BENCHFLAGS :=

.PHONY: dist dist-host build tools judges test test-iac unit lint bench bench-plan bench-render demo

build:
	go build -ldflags '-s -w -X main.commit=$(shell git rev-parse HEAD 2>/dev/null)' -o bin/bundle ./cmd/bundle

tools:
	@tools/install.sh "$(BUNDLE_LAB)"

# The tools that need no build.
judges:
	@tools/install.sh "$(BUNDLE_LAB)" conda debian

# Go's test cache can't see the programs that tests run, hence -count=1.
test: tools build
	BUNDLE_BINARY="$(BINARY)" go test -json -count=1 -timeout=45m $(TESTFLAGS) $(PACKAGES) | go run ./tools/testsummary

# The manual's Pulumi and Terraform programs. Pulumi's provider is too slow to build in CI.
test-iac: tools build
	tools/install.sh "$(BUNDLE_LAB)" iac
	BUNDLE_BINARY="$(BINARY)" BUNDLE_TEST_IAC=1 go test -v -count=1 -timeout=20m -run 'TestPulumi|TestTerraform' ./internal/e2e

# The packages whose tests need no server, no tool and no built program.
UNIT := $(addprefix ./internal/,render/... redirect emit cluster/transition cluster/plan cluster/channel kube \
	diff redact yamlfile jsonlimit images operators inspect lock scaffold source/... ui) ./pkg/blueprint

unit:
	go test $(TESTFLAGS) $(UNIT)

# The linter's cache names files by their full paths. Filled from a checkout that
# has since gone, it reports what //nolint comments excuse. So each has its own.
lint: judges
	go vet $(PACKAGES)
	$(WITH_TOOLS) GOLANGCI_LINT_CACHE="$(CURDIR)/bin/lint-cache" golangci-lint run $(PACKAGES)

bench: judges build
	$(WITH_TOOLS) BUNDLE_BINARY="$(BINARY)" go run ./bench $(BENCHFLAGS)

bench-render: judges build
	$(WITH_TOOLS) BUNDLE_BINARY="$(BINARY)" go run ./bench/render $(BENCHFLAGS)

bench-plan: tools build
	BUNDLE_BINARY="$(BINARY)" go test -run '^$$' -bench . -benchtime 3x ./bench/plan

demo: build
	PATH="$(CURDIR)/bin:$$PATH" bash examples/demo.sh

# Archives, packages and checksums in dist/. A commit with no tag makes a snapshot.
GORELEASER = $(WITH_TOOLS) goreleaser release --clean --timeout 3h --skip=publish $(shell git describe --tags --exact-match >/dev/null 2>&1 || echo --snapshot)

dist: judges build
	$(GORELEASER)

# The host's alone, from the build cache that the tests filled.
dist-host: judges build
	sed "s/targets: .*/targets: [$$(go env GOOS)_$$(go env GOARCH)]/; /-trimpath/d" .goreleaser.yaml > bin/goreleaser.yaml
	$(GORELEASER) --config bin/goreleaser.yaml
