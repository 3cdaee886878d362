#!/bin/sh
# The initrd's only program: mounts the slot that the kernel's command line names, under dm-verity.
# Any failure ends it, so the kernel panics and reboots, and a trial falls back.
set -eu
export PATH=/bin

BLOCK=4096
SECONDS_FOR_DISK=60

main() {
    /bin/busybox --install -s /bin
    mount -t proc proc /proc
    mount -t sysfs sysfs /sys
    mount -t devtmpfs -o nosuid,mode=755 devtmpfs /dev
    mount -t tmpfs -o nosuid,nodev,mode=755,size=20% tmpfs /run
    read_options
    modprobe -a crc32c_generic dm-verity erofs overlay
    modprobe sha256-ssse3 2>/dev/null || true # only some processors have the instructions
    : >/run/aliases.tried
    wait_for_slot
    start_watchdog
    mount_root
    for folder in dev proc sys run; do
        mount -o move "/$folder" "/root/$folder"
    done
    exec switch_root /root /usr/lib/systemd/systemd
}

read_options() {
    read -r options </proc/cmdline
    for option in $options; do
        case $option in
        margay.slot=*) slot=${option#*=} ;;
        margay.roothash=*) root_hash=${option#*=} ;;
        margay.hashoffset=*) hash_offset=${option#*=} ;;
        esac
    done
}

# A controller's driver reveals more devices, which need drivers in turn.
wait_for_slot() {
    until partition=$(grep -lx "PARTNAME=margay-$slot" /sys/class/block/*/uevent 2>/dev/null); do
        read -r uptime _ </proc/uptime
        [ "${uptime%.*}" -lt "${deadline:=$((${uptime%.*} + SECONDS_FOR_DISK))}" ] || fail "no disk has margay-$slot"
        load_drivers
        sleep 0.1
    done
    [ "$(echo "$partition" | wc -l)" = 1 ] || fail "more than one disk has margay-$slot: remove or erase the others"
    mkdir -p /dev/disk/by-partlabel
    for sibling in "${partition%/uevent}"/../*/partition; do
        name=$(sed -n 's/^PARTNAME=\(margay-[a-z]*\)$/\1/p' "${sibling%/*}/uevent")
        device=${sibling%/partition}
        [ -z "$name" ] || ln -s "../../${device##*/}" "/dev/disk/by-partlabel/$name"
    done
}

load_drivers() {
    cat /sys/bus/*/devices/*/modalias 2>/dev/null | grep -Ev '^(cpu|serio):' | sort -u >/run/aliases
    sort /run/aliases /run/aliases.tried /run/aliases.tried | uniq -u >/run/aliases.new
    mv /run/aliases /run/aliases.tried
    tr '\n' '\0' </run/aliases.new | xargs -0r modprobe -qa || true
}

start_watchdog() {
    load_drivers
    rm /run/aliases.*
    [ -e /dev/watchdog ] || modprobe softdog
    # The kernel warns that it was left running, which is the purpose.
    echo >/dev/watchdog
}

mount_root() {
    device=/dev/disk/by-partlabel/margay-$slot
    blocks=$((hash_offset / BLOCK))
    # The tree follows its one-block header.
    verity="1 $device $device $BLOCK $BLOCK $blocks $((blocks + 1)) sha256 $root_hash - 1 panic_on_corruption"
    dmsetup create root --noudevsync --noudevrules --readonly --table "0 $((hash_offset / 512)) verity $verity"
    mount -t erofs -o ro /dev/dm-0 /root
    mkdir /run/memory
    mount -t tmpfs -o nosuid,nodev,mode=755,size=64m tmpfs /run/memory
    for folder in etc var; do
        mkdir "/run/memory/$folder" "/run/memory/$folder.work"
        mount -t overlay overlay "/root/$folder" \
            -o "lowerdir=/root/$folder,upperdir=/run/memory/$folder,workdir=/run/memory/$folder.work"
    done
    mount -t tmpfs -o nosuid,nodev,size=20% tmpfs /root/tmp
}

fail() {
    echo "margay: $*" >&2
    exit 1
}

main
