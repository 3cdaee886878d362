# shellcheck shell=sh
# Makes the slot image and the GPT disk from a finished tree. nanobsd's own layout is MBR, without trial boots.

MIB=1048576
SECTORS_PER_MIB=2048
ESP_MIB=64
# A box keeps its slots' size for life.
SLOT_MIB=1280
CFG_MIB=64
# The first boot grows it to the end of the disk.
DATA_MIB=704
# One more for each of the first table, the boot code and the second table.
DISK_MIB=$((ESP_MIB + 2 * SLOT_MIB + CFG_MIB + DATA_MIB + 3))

# Prints INDEX LABEL TYPE START SIZE, in sectors. /boot/lua/local.lua knows the slots by their indexes.
layout() (
    index=1 start=$SECTORS_PER_MIB
    while read -r label type kib; do
        echo "$index $label $type $start $((kib * 2))"
        whole_mib=$(((kib + 1023) / 1024))
        index=$((index + 1)) start=$((start + whole_mib * SECTORS_PER_MIB))
    done <<END
margay-esp efi $((ESP_MIB * 1024))
margay-boot freebsd-boot 512
margay-a freebsd-ufs $((SLOT_MIB * 1024))
margay-b freebsd-ufs $((SLOT_MIB * 1024))
margay-cfg freebsd-ufs $((CFG_MIB * 1024))
margay-data freebsd-ufs $((DATA_MIB * 1024))
END
)

# make_slot TREE FILE: no label and no entry in fstab, so it works in either slot. It is never written to, so it has
# next to no free space, which keeps the bundle small.
make_slot() (
    rm -f "$2"
    makefs -t ffs -B little -o version=2,minfree=0,optimization=space -b 8m -f 64 "$2" "$1"
    mib=$((($(wc -c <"$2") + MIB - 1) / MIB))
    [ "$mib" -le "$SLOT_MIB" ] || die "the root takes $mib MiB, and a slot has $SLOT_MIB"
    # A disk device takes only whole sectors.
    truncate -s $((mib * MIB)) "$2"
)

# make_esp TREE FILE: gptboot.efi, because loader.efi by itself ignores the trial attributes.
make_esp() (
    rm -rf "$2" "$2.tree"
    mkdir -p "$2.tree/EFI/BOOT"
    cp "$1/boot/gptboot.efi" "$2.tree/EFI/BOOT/BOOTX64.EFI"
    makefs -t msdos -o fat_type=32,sectors_per_cluster=1,volume_label=MARGAY -s "${ESP_MIB}m" "$2" "$2.tree"
    rm -r "$2.tree"
)

# make_disk TREE SLOT_IMAGE ESP_IMAGE FILE: through a memory disk, because mkimg cannot set bootme and makefs cannot
# make a journal.
make_disk() (
    rm -f "$4"
    truncate -s $((DISK_MIB * MIB)) "$4"
    disk=$(mdconfig -a -t vnode -f "$4")
    trap 'mdconfig -d -u "$disk"' EXIT
    trap 'exit 1' HUP INT TERM
    gpart create -s gpt "$disk"
    layout | while read -r index label type start size; do
        gpart add -i "$index" -l "$label" -t "$type" -b "$start" -s "$size" "$disk"
        device=/dev/${disk}p$index
        case $label in
        margay-esp) dd if="$3" of="$device" bs=$MIB conv=sparse ;;
        margay-boot) gpart bootcode -b "$1/boot/pmbr" -p "$1/boot/gptboot" -i "$index" "$disk" ;;
        margay-a)
            dd if="$2" of="$device" bs=$MIB conv=sparse
            gpart set -a bootme -i "$index" "$disk"
            ;;
        # Small enough to check in full at once.
        margay-cfg) newfs -n -t -U "$device" ;;
        margay-data) newfs -n -t -U -j "$device" ;;
        esac
    done
)
