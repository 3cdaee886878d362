#!/bin/sh
# Builds the nanobsd image and its bundle, as root on FreeBSD. docs/image-freebsd.md explains it.
# Usage: build.sh [--version V] [--key FILE] [--trust FILE] [--next-trust FILE] [--out DIR] [--programs DIR]
#                 [--overlay DIR] [--bundle-only]
set -eu
umask 022
MARGAY_CHECKOUT=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=lib.sh
. "$MARGAY_CHECKOUT/build/nanobsd/lib.sh"
# shellcheck source=pins.sh
. "$MARGAY_CHECKOUT/build/nanobsd/pins.sh"
# shellcheck source=inputs.sh
. "$MARGAY_CHECKOUT/build/nanobsd/inputs.sh"
# shellcheck source=disk.sh
. "$MARGAY_CHECKOUT/build/nanobsd/disk.sh"

main() {
    read_arguments "$@"
    check_host
    cd "$MARGAY_CHECKOUT"
    choose_folders
    mkdir -p "$out"
    gather_inputs
    choose_key
    build_tree
    publish
}

read_arguments() {
    MARGAY_VERSION='' MARGAY_KEY='' MARGAY_TRUST='' MARGAY_PROGRAMS='' MARGAY_OVERLAY=''
    next_trust='' out=$MARGAY_CHECKOUT/dist bundle_only=false
    while [ $# -gt 0 ]; do
        case $1 in
        --bundle-only) bundle_only=true ;;
        --no-qcow2) ;; # as for Debian's image; this one has none
        --version | --key | --trust | --next-trust | --out | --programs | --overlay)
            [ -n "${2-}" ] || die "$1 needs a value"
            set_option "$1" "$2"
            shift
            ;;
        *) die "no such flag: $1" ;;
        esac
        shift
    done
    : "${MARGAY_VERSION:=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$MARGAY_CHECKOUT/Cargo.toml")}"
    printf %s "$MARGAY_VERSION" | tr '\n' ' ' | grep -Eqx '[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?' ||
        die "--version: $MARGAY_VERSION is not like 1.2.3"
}

set_option() {
    case $2 in /*) path=$2 ;; *) path=$PWD/$2 ;; esac
    [ "$1" = --version ] || [ "$1" = --out ] || [ -e "$path" ] || die "$1: $2 does not exist"
    case $1 in
    --version) MARGAY_VERSION=$2 ;;
    --key) MARGAY_KEY=$path ;;
    --trust) MARGAY_TRUST=$path ;;
    --next-trust) next_trust=$path ;;
    --out) out=$path ;;
    --programs) MARGAY_PROGRAMS=$path ;;
    --overlay) MARGAY_OVERLAY=$path ;;
    esac
}

gather_inputs() {
    install_host_packages ""
    fetch_source
    if [ -z "$MARGAY_PROGRAMS" ]; then
        build_programs
        MARGAY_PROGRAMS=$MARGAY_WORK/target/release
    fi
    build_console
    MARGAY_WEBUI=$MARGAY_CHECKOUT/src/webui/dist
    MARGAY_LIBRARIES=$MARGAY_WORK/libraries-$(library_list | checksum)
    build_libraries "$MARGAY_LIBRARIES"
}

choose_key() {
    if [ -z "$MARGAY_KEY" ]; then
        MARGAY_KEY=$cache/image/development-key/signing.key
        say "Signing with the development key in ${MARGAY_KEY%/*}"
        [ -f "$MARGAY_KEY" ] || firmware keygen --out "${MARGAY_KEY%/*}"
    fi
    : "${MARGAY_TRUST:=${next_trust:-${MARGAY_KEY%.key}.pub}}"
    [ -f "$MARGAY_TRUST" ] || die "$MARGAY_TRUST does not exist: name the public key with --trust"
}

# The world and the kernel take hours, so they are kept until their configuration changes. The tree is always new.
build_tree() {
    MARGAY_BUILT=$MARGAY_WORK/obj/built-$(cat build/nanobsd/MARGAY build/nanobsd/nanobsd.conf.sh | checksum)
    export MARGAY_CHECKOUT MARGAY_WORK MARGAY_BUILT MARGAY_VERSION MARGAY_PROGRAMS MARGAY_LIBRARIES MARGAY_WEBUI \
        MARGAY_KEY MARGAY_TRUST MARGAY_OVERLAY
    say "Running nanobsd, whose logs are $MARGAY_WORK/obj/_.*"
    if [ -f "$MARGAY_BUILT" ]; then nanobsd -b; else nanobsd; fi
}

# Our own make's variables and flags must not reach FreeBSD's build. -f and -i leave out nanobsd's images.
nanobsd() (
    script=$MARGAY_WORK/src/tools/tools/nanobsd/nanobsd.sh
    unset MAKEFLAGS MAKELEVEL ARGS IMAGE RELEASES PROGRAMS VERSION SIGNING_KEY
    sh "$script" -f -i -c "$MARGAY_CHECKOUT/build/nanobsd/nanobsd.conf.sh" "$@" ||
        die "nanobsd failed: the cause is at the end of the last log that it named"
)

# Nothing reaches the output folder until all of it is made and signed.
publish() {
    tree=$MARGAY_WORK/obj/_.w slot=$MARGAY_WORK/slot.ufs name=margay-$MARGAY_VERSION-$PLATFORM draft=$MARGAY_WORK/out
    rm -rf "$draft"
    mkdir "$draft"
    set -- --key "$MARGAY_KEY" --version "$MARGAY_VERSION" --platform "$PLATFORM"
    make_slot "$tree" "$slot"
    firmware pack "$@" --image "$slot" --out "$draft/$name.mfw" ${next_trust:+--next-trust "$next_trust"}
    if ! $bundle_only; then
        make_esp "$tree" "$MARGAY_WORK/esp.fat"
        make_disk "$tree" "$slot" "$MARGAY_WORK/esp.fat" "$draft/$name.img"
        firmware sign "$@" "$draft/$name.img"
    fi
    cp "$MARGAY_TRUST" "$draft/signing.pub"
    mv "$draft"/* "$out"
    say "Wrote $out/$name.*"
}

checksum() { cksum | cut -d ' ' -f 1; }

firmware() { "$MARGAY_PROGRAMS/margay-firmware" "$@"; }

main "$@"
