#!/usr/bin/env bash
# Runs the image tests, and first builds what they are not given. docs/development.md explains the variables.
# Usage: [IMAGE=FILE RELEASES=DIR] [PROGRAMS=DIR] run.sh [PYTEST_FLAG...]
set -euo pipefail
[[ -z ${IMAGE-} ]] || IMAGE=$(realpath "$IMAGE")
[[ -z ${RELEASES-} ]] || RELEASES=$(realpath "$RELEASES")
[[ -z ${PROGRAMS-} ]] || PROGRAMS=$(realpath "$PROGRAMS")
source "$(dirname "$0")/../../build/lib.sh"

PROGRAMS=${PROGRAMS:-$PWD/target/release}
BUILT=$PWD/target/image-tests
PATH=$PROGRAMS:$PATH
if [[ $(uname) == FreeBSD ]]; then
    BUILDER=build/nanobsd/build.sh NEEDED_TO_BOOT=boot/kernel/kernel
else
    BUILDER=build/debian/build.sh NEEDED_TO_BOOT=usr/lib/systemd/systemd
fi

main() {
    if [[ -z ${IMAGE-}${RELEASES-} ]]; then
        build_all
        IMAGE=$BUILT/image.img RELEASES=$BUILT
    fi
    [[ ${IMAGE-} && ${RELEASES-} ]] || die "IMAGE and RELEASES go together"
    # The other areas' fixtures are left out, because they need Linux.
    exec pytest tests/image --confcutdir=tests/image --image="$IMAGE" --releases="$RELEASES" \
        --numprocesses 2 --dist loadfile --timeout 1800 --verbose --durations 12 "$@"
}

build_all() {
    rm -rf "$BUILT"
    mkdir -p "$BUILT"
    margay-firmware keygen --out "$BUILT" >/dev/null
    build image.img --no-qcow2
    build good.mfw --bundle-only --version 9000.0.1
    build_broken no-boot.mfw 9000.0.2 "$NEEDED_TO_BOOT" <<<'This is no program.'
    build_broken broken.mfw 9000.0.3 usr/local/bin/margayd <<<$'#!/bin/sh\nexit 1'
}

# build_broken NAME VERSION PATH: the standard input replaces the program at that path.
build_broken() {
    mkdir -p "$BUILT/overlay/${3%/*}"
    cat >"$BUILT/overlay/$3"
    chmod -R 755 "$BUILT/overlay"
    build "$1" --bundle-only --version "$2" --overlay "$BUILT/overlay"
    rm -r "$BUILT/overlay"
}

# build NAME FLAG...: keeps the product that has the extension of that name.
build() {
    "$BUILDER" --programs "$PROGRAMS" --out "$BUILT/out" --key "$BUILT/signing.key" "${@:2}"
    margay-firmware verify --trust "$BUILT/signing.pub" "$BUILT"/out/*."${1##*.}"
    mv "$BUILT"/out/*."${1##*.}" "$BUILT/$1"
    rm -r "$BUILT/out"
}

main "$@"
