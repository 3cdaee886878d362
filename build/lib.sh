# shellcheck shell=bash
# Shared by the scripts in this folder. Sourcing it enters the checkout and puts the cached tools on PATH.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
export MARGAY_CACHE=${MARGAY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/margay}
PATH=$MARGAY_CACHE/venv/bin:$MARGAY_CACHE/rust/bin:$MARGAY_CACHE/go/bin:$MARGAY_CACHE/node/bin:$PATH:$HOME/.cargo/bin:/usr/sbin:/sbin

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

have() { command -v "$1" >/dev/null; }

# Prints the string values of a key in cargo's JSON messages.
reported() { grep -o "\"$1\":\"[^\"]*\"" | cut -d'"' -f4; }

# Prints the folder in which those messages say that OpenSSL was built.
openssl_build() { grep '"build-script-executed".*#openssl-sys@' | reported out_dir || die "OpenSSL was not built"; }

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        have sudo || die "this needs root, and there is no sudo: $*"
        sudo "$@"
    fi
}
