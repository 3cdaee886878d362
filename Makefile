# `make help` lists the targets; docs/development.md explains them.

STATE ?= var
PROXY ?= 127.0.0.1:3128
LISTEN ?= 127.0.0.1:8443
PROFILE ?= release
ARGS ?=
VERSION ?=
SIGNING_KEY ?=
IMAGE ?=
RELEASES ?=

TOOLS := build/with-tools.sh
LOCK := $(TOOLS) uv pip compile --quiet --python-version 3.13 --custom-compile-command 'make lock'
PROGRAM := target/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))/margayd
# Always the whole workspace: another selection can change features, and so build OpenSSL again.
CARGO_FLAGS := --locked --workspace

TEST_AREAS := $(filter-out image install,$(sort $(patsubst tests/%/,%,$(dir $(wildcard tests/*/test_*.py)))))
BENCH_AREAS := interception policy packet monitor balancer api
ALSO_interception := tests/daemon
# The tests of flows again, through the packet engine on each driver. The argument is flags for pytest.
ACROSS_BRIDGES = for driver in af_packet af_xdp; do \
    MARGAY_ENGINE=$$driver build/pytest.sh tests/interception tests/policy $(1) || exit; done
AFTER_packet = $(call ACROSS_BRIDGES,$(ARGS))

.NOTPARALLEL:
.PHONY: help build console run demo screenshots test lint unit-test test-programs check-freebsd lock api-schema
.PHONY: soak test-image image-debian image-freebsd
.PHONY: deb sbom test-install
.PHONY: $(TEST_AREAS:%=test-%) $(BENCH_AREAS:%=bench-%)

help:
	@echo 'make run            start the proxy on $(PROXY) and the console on $(LISTEN), with its state in $(STATE)'
	@echo 'make demo           decrypt one request to a local origin; on a terminal, then run the console with traffic'
	@echo 'make screenshots    retake the pictures in docs/images from a running demo'
	@echo 'make build          build $(PROGRAM)'
	@echo 'make console        build the console into src/webui/dist'
	@echo 'make image-debian   build the Debian image and its firmware bundle into dist'
	@echo 'make image-freebsd  the same for the nanobsd image, on FreeBSD'
	@echo 'make deb            build the Debian package into dist'
	@echo 'make sbom           write its bill of materials into dist'
	@echo 'make test           lint, then run every test that needs no virtual machine'
	@echo 'make test-image     build an image, then boot, upgrade and break it in QEMU'
	@echo 'make test-install   install the package, and from a git URL, in a scratch Debian root'
	@echo 'make test-AREA      test one area: $(TEST_AREAS)'
	@echo 'make soak           run good and bad traffic for 30 minutes, while roles are killed and the disk fills'
	@echo 'make lint           run the linters and type checkers'
	@echo 'make unit-test      run the Rust tests'
	@echo 'make check-freebsd  lint and link for FreeBSD'
	@echo 'make bench-AREA     measure beside the peers: $(BENCH_AREAS)'
	@echo 'make lock           pin the Python packages of pyproject.toml'
	@echo 'make api-schema     regenerate the JSON Schema, its models, openapi.json and the types of the console'

build:
	@build/setup.sh build
	$(TOOLS) cargo build $(CARGO_FLAGS) --profile $(PROFILE)

console:
	@build/setup.sh console
	@build/console.sh

run: build console
	@build/setup.sh run
	@exec build/run.sh $(PROGRAM) "$(STATE)" "$(PROXY)" "$(LISTEN)" $(ARGS)

demo: build
	@build/setup.sh demo
	@exec build/demo.sh $(PROGRAM) $(ARGS)

image-debian:
	@build/setup.sh build image
	$(TOOLS) cargo build $(CARGO_FLAGS) --release
	build/debian/build.sh --programs target/release --out dist \
	    $(if $(VERSION),--version "$(VERSION)") $(if $(SIGNING_KEY),--key "$(SIGNING_KEY)") $(ARGS)

deb:
	@build/setup.sh build console python
	$(TOOLS) cargo build $(CARGO_FLAGS) --release
	build/deb/build.sh --programs target/release --out dist $(if $(VERSION),--version "$(VERSION)") $(ARGS)

sbom:
	@build/setup.sh build python
	@build/sbom.sh dist/margay.cdx.json $(if $(VERSION),--version "$(VERSION)")

screenshots:
	@build/setup.sh test
	$(TOOLS) python -P tests/demo/screenshots.py $(ARGS)

test: lint unit-test test-programs console
	build/pytest.sh $(ARGS)
	$(call ACROSS_BRIDGES,--every 5)
	@build/setup.sh demo
	build/demo.sh target/debug/margayd >/dev/null

test-console: console
$(TEST_AREAS:%=test-%): test-%: test-programs
	build/pytest.sh tests/$* $(ALSO_$*) $(ARGS)
	$(AFTER_$*)

# FreeBSD's own make reads BSDmakefile instead.
image-freebsd:
	build/nanobsd/build.sh $(if $(VERSION),--version "$(VERSION)") $(if $(SIGNING_KEY),--key "$(SIGNING_KEY)") $(ARGS)

test-image:
	@build/setup.sh build $(if $(IMAGE),python,image) qemu
	$(TOOLS) cargo build $(CARGO_FLAGS) --release
	IMAGE="$(IMAGE)" RELEASES="$(RELEASES)" tests/image/run.sh $(ARGS)

soak: build
	@build/setup.sh test
	@build/soak.sh $(PROGRAM) $(ARGS)

test-install: deb
	@build/setup.sh install
	build/pytest.sh tests/install/test_*.py -n0 --timeout 3600 --package="$$(ls -t dist/margay_*.deb | head -n 1)" $(ARGS)

lint:
	@build/setup.sh lint
	@build/lint.sh

unit-test:
	@build/setup.sh test
	$(TOOLS) cargo test $(CARGO_FLAGS) --no-fail-fast

test-programs:
	@build/setup.sh test
	$(TOOLS) cargo build $(CARGO_FLAGS)

check-freebsd:
	@build/setup.sh freebsd
	@build/check-freebsd.sh

$(BENCH_AREAS:%=bench-%): bench-%:
	@build/setup.sh bench
	$(TOOLS) cargo build $(CARGO_FLAGS) --release
	@build/bench.sh $* $(ARGS)

api-schema:
	@build/setup.sh build python console
	$(TOOLS) cargo build $(CARGO_FLAGS)
	build/api-schema.sh target/debug/margayd

lock:
	@build/setup.sh python
	$(LOCK) --group test src/mgmt-api/pyproject.toml --output-file build/requirements-test.txt
	$(LOCK) --group run src/mgmt-api/pyproject.toml --constraints build/requirements-test.txt \
	    --no-annotate --output-file build/requirements-run.txt
	$(LOCK) --group freebsd --output-file build/requirements-freebsd.txt
