#!/bin/sh
# Checks and mounts the writable partitions. One that fails does not keep the others from being mounted.
set -u

PARTITIONS=/dev/disk/by-partlabel
# The blocks kept for root also serve postgres and margay-control, so that the console works on a full disk.
RESERVE=resuid=60810,resgid=60800
status=0

# Nobody is there to answer questions, so what a quick check cannot mend gets a full one.
mount_ext4() {
    e2fsck -p "$PARTITIONS/margay-$1" >/dev/null || [ $? -lt 4 ] || e2fsck -y "$PARTITIONS/margay-$1"
    mount -t ext4 -o "nosuid,nodev,noexec,noatime,errors=remount-ro,$RESERVE" "$PARTITIONS/margay-$1" "/$1" || status=1
}

fsck.fat -a "$PARTITIONS/margay-esp" >/dev/null 2>&1
mount -t vfat -o nosuid,nodev,noexec,noatime,umask=077 "$PARTITIONS/margay-esp" /boot/efi || status=1
mount_ext4 cfg
mount_ext4 data
exit $status
