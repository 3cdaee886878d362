# shellcheck shell=bash
# One release's root: the base, with Margay's programs and the overlays on top.
# The base's files are hard links into the cache, so a file is replaced here, and never written to.

# make_root OUTPUT
make_root() {
    local root=$1 program
    cp -al "$BASE/root" "$root"
    mkdir -p "$root"/{boot/efi,cfg,data,etc/margay,usr/local/bin,usr/local/share/margay}
    for program in margayd margay-ca margay-firmware; do
        strip --strip-debug -o "$root/usr/local/bin/$program" "$PROGRAMS/$program"
    done
    lay src/webui/dist "$root/usr/local/share/margay/webui"
    lay src/mgmt-api/margay_mgmt "$root/$SITE_PACKAGES/margay_mgmt"
    lay src/system/margay_system "$root/$SITE_PACKAGES/margay_system"
    write_launcher "$root" margayctl margay_mgmt.ctl
    write_launcher "$root" margay-stack margay_mgmt.stack.launcher
    write_launcher "$root" margay-system margay_system.cli
    python build/sbom.py --libraries "$BASE/root/$SITE_PACKAGES" --version "$VERSION" \
        --system debian "$root/usr/share/packages.tsv" --out "$root/usr/local/share/margay/sbom.cdx.json"

    printf '{"format":1,"version":"%s","platform":"%s","built":%d}\n' "$VERSION" "$PLATFORM" "$(date +%s)" \
        >"$root/etc/margay/release.json"
    install -m 644 "${NEXT_TRUST:-$TRUST}" "$root/etc/margay/firmware-trust.pub"
    : >"$root/etc/machine-id" # systemd makes one at each boot
    ln -s /var/run/margay/resolv.conf "$root/etc/resolv.conf"
    ln -sf margay.target "$root/usr/lib/systemd/system/default.target"
    lay src/base-overlay/common "$root"
    lay src/base-overlay/debian "$root"
    [[ -z $OVERLAY ]] || lay "$OVERLAY" "$root"
    compile_python "$root" "$SITE_PACKAGES"/margay_{mgmt,system}
}

# lay FOLDER ONTO: with modes that depend only on whether a file is a program.
lay() {
    mkdir -p "$2"
    tar -c -C "$1" --exclude=__pycache__ --mode=u+rw,go=rX . |
        tar -x -C "$2" --no-same-owner --no-overwrite-dir --keep-directory-symlink
}

# write_launcher ROOT NAME MODULE
write_launcher() {
    printf '#!/usr/bin/python3 -P\nimport sys\n\nfrom %s import main\n\nsys.exit(main())\n' "$3" >"$1/usr/local/bin/$2"
    chmod 755 "$1/usr/local/bin/$2"
}

# Whatever is in the image is known to everyone who has it.
refuse_secrets() {
    local root=$1 found
    found=$(
        cd "$root" || exit
        # A key's body follows its heading; libraries that read keys hold only the heading.
        LC_ALL=C grep -rlPz -e '-----BEGIN [A-Z ]*(PRIVATE|SECRET|SIGNING) KEY-----\r?\n([\w-]+: .*\n)*\s*[A-Za-z0-9+/]{40}' \
            --binary-files=text --exclude='*.so*' --exclude='*.ko' . || true
        find . -type f -size "$(stat --format=%s "$KEY")c" -exec cmp -s "$KEY" {} \; -print
        find . -type f -size +0 \( -name machine-id -o -name 'random-seed' -o -name '*shadow' -o -name authorized_keys \
            -o -name credential.secret -o -name PG_VERSION -o -path './cfg/*' -o -path './data/*' \) -print
        awk -F: '$2 != "*" { print "./etc/passwd (" $1 " may log in)" }' etc/passwd
    )
    [[ -z $found ]] || die "the image must hold no key, password or identity, but has:"$'\n'"$found"
}
