#!/usr/bin/env bash
# Follows the README in a Debian root that has only git and make: clones what is committed, then `make run` with its two
# checks, then `make test`. The root is made if it is missing, and kept; `debian-root.sh remove ROOT` deletes it.
# Usage: [MICROMAMBA=PROGRAM] bare-debian.sh ROOT [run] [test]
set -euo pipefail
HERE=$(realpath "$(dirname "$0")")

main() {
    (($#)) || die "name a folder for the root"
    local root=$1 step
    shift
    (($#)) || set -- run test
    for step; do
        [[ $step == run || $step == test ]] || die "no such step: $step"
    done
    [[ -e $root ]] || "$HERE/debian-root.sh" create "$root" git make
    "$HERE/debian-root.sh" run "$root" true
    # For a machine that reaches conda-forge, but not the makers of Rust, Go and Node.
    [[ -z ${MICROMAMBA-} ]] || install "$MICROMAMBA" "$root/usr/local/bin/micromamba"
    git -C "$HERE" bundle create --quiet "$(realpath "$root")/srv/margay.bundle" HEAD
    install "$HERE"/{bare-debian,origin}.sh "$root/srv"
    "$HERE/debian-root.sh" run "$root" /srv/bare-debian.sh --inside "$@"
}

inside() {
    local step
    [[ -d margay ]] || git clone --quiet /srv/margay.bundle margay
    cd margay
    git pull --quiet --ff-only /srv/margay.bundle HEAD
    for step; do
        "try_$step"
        echo "bare-debian.sh: make $step passed"
    done
}

# A local origin stands in for example.com, so the daemon is told its root.
try_run() {
    local origin=/tmp/origin log=/tmp/run.log make
    rm -rf "$origin" var
    make build
    "$HERE/origin.sh" "$origin" 4433 </dev/null &
    until [[ -f $origin/root.pem ]]; do
        kill -0 $! || die "the origin did not start"
        sleep 0.2
    done
    : >"$log"
    make run ARGS="--trust $origin/root.pem" > >(tee "$log") 2>&1 &
    make=$!
    until grep -q '^margay: ready' "$log"; do
        kill -0 "$make" || die "make run ended"
        sleep 1
    done
    curl -sSf --proxy http://127.0.0.1:3128 --noproxy '' --cacert var/ca.pem https://localhost:4433/ >/dev/null
    curl -sSf --noproxy localhost --cacert var/mgmt/web/cert.pem https://localhost:8443/api/v1/health
    echo
    kill "$make"
    wait "$make" || true
    kill %1
}

try_test() { make test; }

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

if [[ ${1-} == --inside ]]; then inside "${@:2}"; else main "$@"; fi
