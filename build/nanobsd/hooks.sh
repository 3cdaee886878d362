# shellcheck shell=sh disable=SC2154 # nanobsd and build.sh set the NANO_ and MARGAY_ variables
# The steps that turn nanobsd's world into Margay's. nanobsd runs each in a subshell, under `set -e`.

SITE_PACKAGES=usr/local/lib/$PYTHON/site-packages
PROGRAMS="margayd margay-ca margay-firmware"

# A later step that fails then costs minutes, and not another build of the world.
margay_note_build() { touch "$MARGAY_BUILT"; }

# nanobsd's own hook installs from a folder of files, and succeeds if that is missing.
margay_packages() {
    # shellcheck disable=SC2086 # a list
    world_pkg install $IMAGE_PACKAGES
    # PostgreSQL's package brings LLVM, which is larger than a slot, for a compiler that Margay turns off.
    if world_pkg info --exists --glob 'llvm*'; then
        world_pkg delete --force --glob 'llvm*'
        world_pkg autoremove
    fi
    mkdir -p "$NANO_WORLDDIR/usr/local/share/margay"
    world_pkg query '%n %v' >"$NANO_WORLDDIR/usr/local/share/margay/packages.txt"
}

margay_prune() {
    cd "$NANO_WORLDDIR" || return
    # /var is copied into memory at each boot.
    rm -rf var/db/pkg var/cache/pkg
    # Margay runs BIRD, nginx and PostgreSQL itself.
    rm -rf usr/local/etc/rc.d usr/local/etc/periodic etc/cron.d
    rm -rf usr/local/include usr/local/share/doc usr/local/share/man usr/local/www
    rm -rf usr/local/lib/postgresql/bitcode usr/local/lib/postgresql/llvmjit*
    rm -rf "usr/local/lib/$PYTHON/test" "usr/local/lib/$PYTHON/idlelib" "usr/local/lib/$PYTHON/ensurepip"
    find usr \( -name '*.a' -o -name '*.pyc' \) ! -type d -exec rm {} +
}

margay_programs() {
    cd "$NANO_WORLDDIR" || return
    mkdir -p usr/local/bin
    for program in $PROGRAMS; do
        install -m 755 "$MARGAY_PROGRAMS/$program" usr/local/bin
    done
    copy_tree "$MARGAY_LIBRARIES" "$SITE_PACKAGES"
    copy_tree "$MARGAY_CHECKOUT/src/mgmt-api/margay_mgmt" "$SITE_PACKAGES/margay_mgmt"
    copy_tree "$MARGAY_CHECKOUT/src/system/margay_system" "$SITE_PACKAGES/margay_system"
    copy_tree "$MARGAY_WEBUI" usr/local/share/margay/webui
    write_launcher margay-stack margay_mgmt.stack.launcher
    write_launcher margayctl margay_mgmt.ctl
    write_launcher margay-system margay_system.cli
}

# nanobsd's PATH has no packages.
margay_sbom() {
    cd "$NANO_WORLDDIR/usr/local/share/margay" || return
    PATH=$PATH:/usr/local/bin "$PYTHON" "$MARGAY_CHECKOUT/build/sbom.py" --out sbom.cdx.json \
        --libraries "$MARGAY_LIBRARIES" --version "$MARGAY_VERSION" --system freebsd packages.txt \
        --base-system "$FREEBSD_TAG"
}

margay_overlay() {
    cd "$NANO_WORLDDIR" || return
    # The overlay's /etc/rc runs it.
    mv etc/rc etc/rc.freebsd
    copy_tree "$MARGAY_CHECKOUT/src/base-overlay/common" .
    copy_tree "$MARGAY_CHECKOUT/src/base-overlay/freebsd" .
    ln -sf /var/run/margay/resolv.conf etc/resolv.conf
    mkdir -p cfg data
}

margay_identity() {
    cd "$NANO_WORLDDIR" || return
    mkdir -p etc/margay
    printf '{"format":1,"version":"%s","platform":"%s","built":%s}\n' "$MARGAY_VERSION" "$PLATFORM" "$(date +%s)" \
        >etc/margay/release.json
    install -m 644 "$MARGAY_TRUST" etc/margay/firmware-trust.pub
    # As installed, root has an empty password.
    pw -R "$NANO_WORLDDIR" usermod root -h -
    # ipfw refuses a rule for a user that has no name, even by number.
    id=60800
    for role in control signer fetcher recorder worker web management; do
        pw -R "$NANO_WORLDDIR" groupadd "margay-$role" -g $id
        pw -R "$NANO_WORLDDIR" useradd "margay-$role" -u $id -g $id -d /nonexistent -s /usr/sbin/nologin -h -
        id=$((id + 1))
    done
}

# Python cannot save what it compiles in a read-only root. The rest shows that the root has each library that is linked.
margay_compile() {
    in_world "$PYTHON" -m compileall -q -f --invalidation-mode unchecked-hash "/usr/local/lib/$PYTHON"
    in_world "$PYTHON" -c 'import argon2, orjson, psycopg, margay_mgmt.app, margay_mgmt.server'
    for program in $PROGRAMS margay-stack margay-system postgres; do
        in_world "$program" --help
    done
    in_world nginx -v
    in_world bird --version
}

# nanobsd would copy /cfg over /etc at each boot, and stop at a shell if it did not mount. Both slots share /cfg, so
# one release's files would also hide the other's.
margay_detach_cfg() {
    rm -f "$NANO_WORLDDIR/conf/default/etc/remount" "$NANO_WORLDDIR/firstboot"
}

# It comes after margay_compile, so that the image tests can make a release that is broken.
margay_extra_overlay() {
    [ -n "$MARGAY_OVERLAY" ] || return 0
    copy_tree "$MARGAY_OVERLAY" "$NANO_WORLDDIR"
    for ramdisk in etc var; do
        [ ! -d "$MARGAY_OVERLAY/$ramdisk" ] || copy_tree "$MARGAY_OVERLAY/$ramdisk" "$NANO_WORLDDIR/conf/base/$ramdisk"
    done
}

margay_check_contents() {
    cd "$NANO_WORLDDIR" || return
    for file in boot/pmbr boot/gptboot boot/gptboot.efi boot/loader boot/loader.efi boot/kernel/kernel \
        conf/base/etc/margay/release.json sbin/dhclient sbin/growfs sbin/ipfw usr/sbin/jail usr/sbin/ntpd \
        usr/sbin/watchdogd usr/local/share/certs/ca-root-nss.crt usr/local/share/margay/webui/index.html \
        usr/local/share/margay/sbom.cdx.json; do
        [ -s "$file" ] || die "the image lacks /$file"
    done
    grep -q 'try_include("local")' boot/lua/loader.lua || die "this release's loader does not run /boot/lua/local.lua"
    grep -q '^postgres:' etc/master.passwd || die "the image lacks the user postgres"
    [ ! -e usr/sbin/sshd ] || die "the image has an SSH server"
}

margay_check_secrets() {
    cd "$NANO_WORLDDIR" || return
    found=$(
        grep -rIlE '^-----BEGIN [A-Z ]*PRIVATE KEY-----' . || true
        find . -type f -size "$(($(wc -c <"$MARGAY_KEY")))c" -exec cmp -s "$MARGAY_KEY" {} \; -print
        find . -type f \( -name authorized_keys -o -name 'ssh_host_*' -o -path '*/etc/hostid' \
            -o -path '*/etc/machine-id' -o -path ./entropy -o -path ./boot/entropy -o -path '*/db/entropy/*' \
            -o -path './cfg/*' -o -path './data/*' \)
        awk -F: '!/^#/ && $2 !~ /^\*/ { print "a password, or an empty one, for " $1 }' conf/base/etc/master.passwd
    )
    [ -z "$found" ] || die "every box would share these secrets: $found"
}

world_pkg() {
    pkg --rootdir "$NANO_WORLDDIR" --repo-conf-dir "${MARGAY_PKG_REPOS:-$NANO_WORLDDIR/etc/pkg}" \
        -o ASSUME_ALWAYS_YES=yes -o PKG_CACHEDIR="$MARGAY_WORK/packages" "$@"
}

# The list of library folders is made at boot.
in_world() {
    chroot "$NANO_WORLDDIR" /usr/bin/env -i PATH=/usr/local/bin:/usr/local/sbin:/bin:/usr/bin \
        LD_LIBRARY_PATH=/usr/local/lib "$@"
}

# copy_tree FROM TO: the copies are the builder's and readable by all, whatever the checkout's owner and umask.
copy_tree() (
    umask 022
    mkdir -p "$2"
    to=$(cd "$2" && pwd)
    cd "$1" || return
    find . -name __pycache__ -prune -o -print | while IFS= read -r path; do
        if [ -L "$path" ]; then
            ln -sfn "$(readlink "$path")" "$to/$path"
        elif [ -d "$path" ]; then
            mkdir -p "$to/$path"
        elif [ -x "$path" ]; then
            install -m 755 "$path" "$to/$path"
        else
            install -m 644 "$path" "$to/$path"
        fi || exit
    done
)

# write_launcher NAME MODULE
write_launcher() {
    printf '#!/usr/local/bin/%s\nimport sys\n\nfrom %s import main\n\nsys.exit(main())\n' "$PYTHON" "$2" \
        >"usr/local/bin/$1"
    chmod 755 "usr/local/bin/$1"
}
