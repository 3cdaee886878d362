#!/bin/sh
# Installs what the image tests need on FreeBSD, and runs them. They build the images that they are not given.
# Usage: [IMAGE=FILE RELEASES=DIR] test.sh [PYTEST_FLAG...]
set -eu
MARGAY_CHECKOUT=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=lib.sh
. "$MARGAY_CHECKOUT/build/nanobsd/lib.sh"
# shellcheck source=pins.sh
. "$MARGAY_CHECKOUT/build/nanobsd/pins.sh"
# shellcheck source=inputs.sh
. "$MARGAY_CHECKOUT/build/nanobsd/inputs.sh"

check_host
cd "$MARGAY_CHECKOUT"
choose_folders
install_host_packages "bash qemu-nox11"
build_programs
# Only these: some of the other tests' packages do not exist for FreeBSD.
"$PYTHON" -m venv "$cache/venv"
"$cache/venv/bin/pip" install --quiet --constraint build/requirements-test.txt \
    cryptography httpx pytest pytest-timeout pytest-xdist
PROGRAMS=$MARGAY_WORK/target/release exec bash tests/image/run.sh "$@"
