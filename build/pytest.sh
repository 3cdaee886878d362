#!/usr/bin/env bash
# Runs pytest as root, which network namespaces and the tests of privilege dropping need.
set -euo pipefail
source "$(dirname "$0")/lib.sh"

if ((EUID != 0)); then
    say "Running the tests with sudo, for their network namespaces"
    set -- -p no:cacheprovider "$@" # leave no file of root's in the checkout
fi
# Some tests run cargo, and root has no rustup of its own.
as_root env PATH="$PATH" MARGAY_CACHE="$MARGAY_CACHE" ${MARGAYD:+MARGAYD="$MARGAYD"} PYTHONDONTWRITEBYTECODE=1 \
    RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}" MARGAY_ENGINE="${MARGAY_ENGINE:-}" \
    pytest --numprocesses 3 --dist loadfile "$@"
