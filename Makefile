# Every target does its own set-up. testbed/src/lib.rs lists the TESTBED_* variables that steer them.
# Debug builds all pass --workspace, so that they share one build of the dependencies.
CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)

.PHONY: test test-ui test-upgrade unit e2e test-capi soak test-kind manifests check-manifests docs demo playground bench fuzz lint demo-binaries

# Unit, property and end-to-end tests: all but the upgrade and those in a browser.
test:
	$(CARGO) test --locked --workspace -- --skip upgrade:: --skip ui::browser::

# The pages of `hubtender ui` in headless Chromium. Needs chromium and chromedriver.
test-ui:
	$(CARGO) test --locked --workspace --test e2e -- ui::browser::$(ONLY)

# Builds the last release from git history, lets it serve a fleet, and swaps in today's binary.
test-upgrade:
	$(CARGO) test --locked --workspace --test e2e -- upgrade::

# Only the tests that need no API server; `make unit ONLY=prune` picks some by name.
unit:
	$(CARGO) test --locked --workspace --lib -- $(ONLY)

# Only the end-to-end tests; `make e2e ONLY=handover` picks some by name.
e2e:
	$(CARGO) build --locked --workspace --example spread
	$(CARGO) test --locked --workspace --test e2e -- --skip upgrade:: --skip ui::browser:: $(ONLY)

# The end-to-end tests that depend on Cluster API's version, on v1beta1. `make test` runs them on v1beta2.
CAPI_TESTS := resource_sets:: nested_readiness:: admission::fixtures:: admission::through_the_hub:: \
	admission::availability::with_the_service_dead members::a_cluster_ deliveries::payloads::values_follow \
	cleanup::admission:: cleanup::policies::the_cluster_api operations::uninstall:: service::lifecycle::a_restart \
	cli::check::a_hub cli::diff::a_set cli::doctor:: cli::import:: cli::status::members cli::why::
test-capi:
	TESTBED_CAPI=capi-v1.7 $(MAKE) e2e ONLY="$(CAPI_TESTS) --skip resource_sets::connections::"

# The fault run of `make test`, at length and on a release build; `make soak LENGTH=2h SEED=7` changes it. See
# docs/faults.md.
soak:
	$(CARGO) build --locked --release --bin hubtender
	FAULTS_BINARY=$(abspath $(TARGET))/release/hubtender \
		FAULTS_LENGTH=$(or $(LENGTH),30m) FAULTS_SEED=$(or $(SEED),$(FAULTS_SEED)) \
		$(CARGO) test --locked --workspace --test e2e -- faults::a_fleet --nocapture

# Builds the image and installs it on a real node, in namespaces of its own. Needs root, and installs Debian packages.
.PHONY: test-pods
test-pods:
	CARGO=$(CARGO) tests/pods/run

# Builds the image and installs it on kind, in every way that the docs describe. Needs docker, kind and kubectl.
test-kind:
	tests/kind/run

# Writes the chart's CRDs, the plain YAML and certs/*.yaml.
manifests:
	WRITE_MANIFESTS=1 $(MAKE) check-manifests

# Fails if `make manifests` would change anything.
check-manifests:
	$(CARGO) test --locked --workspace --test e2e -- install::generated

# Writes docs/reference from the code. `make test` fails while it is stale.
docs:
	UPDATE_SNAPSHOTS=1 $(CARGO) test --locked --workspace --lib -- cli::reference

# A checked tour on a real hub and two members.
demo: demo-binaries
	$(TARGET)/debug/examples/demo

# The same tour, and then a fleet that needs attention, in a browser. Everything stays up until Ctrl-C.
playground: demo-binaries
	$(TARGET)/debug/examples/demo --playground

demo-binaries:
	$(CARGO) build --locked --workspace --bin hubtender --example demo

# Times a release build, prints a table and writes target/tmp/bench.json. ONLY picks workloads by name, RUNS repeats them,
# and PEER is the path of a Cluster API manager to compare with.
bench:
	BENCH_RUNS=$(RUNS) BENCH_PEER=$(PEER) $(CARGO) bench --locked --bench fleet -- $(ONLY)

# Fuzzes each reader of outside data for FUZZ_SECONDS; `make fuzz ONLY=payload` picks targets. Needs a C++ compiler.
FUZZ_SECONDS ?= 300
fuzz:
	fuzz/run $(FUZZ_SECONDS) $(ONLY)

# Writes a release's files for this platform to target/dist. PROFILE=dev is quicker; docs/releasing.md has the rest.
.PHONY: dist dist-archive dist-bundle tool
dist: dist-archive
	$(MAKE) dist-bundle

dist-archive:
	dist/run archive

dist-bundle: $(if $(HELM),,tool)
	HELM="$(or $(HELM),$$($(TOOL) helm))" dist/run bundle

# Prints the path of a pinned program, which it installs if need be.
TOOL := $(TARGET)/debug/examples/tool
tool:
	$(CARGO) build --locked --workspace --example tool

# actionlint would use whichever shellcheck and pyflakes the machine has. cargo-deny's advisories need the network.
lint: tool lint-web
	"$$($(TOOL) actionlint)" -shellcheck= -pyflakes= .github/workflows/*.yaml
	"$$($(TOOL) cargo-deny)" --locked --workspace check licenses bans sources
	$(CARGO) fmt --all --check
	$(CARGO) check --locked --workspace
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings

# The script and the style sheet of the pages. Needs Node.js.
.PHONY: lint-web
lint-web:
	npx --yes --package typescript@7.1.2 -- tsc --allowJs --checkJs --strict --noUncheckedIndexedAccess --noEmit \
		--target es2023 --moduleDetection force src/web/assets/app.js
	npx --yes --package @biomejs/biome@2.6.12 -- biome ci --error-on-warnings
