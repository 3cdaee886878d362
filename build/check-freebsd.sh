#!/usr/bin/env bash
# Lints and links every Rust program for FreeBSD, and checks our constants against its headers. Runs none of them.
set -euo pipefail
source "$(dirname "$0")/lib.sh"

TARGET=x86_64-unknown-freebsd
TOOLS=$MARGAY_CACHE/freebsd

PATH=$TOOLS/rust/bin:$TOOLS/venv/bin:$PATH
export CARGO_TARGET_DIR=$TOOLS/target
unset CARGO_BUILD_BUILD_DIR
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false # nothing here is ever debugged
export RUSTC_BOOTSTRAP=1                                 # for -Zbuild-std
export CC_x86_64_unknown_freebsd=$TOOLS/cc               # a fixed path, so that checkouts share one OpenSSL build
cmp -s build/freebsd-cc.sh "$TOOLS/cc" || install build/freebsd-cc.sh "$TOOLS/cc"
cargo_flags=(--locked --keep-going --workspace --target "$TARGET" -Zbuild-std)
messages=$TOOLS/build.jsonl

say "Linking for FreeBSD"
cargo zigbuild "${cargo_flags[@]}" --message-format json-render-diagnostics >"$messages"
programs=$(reported executable <"$messages") || die "no program was linked"
while read -r program; do
    readelf --program-headers "$program" | grep /libexec/ld-elf.so.1 >/dev/null || die "not a FreeBSD program: $program"
done <<<"$programs"

say "Checking that OpenSSL has kernel TLS"
openssl=$(openssl_build <"$messages")
configuration=$(find "$openssl" -path '*/install/*' -name configuration.h)
[[ -f $configuration ]] || die "no configuration.h under $openssl"
if grep -q 'define OPENSSL_NO_KTLS' "$configuration"; then
    die "OpenSSL was built without kernel TLS: see $configuration"
fi

say "Linting for FreeBSD"
cargo-zigbuild clippy "${cargo_flags[@]}" --all-targets -- -D warnings

say "Checking sizes, offsets and constants against FreeBSD's headers"
python -m ziglang cc -target x86_64-freebsd.15.0 -Wall -Werror -c build/freebsd/abi.c -o "$TOOLS/abi.o"
