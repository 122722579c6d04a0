# Every target builds in the release profile, so the dependencies, RocksDB among them, are compiled once.

CARGO_TARGET_DIR ?= $(CURDIR)/target
export CARGO_TARGET_DIR
BIN := $(CARGO_TARGET_DIR)/release
CARGO := scripts/with-rocksdb cargo
ALL := --release --locked --workspace

.PHONY: run test test-services chaos sabotage outside-crate build install lint bench setup

run: build
	PATH="$(BIN):$$PATH" examples/tour

test: build
	$(CARGO) test $(ALL)
	tests/sql/check -- "$(BIN)/thalweg" run --output json -p 1
	tests/sql/check -- "$(BIN)/thalweg" run --output json -p 3
	tests/sql/disturb --thalweg "$(BIN)/thalweg"
	tests/sql/generate --thalweg "$(BIN)/thalweg"
	bench/nexmark/compare --recorded --thalweg "$(BIN)/thalweg"

# Most of these tests wait, so more of them run at once than there are cores.
test-services: build
	scripts/setup curl
	tests/services/run $(CARGO) test $(ALL) --test services -- --test-threads 4

chaos: build
	scripts/setup ip:iproute2
	tests/chaos/chaos --thalweg "$(BIN)/thalweg" $(CHAOS)

sabotage: build
	tests/chaos/sabotage

outside-crate: setup
	tests/outside-crate --release

build: setup
	$(CARGO) build $(ALL)

PREFIX ?= $(HOME)/.cargo
install: build
	install -D -t "$(PREFIX)/bin" "$(BIN)/thalweg" "$(BIN)/thalweg-jobmanager" "$(BIN)/thalweg-taskmanager"

lint: setup
	cargo fmt --all --check
	$(CARGO) clippy $(ALL) --all-targets -- -D warnings
	scripts/lint-scripts
	git apply --check tests/chaos/patches/*.patch

bench: build
	bench/yahoo --thalweg "$(BIN)"

setup:
	@scripts/setup
