VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# Nothing here speaks HTTP/2, and leaving it out saves half a megabyte.
COMPILE  = -trimpath -tags nethttpomithttp2
BUILD    = CGO_ENABLED=0 go build $(COMPILE) -ldflags '-s -w -X main.version=$(VERSION)'
UNITS    = ./bridge/... ./cmd/... ./configs/... ./edge/... ./serialio/... ./wal/...
# These run one thing at a time, so the race detector would only slow them tenfold.
SEEDED   = ./edge/simulation ./edge/internal/pace
# This has more tests without the race detector: those that weigh the heap.
WEIGHED  = ./edge/internal/core
THREADED = $(filter-out $(shell go list $(SEEDED)),$(shell go list $(UNITS)))
ARCHES   = armv6 armv7 arm64 amd64

# The firmware tests mostly wait, so more run at once than there are processors, the longest
# first. Many more would starve the brokers that they start.
CORES    = $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
FIRMWARE = -p $$(($(CORES) + 1)) -parallel $$(($(CORES) * 2)) $(addprefix ./firmware-tests/,packaging console storage fleet ...)

LINT_VERSION = v2.15.0
LINT         = .tools/golangci-lint-$(LINT_VERSION)/golangci-lint
NFPM_VERSION = v2.48.0
NFPM         = .tools/nfpm-$(NFPM_VERSION)/nfpm

PREFIX     ?= /usr/local
MAINTAINER ?= The Limpet project <limpet@example.invalid>

# Tests keep data directories there, and /tmp may be in memory.
export TMPDIR ?= /var/tmp

# go_arch turns a name in ARCHES into Go's environment variables.
go_arch = GOOS=linux $(if $(filter armv%,$1),GOARCH=arm GOARM=$(1:armv%=%),GOARCH=$1)
# quote makes a path one word for the shell, with a leading ~/ expanded.
quote = '$(subst ','\'',$(if $(filter ~/%,$(firstword $1)),$(HOME)$(patsubst ~%,%,$1),$1))'

.PHONY: help build run demo install dist card test test-quick test-32bit test-system lint lint-console cross bench soak clean FORCE

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/limpet
	$(BUILD) -o bin/limpet ./cmd/limpet

run: build ## Build and start the broker; ARGS adds flags
	bin/limpet run $(ARGS)

demo: build ## Try a gateway with simulated sensors and a simulated cloud
	@bin/limpet demo

# Under sudo there is often no go on the path; "make build" has then come first.
install: $(if $(shell command -v go),build,bin/limpet) ## Install the command, man page and completions under PREFIX
	configs/packaging/install-files.sh $(call quote,$(DESTDIR)$(PREFIX)) bin/limpet bin/limpet

dist: build cross $(NFPM) ## Build binaries, tarballs, Debian packages and checksums in dist
	VERSION='$(VERSION)' MAINTAINER=$(call quote,$(MAINTAINER)) NFPM='$(abspath $(NFPM))' configs/packaging/dist.sh $(ARCHES)

card: $(if $(CARD),cross) ## Prepare CARD, a mounted root or an OS image, with CONFIG; ARGS adds flags
	@test -n "$(CARD)" || { echo "Name the card: make card CARD=/media/you/rootfs CONFIG=limpet.toml"; exit 2; }
	$(if $(filter 0,$(shell id -u)),,sudo) configs/packaging/prepare-card $(if $(CONFIG),--config $(call quote,$(CONFIG))) $(ARGS) $(call quote,$(CARD))

test: ## Run the tests; with LIMPET_TEST_ALL=1 a missing program or privilege fails them
	@if command -v "$$(go env CC | cut -d ' ' -f 1)" >/dev/null; then \
		set -x; CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -p $$(($(CORES) + 1)) $(THREADED); \
	else \
		echo "No C compiler found, so the tests run without the race detector."; \
		set -x; CGO_ENABLED=0 go test $(COMPILE) $(THREADED); \
	fi
	CGO_ENABLED=0 go test $(COMPILE) $(SEEDED) $(WEIGHED)
	CGO_ENABLED=0 go test $(COMPILE) $(FIRMWARE)

test-quick: ## Run the unit tests with few seeds and no race detector, in under a minute
	CGO_ENABLED=0 go test -short -p $$(($(CORES) + 1)) $(UNITS)

test-32bit: ## Run the unit tests as a 32-bit build, on x86
	CGO_ENABLED=0 GOARCH=386 go test $(UNITS)

test-system: ## Boot a prepared Debian image under QEMU and cut its power; needs root
	LIMPET_TEST_SYSTEM=1 LIMPET_TEST_ALL=1 go test -count=1 -timeout 1h -v ./firmware-tests/system

lint: $(LINT) lint-console ## Run gofmt, go vet, golangci-lint and lint-console
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...) | sort -u); \
		test -z "$$unformatted" || { echo "Run gofmt -w on:"; echo "$$unformatted"; exit 1; }
	go vet ./...
	$(LINT) run

lint-console: ## Check the web console with tsc, ESLint and Prettier; needs npm
	@if command -v npm >/dev/null; then \
		set -ex; cd edge/admin/console; \
		test node_modules/.package-lock.json -nt package-lock.json || npm ci; \
		npm run --silent lint; \
	else \
		echo "No npm found, so the web console is not checked."; \
		test "$$LIMPET_TEST_ALL" != 1; \
	fi

cross: $(ARCHES:%=bin/limpet-linux-%) ## Build bin/limpet-linux-ARCH for armv6, armv7, arm64 and amd64

bench: build ## Measure Limpet against Mosquitto; ARGS=-help lists the options
	CGO_ENABLED=0 go build -trimpath -o bin/limpet-bench ./firmware-tests/bench
	bin/limpet-bench -limpet bin/limpet $(ARGS)

soak: ## Run the crash simulation for a long time, and then the bridge through many faults
	LIMPET_SOAK=1 go test -count=1 -timeout 0 ./edge/simulation
	LIMPET_SOAK=1 go test -count=1 -timeout 0 -run ThroughFaults ./bridge

clean: ## Remove what was built
	rm -rf bin dist

bin/limpet-linux-%: FORCE
	$(call go_arch,$*) $(BUILD) -o $@ ./cmd/limpet

bin/limpet-bench-linux-%: FORCE
	$(call go_arch,$*) $(BUILD) -o $@ ./firmware-tests/bench

$(LINT):
	GOBIN='$(abspath $(@D))' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

$(NFPM):
	GOBIN='$(abspath $(@D))' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

FORCE:
