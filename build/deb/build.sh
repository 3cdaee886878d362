#!/usr/bin/env bash
# Builds the package for Debian 13. docs/package.md explains it.
# Usage: build.sh --programs DIR --out DIR [--version V]
set -euo pipefail
CALLED_FROM=$PWD
source "$(dirname "$0")/../lib.sh"
source build/debian/root.sh
source build/wheels.sh

LIBRARIES=usr/lib/margay
COMPILED=(margayd margay-ca margay-firmware)

# The flags.
PROGRAMS='' OUT=''
VERSION=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

main() {
    read_flags "$@"
    umask 022
    build/console.sh
    ensure_wheels
    SCRATCH=$(mktemp -d)
    trap 'rm -rf "$SCRATCH"' EXIT
    ROOT=$SCRATCH/root

    say "Building the package of Margay $VERSION"
    lay build/deb/files "$ROOT"
    chmod 600 "$ROOT/etc/margay/cluster.json" # it may hold BGP passwords
    add_programs
    add_documents
    add_control_files
    dpkg-deb --root-owner-group -Zzstd -z9 --build "$ROOT" "$SCRATCH" >/dev/null
    local package=("$SCRATCH"/*.deb)
    mkdir -p "$OUT"
    mv "${package[0]}" "$OUT"
    say "Wrote $OUT/${package[0]##*/}"
}

read_flags() {
    while (($#)); do
        [[ $1 =~ ^--(programs|out|version)$ ]] || die "no such flag: $1"
        [[ ${2-} ]] || die "$1 needs a value"
        local flag=${1#--} value=$2
        [[ $flag == version || $value == /* ]] || value=$CALLED_FROM/$value
        printf -v "${flag^^}" %s "$value"
        shift 2
    done
    [[ $PROGRAMS && $OUT ]] || die "--programs and --out are required"
    [[ $VERSION =~ ^[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$ ]] || die "--version: $VERSION is not like 1.2.3"
    local program
    for program in "${COMPILED[@]}"; do
        [[ -x $PROGRAMS/$program ]] || die "--programs: $PROGRAMS has no $program"
    done
    have dpkg-deb || die "this needs dpkg-deb"
}

add_programs() {
    local program
    mkdir -p "$ROOT"/usr/{bin,sbin}
    for program in "${COMPILED[@]}"; do
        strip --strip-debug -o "$ROOT/usr/sbin/$program" "$PROGRAMS/$program"
    done
    lay src/webui/dist "$ROOT/usr/share/margay/webui"
    lay "$WHEELS" "$ROOT/$LIBRARIES"
    lay src/mgmt-api/margay_mgmt "$ROOT/$LIBRARIES/margay_mgmt"
    lay src/system/margay_system "$ROOT/$LIBRARIES/margay_system"
    write_private_launcher bin/margayctl margay_mgmt.ctl
    write_private_launcher sbin/margay-stack margay_mgmt.stack.launcher
    write_private_launcher sbin/margay-system margay_system.cli
}

# write_private_launcher PATH MODULE: Margay's libraries and the machine's never see each other.
write_private_launcher() {
    printf '#!/usr/bin/python3 -IS\nimport sys\n\nsys.path.append("/%s")\nfrom %s import main\n\nsys.exit(main())\n' \
        "$LIBRARIES" "$2" >"$ROOT/usr/$1"
    chmod 755 "$ROOT/usr/$1"
}

add_documents() {
    local documents=$ROOT/usr/share/doc/margay
    lay docs "$documents/manual"
    install -m 644 LICENSE "$documents/copyright"
    install -m 644 SECURITY.md "$documents"
    python build/sbom.py --libraries "$WHEELS" --version "$VERSION" --out "$ROOT/usr/share/margay/sbom.cdx.json"
    python -B build/deb/manual.py --programs "$PROGRAMS" --version "$VERSION" --out "$ROOT/usr/share/man"
    gzip -9n "$ROOT"/usr/share/man/man?/*
}

add_control_files() {
    local size glibc units numbers version=$VERSION
    # For dpkg, only a tilde sorts 1.2.3-rc.1 before 1.2.3, and a hyphen would start a revision.
    [[ ${version%%+*} != *-* ]] || version=${version/-/\~}
    size=$(du -sk --apparent-size "$ROOT" | cut -f1)
    glibc=$(find "$ROOT" -type f \( -name '*.so*' -o -name margayd -o -name margay-ca -o -name margay-firmware \) \
        -exec readelf --version-info {} + | grep -oP 'Name: GLIBC_\K[0-9.]+' | sort --version-sort | tail -n 1)
    units=$(find "$ROOT/usr/lib/systemd/system" -type f -printf '%f\n' | sort | xargs)
    numbers=$(awk '$1 == "u" { print $3 }' "$ROOT/usr/lib/sysusers.d/margay.conf" | xargs)
    lay build/deb/DEBIAN "$ROOT/DEBIAN"
    sed -i -e "s/@VERSION@/${version//-/.}/; s/@ARCHITECTURE@/$(dpkg --print-architecture)/; s/@SIZE@/$size/" \
        -e "s/@GLIBC@/$glibc/; s/@UNITS@/$units/; s/@NUMBERS@/$numbers/" "$ROOT"/DEBIAN/*
    find "$ROOT/etc" -type f -printf '/etc/%P\n' | sort >"$ROOT/DEBIAN/conffiles"
    (cd "$ROOT" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
}

main "$@"
