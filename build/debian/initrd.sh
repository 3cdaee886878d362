# shellcheck shell=bash
# The initrd: BusyBox, dmsetup, the disks' drivers, and initrd-init.sh.

# gather_initrd ROOT FOLDER
gather_initrd() {
    local root=$1 initrd=$2 modules=("$1"/usr/lib/modules/*) patterns program
    local libraries=$root/usr/lib/x86_64-linux-gnu kernel=${modules[0]##*/}
    mkdir -p "$initrd"/{bin,dev,etc/modprobe.d,lib64,proc,root,run,sys,"lib/modules/$kernel"}
    cp "$libraries/ld-linux-x86-64.so.2" "$initrd/lib64"
    for program in "$root"/usr/{bin/busybox,sbin/dmsetup}; do
        cp "$program" "$initrd/bin"
        "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" --list "$program" |
            awk '$1 ~ /^lib/ { print $3 }' | xargs cp -t "$initrd/lib"
    done
    ln -s busybox "$initrd/bin/sh"
    mapfile -t patterns < <(awk '$1 == "initrd" { print $2 }' build/debian/drivers.txt)
    modules_matching "${modules[0]}/modules.dep" "${patterns[@]}" |
        (cd "${modules[0]}" && xargs cp --parents -t "$initrd/lib/modules/$kernel" modules.{order,builtin*})
    depmod --basedir "$initrd" "$kernel"
}

# pack_initrd GATHERED_FOLDER OUTPUT
pack_initrd() {
    local initrd=$SCRATCH/initrd
    cp -al "$1" "$initrd"
    install -m 755 build/debian/initrd-init.sh "$initrd/init"
    # The time that a boot has until systemd feeds the watchdog.
    printf 'options %s=120\n' {iTCO_wdt,sp5100_tco,i6300esb}' heartbeat' 'wdat_wdt timeout' 'softdog soft_margin' \
        >"$initrd/etc/modprobe.d/watchdog.conf"
    (cd "$initrd" && find . | sort | cpio --quiet --create --format=newc --owner=0:0) | zstd --quiet -6 >"$2"
}
