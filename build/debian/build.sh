#!/usr/bin/env bash
# Builds the Debian image and its firmware bundle. docs/image-debian.md explains the flags.
# Usage: build.sh --programs DIR --out DIR [--version V] [--key FILE] [--trust FILE] [--next-trust FILE]
#                 [--overlay DIR] [--bundle-only] [--no-qcow2]
set -euo pipefail
CALLED_FROM=$PWD
source "$(dirname "$0")/../lib.sh"
source build/debian/base.sh
source build/debian/initrd.sh
source build/debian/root.sh
source build/debian/disk.sh

PLATFORM=debian-amd64

# The flags.
PROGRAMS='' OUT='' KEY='' TRUST='' NEXT_TRUST='' OVERLAY='' formats=(img qcow2)
VERSION=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

main() {
    read_flags "$@"
    umask 022
    mkdir -p "$MARGAY_CACHE/image" "$OUT"
    # One build at a time: another may replace the base.
    exec {lock}>"$MARGAY_CACHE/image/lock"
    flock "$lock"
    SCRATCH=$(mktemp -d "$MARGAY_CACHE/image/scratch.XXXXXX")
    trap 'rm -rf "$SCRATCH"' EXIT
    mkdir "$SCRATCH/out"
    choose_key
    build/console.sh
    ensure_base

    say "Building Margay $VERSION for $PLATFORM"
    local name=$SCRATCH/out/margay-$VERSION-$PLATFORM format
    local signed=(--key "$KEY" --version "$VERSION" --platform "$PLATFORM")
    make_root "$SCRATCH/root"
    refuse_secrets "$SCRATCH/root"
    pack_initrd "$BASE/initrd" "$SCRATCH/initrd.zst"
    make_slot "$SCRATCH/root" "$BASE/linux" "$SCRATCH/initrd.zst" "$SCRATCH/slot"
    firmware pack "${signed[@]}" --image "$SCRATCH/slot" --out "$name.mfw" ${NEXT_TRUST:+--next-trust "$NEXT_TRUST"}
    # Boxes would refuse every release signed with a key that they do not trust.
    firmware verify --trust "$TRUST" "$name.mfw"
    for format in "${formats[@]}"; do
        case $format in
        img) make_disk "$SCRATCH/slot" "$BASE/linux" "$SCRATCH/initrd.zst" "$name.img" ;;
        qcow2) make_virtual_disk "$name.img" "$name.qcow2" ;;
        esac
        firmware sign "${signed[@]}" "$name.$format"
    done
    cp "$TRUST" "$SCRATCH/out/signing.pub"
    cp "$SCRATCH/root/usr/local/share/margay/sbom.cdx.json" "$name.cdx.json"
    mv "$SCRATCH/out"/* "$OUT"
    say "Wrote $OUT/${name##*/}.*"
}

read_flags() {
    while (($#)); do
        case $1 in
        --programs | --out | --key | --trust | --next-trust | --overlay | --version)
            [[ ${2-} ]] || die "$1 needs a value"
            local flag=${1#--} value=$2
            [[ $flag == version || $value == /* ]] || value=$CALLED_FROM/$value
            [[ $flag == version || $flag == out || -e $value ]] || die "$1: $2 does not exist"
            flag=${flag/-/_}
            printf -v "${flag^^}" %s "$value"
            shift
            ;;
        --bundle-only) formats=() ;;
        --no-qcow2) formats=("${formats[@]:0:1}") ;;
        *) die "no such flag: $1" ;;
        esac
        shift
    done
    [[ $PROGRAMS && $OUT ]] || die "--programs and --out are required"
    [[ $VERSION =~ ^[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$ ]] || die "--version: $VERSION is not like 1.2.3"
    local program
    for program in margayd margay-ca margay-firmware; do
        [[ -x $PROGRAMS/$program ]] || die "--programs: $PROGRAMS has no $program"
    done
}

choose_key() {
    if [[ -z $KEY ]]; then
        KEY=$MARGAY_CACHE/image/development-key/signing.key
        [[ -f $KEY ]] || firmware keygen --out "${KEY%/*}"
        say "Signing with the development key in ${KEY%/*}"
    fi
    TRUST=${TRUST:-${KEY%.key}.pub}
    [[ -f $TRUST ]] || die "$TRUST does not exist: name the public key with --trust"
}

firmware() { "$PROGRAMS/margay-firmware" "$@" >/dev/null; }

main "$@"
