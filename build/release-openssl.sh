#!/usr/bin/env bash
# Builds the release, and prints the folder of its OpenSSL, so that another profile need not compile a second one.
set -euo pipefail
source "$(dirname "$0")/lib.sh"

messages=$(cargo build --locked --workspace --release --message-format json-render-diagnostics)
folder=$(openssl_build <<<"$messages")/openssl-build/install/usr/local
[[ -f $folder/lib/libssl.a ]] || die "no OpenSSL in $folder"
echo "$folder"
