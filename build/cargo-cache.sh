#!/usr/bin/env bash
# cargo goes by modification times, and all files of a fresh clone are new. This lets CI keep its compiled crates
# while their sources have the same content and place.
# Usage: cargo-cache.sh reuse|record
set -euo pipefail
source "$(dirname "$0")/lib.sh"

STAMP=${CARGO_BUILD_BUILD_DIR:?}/sources.sha256

sources() { git ls-files -z Cargo.toml Cargo.lock clippy.toml firmware src/ca src/dataplane; }
# With the checkout's path, because cargo compiles it into the tests that start a program.
digest() { { pwd -P && sources | xargs -0 sha256sum; } | sha256sum; }

case ${1-} in
reuse)
    if [[ -f $STAMP && $(<"$STAMP") == "$(digest)" ]]; then
        sources | xargs -0 touch -t 200001010000
    else
        rm -f "$STAMP"
        sources | xargs -0 touch # a clone may be older than what another one left in the cache
    fi
    ;;
record) digest >"$STAMP" ;;
*) die "say reuse or record" ;;
esac
