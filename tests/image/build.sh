#!/usr/bin/env bash
# Builds the image and the releases that the image tests use, into target/image-tests.
# Usage: [PROGRAMS=DIR] build.sh
set -euo pipefail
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

main
