# Every target builds in the release profile, so the dependencies, RocksDB among them, are compiled once.

CARGO_TARGET_DIR ?= $(CURDIR)/target
export CARGO_TARGET_DIR
BIN := $(CARGO_TARGET_DIR)/release
CARGO := scripts/with-rocksdb cargo
ALL := --release --locked --workspace

.PHONY: run test test-services chaos sabotage outside-crate test-install dist yarn build install lint bench setup

run: build
	PATH="$(BIN):$$PATH" examples/tour

test: build
	scripts/setup curl openssl
	$(CARGO) test $(ALL)
	tests/sql/check -- "$(BIN)/thalweg" run --output json -p 1
	tests/sql/check -- "$(BIN)/thalweg" run --output json -p 3
	tests/sql/disturb --thalweg "$(BIN)/thalweg"
	tests/sql/generate --thalweg "$(BIN)/thalweg"
	bench/nexmark/compare --recorded --thalweg "$(BIN)/thalweg"

# Most of these tests wait, so more of them run at once than there are cores.
test-services: build
	scripts/setup curl systemd-analyze:systemd
	tests/services/run $(CARGO) test $(ALL) --test services -- --test-threads 4
	tests/browser/run "$(BIN)"

chaos: build
	scripts/setup ip:iproute2
	tests/chaos/chaos --thalweg "$(BIN)/thalweg" $(CHAOS)

sabotage: build
	tests/chaos/sabotage

outside-crate: setup
	tests/outside-crate --release

test-install: dist
	CARGO_TARGET_DIR="$(STANDALONE)" tests/install

# Packages stand alone, so RocksDB is compiled into them.
STANDALONE := $(CARGO_TARGET_DIR)/standalone
dist: setup
	scripts/setup dpkg-shlibdeps:dpkg-dev
	CARGO_TARGET_DIR="$(STANDALONE)" env -u ROCKSDB_LIB_DIR cargo build --release --locked -p thalweg
	CARGO_TARGET_DIR="$(STANDALONE)" scripts/build-yarn
	deploy/make-packages "$(STANDALONE)/release" dist

yarn:
	scripts/build-yarn

build: setup
	$(CARGO) build $(ALL)

PREFIX ?= $(HOME)/.cargo
install: build
	install -D -t "$(PREFIX)/bin" "$(BIN)/thalweg" "$(BIN)/thalweg-jobmanager" "$(BIN)/thalweg-taskmanager"
	[ ! -e "$(BIN)/thalweg-yarn.jar" ] || install -D -m 644 -t "$(PREFIX)/share/thalweg" "$(BIN)/thalweg-yarn.jar"

lint: setup
	cargo fmt --all --check
	$(CARGO) clippy $(ALL) --all-targets -- -D warnings
	scripts/lint-scripts
	scripts/build-yarn -Pminicluster checkstyle:check
	git apply --check tests/chaos/patches/*.patch

bench: build
	bench/yahoo --thalweg "$(BIN)"
	bench/yahoo-kafka --thalweg "$(BIN)"
	bench/operators --thalweg "$(BIN)"
	bench/nexmark/compare --thalweg "$(BIN)/thalweg"
	bench/nexmark/measure --thalweg "$(BIN)/thalweg"
	bench/scaling --thalweg "$(BIN)"
	bench/startup --thalweg "$(BIN)"

setup:
	@scripts/setup
